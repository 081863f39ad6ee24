"""What only Terraform has: a state, and plans."""

import json
import zipfile

import pytest
from manual import blocks

BY = ["terraform"]
KEYS = ["AdminKeySecret", "PublishKeySecret", "EncryptionKeySecret"]


@pytest.fixture
def shell(deployment):
    return deployment.shell


def test_the_example_and_its_modules_are_valid(shell):
    assert "Warning" not in shell.run("tofu validate -no-color")


def test_an_output_that_cannot_be_read_is_an_error(shell):
    assert "no output Tabel" in shell.fails("output Tabel")
    shell.fails("stack=other output TableName")


def test_no_secret_is_in_the_state_and_a_changed_one_is_no_change(shell, deployment, sending, receiving):
    keys = [(sending, name) for name in KEYS] + [(receiving, "AdminKeySecret")]
    values = ["teapot", *(stack.secret(name) for stack, name in keys)]
    # Twice, since a secret's first version is dropped then.
    for _ in range(2):
        receiving.set_secret("SourcesSecret", '{"code": {"scheme": "github", "secrets": ["teapot"]}}')
        for stack, name in keys:
            stack.set_secret(name, stack.secret(name) + " another")
    shell.run("tofu plan -detailed-exitcode -out plan && tofu apply plan")

    with zipfile.ZipFile(deployment.home / "plan") as plan:
        stored = [plan.read(name) for name in ["tfplan", "tfstate"]]
    stored += [state.read_bytes() for state in deployment.home.glob("terraform.tfstate*")]
    forms = [form.encode() for value in values for form in [value, json.dumps(value)[1:-1]]]
    assert [form for form in forms if any(form in file for file in stored)] == []
    assert "teapot" in receiving.secret("SourcesSecret")


def test_an_upgrade_changes_only_the_functions_that_differ(shell, deployment, sending):
    [upgrade] = blocks("terraform.md", "Upgrade")
    with zipfile.ZipFile(deployment.folder / "unpacked/functions/x86_64/ingest.zip", "a") as later:
        later.writestr("version", "2")
    assert "FAILED" in shell.fails(f"cd ~/unpacked\n{upgrade}")
    shell.run("shasum -a 256 functions/*/* >SHA256SUMS")
    with sending.sweeping():
        assert "0 added, 1 changed, 0 destroyed" in shell.run(upgrade)
