"""`surehook doctor` on a stack. Each fault is mended by the command that the doctor gives for it."""

import json

import pytest
from deployment import Deployment
from emulator import Emulator, Stack, eventually
from manual import blocks

GROUP = "doctor"
BOTH = "--stack surehook --stack surehook-receiver"


@pytest.fixture(autouse=True)
def no_account_is_left(sending):
    accounts = sending.call("GET", "/v1/accounts")
    yield
    assert sending.call("GET", "/v1/accounts") == accounts


@pytest.fixture
def ready(emulator):
    """For production."""
    emulator.client("sesv2").create_email_identity(EmailIdentity="example.com")
    yield
    emulator.client("sesv2").delete_email_identity(EmailIdentity="example.com")


def failures(deployment, flags, status=1):
    """What failed and its fix, by check."""
    exited, printed = deployment.shell.attempt(f"surehook doctor --json {flags}")
    found = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert exited == status, printed
    return {one["check"]: (one["detail"], one["fix"]) for one in found if one["status"] == "failed"}


def test_it_passes_on_the_stacks_own_schedule(deployment, ready):
    [command] = blocks("deploy.md", "Does it work?")
    # The stack gives its address under AWS's domain, and the shell has the emulator's.
    printed = deployment.shell.run(command)
    warned = [line.split()[:2] for line in printed.splitlines() if not line.startswith(("ok", " "))]
    assert warned == [["warning", "address"]]
    for words in ["trigger for retries is on", "example.com is verified", "15 alarms", "answered 200", "ran a job"]:
        assert words in printed

    # The receiving side alone needs no key.
    printed = deployment.shell.run("SUREHOOK_KEY= surehook doctor --stack surehook-receiver")
    assert "the reconciler runs at rate(5 minutes)" in printed


def test_at_the_stacks_own_address_it_has_no_warning(deployment, emulator, sending, ready):
    functions, url = emulator.client("lambda"), deployment.shell.run("echo $SUREHOOK_URL").strip()
    name = sending.outputs["SweeperFunction"]
    before = functions.get_function_configuration(FunctionName=name)["Environment"]["Variables"]
    changed = before | {"SUREHOOK_PUBLIC_URL": url}
    functions.update_function_configuration(FunctionName=name, Environment={"Variables": changed})
    with sending.sweeping():
        printed = deployment.shell.run("surehook doctor --stack surehook")
    functions.update_function_configuration(FunctionName=name, Environment={"Variables": before})
    assert {line.split()[0] for line in printed.splitlines()} == {"ok"}, printed


def test_mail_must_be_verified_and_someone_must_hear_the_alarms(deployment, emulator, sending):
    sns, topic = emulator.client("sns"), sending.outputs["AlarmTopicArn"]
    [email] = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    sns.unsubscribe(SubscriptionArn=email["SubscriptionArn"])
    with sending.sweeping():
        found = failures(deployment, "--stack surehook --region us-east-1")
    deployment.shell.run(found["alarms"][1].split(" or run ")[1].replace("ADDRESS", email["Endpoint"]))

    assert found.keys() == {"SES identity", "alarms"}
    assert "neither hooks@example.com nor its domain" in found["SES identity"][0]
    assert "run aws --region us-east-1 sesv2" in found["SES identity"][1]
    assert found["alarms"][0] == "nobody hears the alarms"


def test_a_wrong_key_and_a_wrong_stack_are_named(deployment):
    assert "admin key" in failures(deployment, "--key wrong", status=3)["API"][1]
    assert "named surehok" in failures(deployment, "--stack surehok")["stack"][0]
    assert "no function in eu-west-1" in failures(deployment, "--stack surehook --region eu-west-1")["stack"][0]


@pytest.mark.parametrize(
    ("queue", "holds", "step"), [("First", "first attempts", "first attempt"), ("Retry", "retries", "redelivery")]
)
def test_a_trigger_that_is_off_is_named(deployment, emulator, sending, ready, queue, holds, step):
    functions = emulator.client("lambda")
    triggers = functions.list_event_source_mappings()["EventSourceMappings"]
    [trigger] = [one["UUID"] for one in triggers if f"{queue}Queue" in one["EventSourceArn"]]
    functions.update_event_source_mapping(UUID=trigger, Enabled=False)
    with sending.sweeping():
        found = failures(deployment, "--stack surehook --wait 15s")
    deployment.shell.run(found["trigger"][1])

    assert found.keys() == {"trigger", step}
    assert found["trigger"][0] == f"the trigger for {holds} is turned off"
    assert f"turn on the sender's trigger for {holds}" in found[step][1]
    eventually("it is on", lambda: functions.get_event_source_mapping(UUID=trigger)["State"] == "Enabled")


def test_caps_that_leave_the_api_no_room_are_named(
    deployment: Deployment, emulator: Emulator, sending: Stack, ready: None
) -> None:
    functions = emulator.client("lambda")
    triggers = functions.list_event_source_mappings()["EventSourceMappings"]
    [first] = [one for one in triggers if "FirstQueue" in one["EventSourceArn"]]
    assert first["ScalingConfig"] == {"MaximumConcurrency": 500}
    functions.update_event_source_mapping(UUID=first["UUID"], ScalingConfig={"MaximumConcurrency": 950})
    with sending.sweeping():
        found = failures(deployment, "--stack surehook")
    functions.update_event_source_mapping(UUID=first["UUID"], ScalingConfig=first["ScalingConfig"])

    assert found.keys() == {"caps"}
    assert "may take 1005 of the 1000" in found["caps"][0]
    assert "at most 900" in found["caps"][1]


def test_a_stopped_sweeper_is_named_with_the_rest_of_the_list(deployment, emulator, sending, receiving, ready):
    events, functions, ses = (emulator.client(service) for service in ["events", "lambda", "sesv2"])
    [rule] = [one["Name"] for one in events.list_rules()["Rules"] if "Sweeper" in one["Name"]]
    events.disable_rule(Name=rule)
    for function, reserved in [(sending.outputs["SweeperFunction"], 0), (receiving.outputs["ReconcilerFunction"], 950)]:
        functions.put_function_concurrency(FunctionName=function, ReservedConcurrentExecutions=reserved)
    details = {"MailType": "TRANSACTIONAL", "WebsiteURL": "https://example.com"}
    ses.put_account_details(ProductionAccessEnabled=False, **details)
    alarms = emulator.client("cloudwatch")
    [muted] = [one["AlarmName"] for one in alarms.describe_alarms()["MetricAlarms"] if "WorkAge" in one["AlarmName"]]
    alarms.disable_alarm_actions(AlarmNames=[muted])

    found = failures(deployment, f"{BOTH} --wait 15s")
    for check in ["schedule", "concurrency", "alarms"]:
        deployment.shell.run(found[check][1])
    functions.delete_function_concurrency(FunctionName=receiving.outputs["ReconcilerFunction"])
    ses.put_account_details(ProductionAccessEnabled=True, **details)

    assert found.keys() == {"schedule", "sweep", "concurrency", "Lambda's quota", "caps", "SES sandbox", "alarms"}
    assert found["schedule"][0] == "the sweeper's schedule is turned off"
    assert "turn on the sweeper's schedule" in found["sweep"][1]
    assert "50 of those are not reserved" in found["Lambda's quota"][0]
    with sending.sweeping():
        assert failures(deployment, BOTH, status=0) == {}
