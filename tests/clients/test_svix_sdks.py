"""Svix's own SDKs, in both generations, through every operation that Surehook has. Each is given a loopback URL."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import ADMIN_KEY

HERE = Path(__file__).parent
TOOLS = Path(os.environ["TOOLS"])


@pytest.mark.parametrize("generation", ["1", "2"])
@pytest.mark.parametrize("language", ["python", "javascript"])
def test_an_sdk_works_unchanged(dev, language, generation):
    url = str(dev().base_url).rstrip("/")
    assert url.startswith("http://127.0.0.1:")
    if language == "python":
        command = [TOOLS / f"svix{generation}/bin/python", HERE / "svix_story.py"]
    else:
        command = ["node", HERE / "svix_story.mjs"]
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    story = subprocess.run(
        [*command, generation, url, ADMIN_KEY], env=direct, capture_output=True, text=True, timeout=120
    )
    assert story.returncode == 0, story.stdout + story.stderr
