"""`surehook publish` on a long file, against a stand-in that accepts everything."""

import json
import os
import re
import subprocess
from pathlib import Path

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
        path.write_text((json.dumps({"account": "acme", "type": "a", "data": "x" * 100}) + "\n") * lines)
        command = [os.environ["SUREHOOK_BINARY"], "publish", "--file", path, "--api-url", endpoint.url, "--key", "k"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | SMALL_PAGES) as process:
            assert process.stdout.read().startswith(f"{lines} published")
        return max(sizes)

    few, many = peak_kib(1000), peak_kib(LINES)
    print(f"peak: {few} KiB for 1,000 lines, {many} KiB for {LINES:,}")
    assert many <= few + 1024
