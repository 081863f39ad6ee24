"""Stacks that the release deployed are upgraded as the docs say."""

import hmac
import json
import os
from itertools import chain

from deployment import RECEIVING, SENDING, BySam
from emulator import eventually
from manual import blocks
from standardwebhooks import Webhook


def test_the_release_is_upgraded_with_deliveries_waiting(tmp_path, endpoint):
    with BySam(tmp_path) as deployment:
        emulator, shell = deployment.emulator, deployment.shell
        for stack, name, parameters in [(SENDING, "template", "Brand=Acme"), (RECEIVING, "receiver", "LogLevel=debug")]:
            shell.run(
                f"sam deploy --template-file {os.environ['RELEASE']}/{name}.yaml --stack-name {stack} "
                f"--resolve-s3 --capabilities CAPABILITY_IAM --parameter-overrides {parameters}"
            )
        sending, receiving = deployment.stack(SENDING), deployment.stack(RECEIVING)
        shell.run(*blocks("deploy.md", "Your shell"))
        with sending.sweeping():
            assert "answered 200" in shell.run("surehook doctor")

        def lasting():
            stacks, secrets = emulator.client("cloudformation"), emulator.client("secretsmanager")
            made = [stacks.describe_stack_resources(StackName=name)["StackResources"] for name in [SENDING, RECEIVING]]
            # ministack renames permissions.
            passing = ["AWS::Lambda::Permission"]
            ids = {one["PhysicalResourceId"] for one in chain(*made) if one["ResourceType"] not in passing}
            arns = [one["ARN"] for one in secrets.list_secrets()["SecretList"]]
            return ids | {secrets.get_secret_value(SecretId=arn)["SecretString"] for arn in arns}

        def receive(name):
            headers = {"X-Hub-Signature-256": "sha256=" + hmac.digest(b"teapot", b"{}", "sha256").hex()}
            url = receiving.outputs["FunctionUrl"] + "in/code"
            return emulator.request("POST", url, b"{}", headers | {"X-GitHub-Delivery": name})[0]

        receiving.set_secret("SourcesSecret", json.dumps({"code": {"scheme": "github", "secrets": ["teapot"]}}))
        eventually("the source is known", lambda: receive("before") == 200)

        # One kind waits in the due index, one in the queue's delay, and one for a trigger that is off.
        endpoint.answer = lambda _: 500
        hooks = {
            f"/{account}": sending.subscribe(account, f"{endpoint.url}/{account}", {"retryDelays": delays, "jitter": 0})
            for account, delays in [("long", [3600]), ("short", [45] * 7), ("queued", [])]
        }
        events = {sending.publish(account) for account in ["long", "short"] * 5}
        eventually("each has failed", lambda: len(endpoint.received) >= 10)
        functions = emulator.client("lambda")
        triggers = functions.list_event_source_mappings()["EventSourceMappings"]
        [first] = [one["UUID"] for one in triggers if "FirstQueue" in one["EventSourceArn"]]
        functions.update_event_source_mapping(UUID=first, Enabled=False)
        events |= {sending.publish("queued") for _ in range(5)}
        before = lasting()

        architecture, upgrade, upgrade_receiving = blocks("operations.md", "Upgrade")
        assert shell.run(architecture) == "x86_64\n"
        # The doctor comes last in the block, and must see the trigger.
        with sending.sweeping():
            assert "not running for first attempts" in shell.fails(upgrade.replace("doctor", "doctor --wait 15s"))
        assert [row["status"] for name in hooks for row in sending.log(name[1:])] == ["pending"] * 15
        failed, endpoint.answer = len(endpoint.received), lambda _: 200
        functions.update_event_source_mapping(UUID=first, Enabled=True)
        shell.run(upgrade_receiving)

        assert before <= lasting()
        refusal = sending.call(
            "POST", "/v1/events", {"account": "long", "type": "orders/create", "data": 1}, expect=409
        )
        assert refusal["code"] == "upgrade_under_way"
        for name, old in [(SENDING, sending), (RECEIVING, receiving)]:
            assert old.outputs.items() <= deployment.outputs(name).items()
        with sending.sweeping():
            assert "answered 200" in shell.run("surehook doctor")
            shell.run("surehook replay --accounts long --since 1d --include pending --yes")
        eventually("all arrive", lambda: sum(len(sending.log(name[1:], "status=delivered")) for name in hooks) == 15)
        arrived = endpoint.received[failed:]
        assert {Webhook(hooks[one.path]["secret"]).verify(one.body, one.headers)["id"] for one in arrived} == events
        assert {one.headers["X-Acme-Event-Id"] for one in arrived} == events

        assert (receive("before"), receive("after")) == (200, 200)
        assert sorted(json.loads(body)["eventId"] for body in receiving.drain("WorkQueueUrl")) == ["after", "before"]
        emulator.assert_no_call_was_denied()
