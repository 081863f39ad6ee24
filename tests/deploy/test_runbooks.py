"""The runbooks, pasted from the docs."""

import json
import re
import time
from datetime import UTC, datetime

import pytest
from deployment import SENDING, BySam
from emulator import eventually
from manual import ROOT, blocks
from standardwebhooks import Webhook

# The hold of a restore would keep later tests from turning a subscription off.
GROUP = "runbooks"
KEYS = ["AdminKeySecret", "PublishKeySecret", "EncryptionKeySecret"]


def test_every_sam_deploy_in_the_docs_names_its_template_and_its_stack():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    named = {tuple(command.split()[:4]) for command in re.findall(r"^sam deploy (.*)", text, re.M)}
    assert named == {
        ("--template-file", "template.yaml", "--stack-name", "surehook"),
        ("--template-file", "template.yaml", "--stack-name", '"${stack:?}"'),
        ("--template-file", "receiver.yaml", "--stack-name", '"${stack:?}-receiver"'),
    }


def test_json_survives_the_command_line(deployment, sending):
    if not isinstance(deployment, BySam):
        pytest.skip("Terraform takes no settings on the command line")
    form = {"preset": "bare", "signature": {"header": "X-Sig", "content": 'it\'s "{body}" \\ \\'}}
    (deployment.folder / "unpacked/format.json").write_text(json.dumps(form, indent=2))
    [policy] = blocks("deploy.md", "Settings")
    [commands] = re.findall(r"```sh\n(format=.*?)```", (ROOT / "docs/moving.md").read_text(), re.S)
    deployment.shell.run(policy + commands)

    try:
        account = sending.call("PUT", "/v1/accounts/by-default", {})
    finally:
        deployment.apply({SENDING: {"Policy": "default", "Format": "envelope", "OperatorEmail": ""}})
    functions = deployment.emulator.client("lambda")
    sweeper = functions.get_function_configuration(FunctionName=sending.outputs["SweeperFunction"])
    assert sweeper["Environment"]["Variables"]["SUREHOOK_OPERATOR_EMAIL"] == ""
    assert (account["effectivePolicy"]["retryDelays"], account["effectivePolicy"]["timeout"]) == ([60, 3600], 20)
    assert account["effectiveFormat"]["signature"].items() >= form["signature"].items()


def test_the_sources_are_set_only_if_they_are_right(deployment, receiving):
    _deploy, commands = blocks("deploy.md", "The receiving side")
    for scheme, paste in [("github", deployment.shell.run), ("gitgub", deployment.shell.fails)]:
        sources = json.dumps({"code": {"scheme": scheme, "secrets": ["teapot"]}})
        paste(f"echo '{sources}' >sources.json\n{commands}")
        assert json.loads(receiving.secret("SourcesSecret"))["code"]["scheme"] == "github"
    eventually("it is listed", lambda: receiving.call("GET", "/v1/sources")["data"][0]["scheme"] == "github")


def test_each_key_is_rotated(deployment, sending, endpoint):
    add, reseal, drop = blocks("operations.md", "Rotating keys")
    shell, hook = deployment.shell, sending.subscribe("rotated", endpoint.url)
    old, event = [sending.secret(name) for name in KEYS], {"account": "rotated", "type": "order.paid", "data": 1}
    for name in KEYS:
        shell.run(add.replace("name=AdminKeySecret", f"name={name}"))
    assert "has a new key already" in shell.fails(add)
    new, kept = zip(*(sending.secret(name).split() for name in KEYS), strict=True)
    assert list(kept) == old
    time.sleep(6)  # A function reads a secret again at most every five seconds.
    for key in [*new[:2], *old[:2]]:
        sending.call("POST", "/v1/events", event, key=key)
    shell.run(deployment.connecting + reseal)

    for paste, name in [*((shell.run, name) for name in KEYS), (shell.fails, "EncryptionKeySecret")]:
        paste(drop.replace("name=AdminKeySecret", f"name={name}"))
    assert tuple(sending.secret(name) for name in KEYS) == new
    previous = {"SecretId": sending.outputs["EncryptionKeySecret"], "VersionStage": "AWSPREVIOUS"}
    assert old[2] in deployment.emulator.client("secretsmanager").get_secret_value(**previous)["SecretString"]
    time.sleep(6)
    sending.call("GET", "/v1/accounts", key="unknown", expect=401)
    for key in old[:2]:
        sending.call("POST", "/v1/events", event, key=key, expect=401)
    sending.call("PATCH", f"/v1/webhooks/{hook['id']}", {}, account="rotated")
    sending.publish("rotated")
    eventually("five deliveries", lambda: len(endpoint.received) == 5)
    assert all(Webhook(hook["secret"]).verify(request.body, request.headers) for request in endpoint.received)


def test_the_receivers_key_is_rotated_and_the_shell_stays_with_the_sending_side(deployment, sending, receiving):
    add, _reseal, drop = blocks("operations.md", "Rotating keys")
    sendings, receivers = (stack.secret("AdminKeySecret") for stack in [sending, receiving])
    deployment.shell.run((add + drop).replace("stack=$stack", "stack=$stack-receiver"))
    assert receivers not in receiving.secret("AdminKeySecret")
    assert deployment.shell.run("secret AdminKeySecret").strip() == sendings


