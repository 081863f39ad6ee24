"""The sending stack, with IAM enforced."""

import hmac
import json
import time

from deployment import SENDING
from emulator import eventually
from standardwebhooks import Webhook


def test_an_event_published_through_the_function_url_arrives_signed(sending, endpoint):
    hook = sending.subscribe("signed", endpoint.url)
    data = '{"z":1,"a":1.10,"é":8202522731445525542}'
    event = f'{{"account":"signed","type":"order.paid","data":{data}}}'
    accepted = sending.call("POST", "/v1/events", event, key=sending.secret("PublishKeySecret"), expect=202)

    [request] = eventually("the delivery", lambda: endpoint.received)
    assert Webhook(hook["secret"]).verify(request.body, request.headers)["id"] == accepted["id"]
    assert request.body.decode().endswith(f'"data":{data}}}')
    eventually("its row", lambda: sending.log("signed", "status=delivered"))
    assert sending.drain("DeadLetterQueueUrl") == []


def test_a_batch_is_stored_and_recorded_by_statements(emulator, sending, endpoint):
    sending.subscribe("batched", endpoint.url)
    events = [{"account": "batched", "type": "order.paid", "data": n} for n in range(20)]
    sending.call("POST", "/v1/events/batch", {"events": events})
    eventually("all are delivered", lambda: len(sending.log("batched", "status=delivered")) == 20)
    assert [line for line in emulator.logged() if "one by one" in line] == []


def test_a_retry_comes_through_the_queues_own_delay(sending, endpoint):
    endpoint.answer = lambda _: 200 if endpoint.received else 500
    sending.subscribe("delayed", endpoint.url, {"retryDelays": [4], "jitter": 0})
    sending.publish("delayed")

    [row] = eventually("the retry", lambda: sending.log("delayed", "status=delivered"))
    first, second = endpoint.received
    assert row["attempts"] == 2
    assert second.at - first.at >= 4


def test_the_sweeper_wakes_a_retry_that_has_no_message(sending, endpoint):
    """A chain ends at eight messages, so the ninth attempt waits in the due index as a long retry does."""
    endpoint.answer = lambda _: 200 if len(endpoint.received) == 8 else 500
    sending.subscribe("woken", endpoint.url, {"retryDelays": [1] * 8, "jitter": 0})
    sending.publish("woken")
    eventually("eight attempts", lambda: sending.log("woken")[0]["attempts"] >= 8)

    sending.invoke("SweeperFunction")
    [row] = eventually("the ninth", lambda: sending.log("woken", "status=delivered"))
    assert row["attempts"] == 9


def test_a_dead_endpoint_is_turned_off_mailed_about_replayed_and_erased(emulator, sending, endpoint):
    endpoint.answer = lambda request: 500 if request.path == "/dead" else 200
    policy = {"preset": "full", "retryDelays": [], "disableAfter": 1, "keepFinished": 1}
    path = "/v1/webhooks/" + sending.subscribe("off", f"{endpoint.url}/dead", policy)["id"]
    key = sending.call("POST", "/v1/accounts/off/keys")
    user = {"key": key["key"]}
    sending.call("POST", "/v1/webhooks", {"url": f"{endpoint.url}/other", "events": ["other"]}, **user)
    events = {sending.publish("off"), sending.publish("off")}

    def swept(probe):
        return lambda: sending.invoke("SweeperFunction") and probe()

    def arrived(at):
        return [json.loads(request.body) for request in endpoint.received if request.path == at]

    eventually("it is off", swept(lambda: sending.call("GET", path, **user)["disabledBy"] == "server"))
    assert eventually("the notice", lambda: arrived("/other"))[0]["type"] == "webhook.disabled"
    mail = emulator.request("GET", f"{emulator.url}/_ministack/ses/messages")[1]
    assert "was turned off" in mail
    assert "ops@example.com" in mail

    sending.call("PATCH", path, {"active": True, "url": f"{endpoint.url}/mended"}, **user)
    sending.call("POST", f"{path}/replay", {"since": "2020-01-01"}, **user)
    eventually("the replay", swept(lambda: {event["id"] for event in arrived("/mended")} == events))

    sending.call("DELETE", path, **user)
    sending.call("DELETE", f"/v1/accounts/off/keys/{key['id']}")
    sending.call("DELETE", "/v1/accounts/off")
    tenant, table = key["key"][4:28], emulator.client("dynamodb")

    def left():
        keys = (item["pk"]["S"] for item in table.scan(TableName=sending.outputs["TableName"])["Items"])
        return [pk for pk in keys if tenant in pk and not pk.startswith("X#")]

    assert left()
    eventually("the erasure", swept(lambda: not left()))


def test_the_engineer_on_call_holds_recalls_erases_and_replays(emulator, sending, endpoint):
    endpoint.answer = lambda _: 200 if endpoint.received else 500
    sending.subscribe("steered", endpoint.url, {"retryDelays": [3600]})
    sending.publish("steered")

    def failing():
        listed = sending.call("GET", "/v1/admin/webhooks?health=failing")["data"]
        return "steered" in [one["account"] for one in listed]

    def run(kind, fields):
        job = sending.call("POST", f"/v1/admin/{kind}", {"since": "2020-01-01", **fields})
        path = f"/v1/jobs/{job['id']}"
        eventually(kind, lambda: sending.invoke("SweeperFunction") and sending.call("GET", path)["status"] == "done")
        return sending.call("GET", path)["matched"]

    eventually("it is listed", failing)
    hold = sending.call("POST", "/v1/admin/holds", {"account": "steered"})
    time.sleep(5)  # Every sender knows of it by then.
    events = [{"account": "steered", "type": kind, "data": 1, "tags": [kind]} for kind in ["good", "wrong"] * 3]
    ids = [one["id"] for one in sending.call("POST", "/v1/events/batch", {"events": events})["data"]]
    eventually("all are parked", lambda: sum(row["held"] for row in sending.log("steered")) == 6)
    sending.call("DELETE", f"/v1/events/{ids[1]}", account="steered")
    assert run("recalls", {"account": "steered", "tag": "wrong", "erase": True}) == 2

    sending.call("DELETE", f"/v1/admin/holds/{hold['id']}")
    eventually("the release", lambda: sending.invoke("SweeperFunction") and len(endpoint.received) == 4)
    eventually("their rows", lambda: len(sending.log("steered", "status=delivered")) == 3)
    assert run("replays", {"accounts": ["steered"], "include": ["pending"]}) == 1
    eventually("the retry", lambda: len(endpoint.received) == 5)
    assert "wrong" not in [json.loads(request.body)["type"] for request in endpoint.received]
    assert [line for line in emulator.logged() if "one by one" in line] == []


