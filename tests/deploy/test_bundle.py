"""The bundle as a folder, and the script that makes it."""

import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from emulator import eventually
from manual import ROOT

BUNDLE = Path(os.environ["BUNDLE"])


def test_the_checksums_cover_every_file_and_each_function_can_be_run():
    listed = {line.split("  ")[1] for line in (BUNDLE / "SHA256SUMS").read_text().splitlines()}
    assert listed | {"SHA256SUMS"} == {str(file.relative_to(BUNDLE)) for file in BUNDLE.rglob("*") if file.is_file()}
    zips = [zipfile.ZipFile(file).infolist() for file in BUNDLE.glob("functions/*/*.zip")]
    assert [(entry.filename, entry.external_attr >> 16 & 0o777) for [entry] in zips] == [("bootstrap", 0o755)] * 6


def test_its_surehook_runs_the_demo_by_itself(tmp_path):
    shutil.copy(BUNDLE / "surehook", tmp_path)
    command, printed = ["./surehook", "dev", "--demo", "--listen", "127.0.0.1:0"], tmp_path / "printed"
    with printed.open("w") as output, subprocess.Popen(command, cwd=tmp_path, env={}, stdout=output) as dev:
        try:
            eventually("the retry", lambda: "demo/flaky, attempt 2" in printed.read_text())
        finally:
            dev.send_signal(signal.SIGINT)
    assert dev.returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--architecture", "aarch64"], "x86_64 or arm64"),
        (["--binaries", BUNDLE, "--architecture", "arm64"], "not a Linux program for arm64"),
        (["--binaries", BUNDLE], "there is no surehook-api"),
        (["--arm"], "no option --arm"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(tmp_path, options, words):
    done = subprocess.run([ROOT / "infra/bundle", *options, tmp_path / "out"], capture_output=True, text=True)
    assert (done.returncode, words in done.stderr, list(tmp_path.iterdir())) == (1, True, []), done.stderr


def test_a_folder_that_holds_something_is_left_alone(tmp_path):
    (tmp_path / "terraform.tfstate").write_text("{}")
    done = subprocess.run([ROOT / "infra/bundle", "--binaries", BUNDLE, tmp_path], capture_output=True, text=True)
    assert (done.returncode, "not empty" in done.stderr, len(list(tmp_path.iterdir()))) == (1, True, 1)
