"""The commands in the docs, and a shell to paste them into."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ["TOOLS"])


def blocks(page, heading):
    """The shell commands of one section. Callers unpack them all, so that a new one cannot go unrun."""
    [section] = [part for part in (ROOT / "docs" / page).read_text().split("\n## ") if part.startswith(heading + "\n")]
    return re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)


class Shell:
    """One bash, as a person would have it: a failed command does not end it. It has no Cargo."""

    def __init__(self, emulator, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        # ministack gives out Function URLs under AWS's domain. No command may see one, or it would go there.
        # Unbuffered, so that an error is still the last thing printed.
        to_loopback = f"sed -uE 's|https://([0-9a-z-]+)\\.lambda-url\\.[^/]+/|{emulator.url}/_aws/lambda-url/\\1/|g'"
        mend = f"{sys.executable} {ROOT}/tests/deploy/emulator.py"
        self.program("aws", f'{TOOLS}/tofu/bin/aws "$@" | {to_loopback}')
        self.program("sam", f'{TOOLS}/sam/bin/sam "$@" && {mend}')
        self.program("tofu", f'{TOOLS}/tofu/bin/tofu "$@" | {to_loopback} && if [ $1 = apply ]; then {mend}; fi')
        self.program("jq", f'{TOOLS}/tofu/bin/jq "$@"')

        # conda-forge files the provider under Terraform's registry. With only a mirror, none is ever asked.
        mirror, registry = folder / "providers", TOOLS / "tofu/plugins/registry.terraform.io"
        shutil.copytree(registry, mirror / "registry.opentofu.org", copy_function=os.symlink)
        (folder / "tofurc").write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
        inherited = {name: value for name, value in emulator.environment.items() if re.match("AWS_|SAM_|PYTHON", name)}
        environment = inherited | {
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "PYTHONWARNINGS": "ignore",
            "SAM_CLI_POLL_DELAY": "0.5",
            "TF_CLI_CONFIG_FILE": str(folder / "tofurc"),
            "TF_CLI_ARGS_apply": "-auto-approve -no-color -parallelism=30",
            "TF_CLI_ARGS_destroy": "-auto-approve -no-color -parallelism=30",
            "TF_CLI_ARGS_plan": "-no-color",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.bash = subprocess.Popen(["bash"], env=environment, cwd=folder, start_new_session=True, **pipes)
        self.bash.stdin.write("trap 'failed=$?' ERR\n")
        self.run("! command -v cargo")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.wait()

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/bash\nset -o pipefail\n{script}\n")
        (self.bin / name).chmod(0o755)

    def attempt(self, commands):
        """The status that a person sees at the end, and all that was printed."""
        pasted, printed = self.folder / "pasted", self.folder / "printed"
        pasted.write_text(commands)
        telling = 'echo $? $failed "$SUREHOOK_URL"'
        self.bash.stdin.write(f'failed=0; eval "$(cat {pasted})" >{printed} 2>&1 </dev/null; {telling}\n')
        self.bash.stdin.flush()
        assert select.select([self.bash.stdout], [], [], 600)[0], f"never ended: {commands}\n{printed.read_text()}"
        status, self.last_failure, *url = self.bash.stdout.readline().split()
        assert all(one.startswith("http://127.0.0.1:") for one in url)
        return int(status), printed.read_text()

    def run(self, commands):
        status, printed = self.attempt(commands)
        assert (status, self.last_failure) == (0, "0"), f"{commands}\n{printed[-3000:]}"
        return printed

    def fails(self, commands):
        status, printed = self.attempt(commands)
        assert status != 0, f"{commands}\n{printed}"
        return printed