def test_an_imported_subscription_is_sent_in_its_old_format_with_a_token(sending, endpoint):
    endpoint.answer = lambda request: (200, '{"access_token": "t0ken"}') if request.path == "/token" else 200
    auth = {"type": "oauth2", "tokenUrl": f"{endpoint.url}/token", "clientId": "id", "clientSecret": "secret"}
    row = {"account": "moved", "url": endpoint.url, "secret": "old secret", "auth": auth}
    row["format"] = {"preset": "bare", "signature": {"header": "X-Sig"}}
    for created in (True, False):
        assert sending.call("POST", "/v1/admin/imports", {"rows": [row]})["data"][0]["created"] == created
    sending.publish("moved")

    _, request = eventually("the delivery", lambda: endpoint.received[1:] and endpoint.received)
    assert request.headers["Authorization"] == "Bearer t0ken"
    assert request.headers["X-Sig"] == hmac.digest(b"old secret", request.body, "sha256").hex()


def test_svixs_api_and_the_catalog_need_no_more_than_the_roles_allow(sending, endpoint):
    def svix(method, path, body=None, **options):
        return sending.call(method, f"/api/v1{path}", body, **options)

    endpoint.answer = lambda _: 200 if endpoint.received else 500
    svix("POST", "/event-type", {"name": "svix.made", "description": "", "schemas": {"1": {"type": "object"}}})
    app = "/app/" + svix("POST", "/app", {"name": "Shop", "uid": "first"})["id"]
    svix("PATCH", app, {"uid": "shop"})
    svix("POST", "/app/shop/endpoint/", {"url": endpoint.url, "uid": "main", "filterTypes": ["svix.made"]})
    message = {"eventType": "svix.made", "eventId": "one", "payload": {"n": 1}}
    made = svix("POST", "/app/shop/msg", message)
    svix("POST", "/app/shop/msg", message, expect=409)

    token = svix("POST", "/auth/app-portal-access/shop", {})["token"]
    listed = f"{app}/attempt/endpoint/main?event_types=svix.made,other"
    retry, _ = eventually("the retry", lambda: (two := svix("GET", listed, key=token)["data"])[1:] and two)
    request = endpoint.received[1]
    assert Webhook(svix("GET", f"{app}/endpoint/main/secret")["key"]).verify(request.body, request.headers) == {"n": 1}
    assert (retry["statusText"], request.headers["Svix-Id"]) == ("success", made["id"])

    svix("DELETE", f"{app}/msg/one/attempt/{retry['id']}/content")
    task = f"/background-task/{svix('POST', f'{app}/msg/expunge-all-contents')['id']}"
    eventually("the task", lambda: sending.invoke("SweeperFunction") and svix("GET", task)["status"] == "finished")
    assert svix("GET", f"{app}/msg")["data"][0]["payload"] == {"expired": True}
    svix("POST", "/auth/app/shop/expire-all", {})
    svix("GET", app, key=token, expect=401)
    for path in [f"{app}/endpoint/main", app, "/event-type/svix.made?expunge=true"]:
        svix("DELETE", path)


def test_the_ingest_queue_publishes_and_dead_letters(emulator, sending, endpoint):
    sending.subscribe("queued", endpoint.url)
    good, bad = (json.dumps({"account": name, "type": "order.paid", "data": 7}) for name in ["queued", "nobody"])
    for body in [good, bad]:
        emulator.client("sqs").send_message(QueueUrl=sending.outputs["IngestQueueUrl"], MessageBody=body)

    [request] = eventually("the delivery", lambda: endpoint.received)
    assert json.loads(request.body)["data"] == 7
    assert eventually("the dead letter", lambda: sending.drain("IngestDeadLetterQueueUrl")) == [bad]
    eventually("its reason", lambda: any("there is no account nobody" in line for line in emulator.logged()))
    assert any('"Published":1' in line and "CloudWatchMetrics" in line for line in emulator.logged())


def test_an_update_keeps_the_data_and_the_keys(deployment, sending, endpoint):
    hook, key = sending.subscribe("kept", endpoint.url), sending.secret("AdminKeySecret")
    event = sending.publish("kept")
    [row] = eventually("the delivery", lambda: sending.log("kept", "status=delivered"))

    deployment.apply({SENDING: {"Brand": "Acme"}})
    assert (deployment.outputs(SENDING), sending.secret("AdminKeySecret")) == (sending.outputs, key)
    sending.call("POST", f"/v1/deliveries/{row['id']}/redeliver", account="kept")
    _, again = eventually("the redelivery", lambda: endpoint.received[1:] and endpoint.received)
    assert Webhook(hook["secret"]).verify(again.body, again.headers)["id"] == again.headers["X-Acme-Event-Id"] == event
