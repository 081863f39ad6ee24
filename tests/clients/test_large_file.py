"""`surehook publish` and `surehook import` on long files, against a stand-in for the API."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

LINES = int(os.environ.get("LINES_PUBLISHED", 100_000))
# With huge pages the heap grows 2 MiB at a time, by the chance of which thread runs what.
SMALL_PAGES = {"MIMALLOC_ALLOW_THP": "0"}


def data_kib(pid):
    """Heap and stacks. The program's mapped code is left out, as its resident part differs from run to run."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_memory_does_not_grow_with_the_file(endpoint, tmp_path):
    def peak_kib(lines):
        def accept(request):
            endpoint.received.clear()
            sizes.append(data_kib(process.pid))
            return 202, json.dumps({"data": [{"id": "e", "duplicate": False}] * request.body.count(b'"type"')})

        endpoint.answer, sizes, path = accept, [], tmp_path / "events.jsonl"
        events = ({"account": "acme", "type": "a", "data": f"{number:0100}"} for number in range(lines))
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        command = [os.environ["SUREHOOK_BINARY"], "publish", "--file", path, "--api-url", endpoint.url, "--key", "k"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | SMALL_PAGES) as process:
            assert process.stdout.read().startswith(f"{lines} published")
        return max(sizes)

    few, many = peak_kib(1000), peak_kib(LINES)
    print(f"peak: {few} KiB for 1,000 lines, {many} KiB for {LINES:,}")
    assert many <= few + 1024


@pytest.mark.parametrize(
    ("start", "row"),
    [("account,url\n", "a%d,https://a.test/\n"), ("", '{"account":"a%d","url":"https://a.test/"}\n')],
    ids=["csv", "json-lines"],
)
def test_an_import_takes_at_most_ten_times_its_file(endpoint: Any, tmp_path: Path, start: str, row: str) -> None:
    def peak_kib(rows: int) -> int:
        """Until its first call, by which it has read every row."""

        def refuse(_request: Any) -> tuple[int, str]:
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))
            return 401, "{}"

        peaks: list[int] = []
        endpoint.answer = refuse
        path.write_text(start + "".join(row % number for number in range(rows)))
        command = [os.environ["SUREHOOK_BINARY"], "import", path, "--api-url", endpoint.url, "--key", "k"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | SMALL_PAGES) as process:
            process.wait()
        return peaks[0]

    path = tmp_path / "rows"
    few = peak_kib(1000)
    many = peak_kib(LINES)
    assert many - few <= 10 * path.stat().st_size / 1024