def test_an_event_is_published_by_the_queue(deployment, sending, endpoint):
    sending.subscribe("acme", endpoint.url)
    deployment.shell.run(*blocks("deploy.md", "Publishing without HTTP"))
    assert json.loads(eventually("it arrives", lambda: endpoint.received)[0].body)["id"] == "inv-1-paid"


def test_a_key_that_cannot_be_read_is_not_written_over(deployment, sending):
    add, _reseal, drop = blocks("operations.md", "Rotating keys")
    before = sending.secret("AdminKeySecret")
    for commands in [add, drop]:
        deployment.shell.fails(f"(secret() {{ return 1; }}\n{commands})")
    assert sending.secret("AdminKeySecret") == before


def test_redrives_name_the_right_queues_though_ministack_cannot_move_messages(deployment, sending, receiving):
    ingest, work = blocks("operations.md", "Redrive")
    for commands, stack, source, destination in [
        (ingest, sending, "IngestDeadLetterQueueArn", "IngestQueueArn"),
        (work, receiving, "DeadLetterQueueArn", "WorkQueueArn"),
    ]:
        printed = deployment.shell.fails(f"(set -x\n{commands})")
        assert f"--source-arn {stack.outputs[source]} --destination-arn {stack.outputs[destination]}" in printed
        assert "StartMessageMoveTask is not valid for this endpoint" in printed


def test_the_table_and_its_index_are_named_though_ministack_warms_neither(deployment, sending):
    [commands] = blocks("operations.md", "Before a launch")
    table = json.loads(deployment.shell.run(commands))["TableDescription"]
    assert table["TableName"] == sending.outputs["TableName"]
    assert f'"IndexName": "{table["GlobalSecondaryIndexes"][0]["IndexName"]}"' in commands


# A restore of two hours, on a clock that only `sleep` moves.
SLOWLY = """(
slept=0
sleep() { slept=$((slept + $1)); }
aws() {
  if ((slept < 3600)); then printf 'CREATING\\tNone\\n'
  elif ((slept < 7200)); then printf 'ACTIVE\\tCREATING\\n'
  else command aws "$@"; fi
}
%s
((slept >= 7200))
)"""


def test_a_restore_sends_what_was_waiting_but_nothing_that_was_recalled_or_erased_since(deployment, sending, endpoint):
    note, restore, wait, prepare, change, find, repeat, release = blocks("operations.md", "Restore")
    deployment.shell.run(deployment.connecting)
    shell, names = deployment.shell, ["kept", "recalled", "erased", "erased-too"]
    sending.subscribe("restored", endpoint.url)
    sending.subscribe("-gone", endpoint.url)
    sending.call("PUT", "/v1/accounts/quiet", {})
    earlier = sending.call("POST", "/v1/admin/holds", {"account": "restored"})
    time.sleep(5)  # Every sender knows of it by then.
    for name in names:
        sending.publish("restored", id=name, data=f"about {name}")
    shell.run(note.replace("2026-01-31T09:00:00Z", datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")))
    shell.run(restore)

    sending.publish("restored", id="later")
    sending.call("DELETE", f"/v1/events/{sending.publish('quiet')}", account="quiet")
    sending.call("DELETE", "/v1/accounts/-gone")
    with sending.sweeping():
        shell.run("surehook recall --yes --account restored --event-id recalled,later")
        shell.run("surehook erase --yes --account restored --event-id erased,erased-too")
        assert "has no hold" in shell.fails(change)
        for commands in [SLOWLY % wait, prepare, prepare]:
            shell.run(commands)
        assert "The stack does not use" in shell.fails(find)
        if isinstance(deployment, BySam):
            shell.run(change)
        else:
            assert shell.run("\n".join(change.splitlines()[:3]).removesuffix("&&")).startswith("hld_")
            deployment.apply({SENDING: {"ExistingTable": shell.run("echo $new_table").strip()}})
        # A role that has changed refuses the function that has not.
        deployment.emulator.expected_denials = deployment.emulator.denials()

        # Now only the runbook's hold keeps them back.
        sending.call("DELETE", f"/v1/admin/holds/{earlier['id']}")
        sending.publish("restored", id="new")
        eventually("it is held", lambda: sending.log("restored")[0]["held"])
        assert shell.run(find) == "deleted since: -gone\n"
        assert "all done" not in shell.fails(f"(SUREHOOK_KEY=wrong\n{repeat})")
        assert shell.run(repeat).endswith("all done\n")
        assert endpoint.received == []
        shell.run(release)
        eventually("two are delivered", lambda: len(sending.log("restored", "status=delivered")) == 2)

    assert sorted(json.loads(request.body)["id"] for request in endpoint.received) == ["kept", "new"]
    assert sum(row["canceled"] for row in sending.log("restored")) == 3
    name, tables = deployment.outputs(SENDING)["TableName"], deployment.emulator.client("dynamodb")
    assert name.startswith("surehook-restored-")
    items = [item for page in tables.get_paginator("scan").paginate(TableName=name) for item in page["Items"]]
    events = {item["pk"]["S"].split("#")[-1]: item for item in items if item["sk"]["S"] == "event"}
    assert [bool(events[name]["data"]["B"]) for name in names] == [True, True, False, False]
    assert tables.describe_table(TableName=name)["Table"]["DeletionProtectionEnabled"]
    assert tables.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["AttributeName"] == "ttl"
    backups = tables.describe_continuous_backups(TableName=name)["ContinuousBackupsDescription"]
    assert backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"] == "ENABLED"
