"""A user's day with Svix's Python SDK: svix_story.py GENERATION SERVER_URL TOKEN"""

import json
import sys
from datetime import UTC, datetime, timedelta

import httpx
import svix
from endpoint import Endpoint
from svix import api, models
from svix.exceptions import HttpError, HTTPValidationError
from svix.webhooks import Webhook

generation, url, token = sys.argv[1:]
assert svix.__version__.startswith(f"{generation}.")
OLD = generation == "1"
PUT = "update" if OLD else "upsert"
TYPES, RATE = ("filter_types", "rate_limit") if OLD else ("event_types", "throttle_rate")
SINCE = datetime.now(UTC) - timedelta(hours=1)
called = set()


class Noting:
    """One group of operations. It notes which of them are used."""

    def __init__(self, group):
        self.group = group

    def __getattr__(self, name):
        called.add((type(self.group).__name__, name))
        return getattr(self.group, name)


def client(key):
    return api.Svix(key, api.SvixOptions(server_url=url, retry_schedule=[]))


def refused(status, call, *arguments):
    try:
        call(*arguments)
    except (HttpError, HTTPValidationError) as error:
        assert error.status_code == status, error
        return error
    raise AssertionError(f"{call.__name__} was not refused")


def advance(seconds=0):
    headers = {"Authorization": f"Bearer {token}"}
    httpx.post(f"{url}/dev/clock", json={"advanceSeconds": seconds}, headers=headers, timeout=60).raise_for_status()


def arrived(secret):
    """The ids and bodies that came since the last look. Each must verify."""
    advance()
    requests, listener.received[:] = listener.received[:], []
    for request in requests:
        Webhook(secret).verify(request.body, request.headers)
    return sorted((httpx.Headers(request.headers)["svix-id"], json.loads(request.body)) for request in requests)


def event_types():
    schemas = {"1": {"type": "object", "examples": [{"amount": 1}]}}
    made = types.create(api.EventTypeIn(name="invoice.paid", description="Paid", schemas=schemas))
    assert made.schemas == schemas and types.get("invoice.paid") == made
    assert refused(409, types.create, api.EventTypeIn(name=made.name, description="")).code == "event_type_exists"
    whole = models.EventTypeUpdate if OLD else models.EventTypeUpsertIn
    assert getattr(types, PUT)("user.made", whole(description="Made", group_name="Users")).group_name == "Users"
    assert types.patch("user.made", api.EventTypePatch(deprecated=True)).description == "Made"
    spec = {"webhooks": {"order.sent": {"post": {"description": "Sent"}}}}
    tried = types.import_openapi(api.EventTypeImportOpenApiIn(spec=spec, dry_run=True))
    assert tried.data.to_modify[0].description == "Sent"
    assert types.import_openapi(api.EventTypeImportOpenApiIn(spec_raw=json.dumps(spec))).data.modified == ["order.sent"]
    types.delete("user.made")
    assert [one.name for one in types.list().data] == ["invoice.paid", "order.sent"]
    everything = api.EventTypeListOptions(include_archived=True, with_content=True)
    assert [one.archived for one in types.list(everything).data] == [False, False, True]


def applications():
    made = apps.create(api.ApplicationIn(name="Shop", uid="shop", metadata={"plan": "gold"}, **{RATE: 100}))
    assert apps.get("shop") == made == apps.get_or_create(api.ApplicationIn(name="Other", uid="shop"))
    assert getattr(made, RATE) == 100 and made.id.startswith("app_")
    assert refused(422, apps.create, api.ApplicationIn(name="", uid="x")).detail[0].loc == ["body", "name"]
    assert apps.patch(made.id, api.ApplicationPatch(name="Renamed")).metadata == {"plan": "gold"}
    assert getattr(apps, PUT)("shop", api.ApplicationIn(name="Shop", uid="shop")).metadata == {}
    first = apps.list(api.ApplicationListOptions(limit=1))
    second = apps.list(api.ApplicationListOptions(limit=1, iterator=first.iterator))
    assert (first.done, second.done, second.data[0].id) == (False, True, made.id)
    assert apps.list(api.ApplicationListOptions(iterator=second.prev_iterator)).data == first.data


def an_endpoint():
    fields = {"url": listener.url, "uid": "main", TYPES: ["invoice.paid"]}
    made = endpoints.create("shop", api.EndpointIn(**fields, headers={"X-Plan": "gold"}, **{RATE: 50}))
    assert endpoints.list("shop").data == [made] == [endpoints.get("shop", "main")]
    assert (getattr(made, TYPES), getattr(made, RATE)) == (["invoice.paid"], 50)
    assert endpoints.patch("shop", "main", api.EndpointPatch(description="Main")).description == "Main"
    whole = models.EndpointUpdate if OLD else models.EndpointUpsertIn
    assert getattr(endpoints, PUT)("shop", "main", whole(**fields)).description == ""

    set_headers = endpoints.update_headers if OLD else endpoints.set_headers
    set_headers("shop", "main", api.EndpointHeadersIn(headers={"Authorization": "hidden", "X-Old": "a"}))
    endpoints.patch_headers(
        "shop", "main", api.EndpointHeadersPatchIn(headers={"X-New": "b"}, delete_headers=["X-Old"])
    )
    shown = endpoints.get_headers("shop", "main")
    assert (shown.headers, shown.sensitive) == ({"X-New": "b"}, ["Authorization"])

    old = endpoints.get_secret("shop", "main").key
    rotated = endpoints.rotate_secret("shop", "main", api.EndpointSecretRotateIn())
    new = endpoints.get_secret("shop", "main").key
    assert OLD or rotated.key == new
    for secret in {old, new}:
        example = endpoints.send_example("shop", "main", api.EventExampleIn(event_type="invoice.paid"))
        assert old != new and arrived(secret) == [(example.id, {"amount": 1})]
    return new


def sending(secret):
    new = api.MessageIn(event_type="invoice.paid", payload={"é": 1}, event_id="first", channels=["eu"], tags=["t"])
    once = api.MessageCreateOptions(idempotency_key="once")
    first = messages.create("shop", new, once)
    assert messages.create("shop", new, once).id == first.id and arrived(secret) == [(first.id, {"é": 1})]
    refused(409, messages.create, "shop", new)
    refused(422, messages.create, "shop", api.MessageIn(event_type="a", payload={}, deliver_at=datetime.now(UTC)))
    raw = messages.create("shop", api.message.message_in_raw("invoice.paid", "[1, 2]", "application/x-list"))
    assert arrived(secret) == [(raw.id, [1, 2])]
    assert messages.get("shop", "first", api.message.MessageGetOptions(with_content=True)).payload == {"é": 1}
    search = api.MessageListOptions(event_types=["invoice.paid", "b"], channel="eu", tag="t", after=SINCE)
    assert [one.event_id for one in messages.list("shop", search).data] == ["first"]

    listener.answer = lambda _: (500, "sorry")
    failed = messages.create("shop", api.MessageIn(event_type="invoice.paid", payload={}))
    assert len(arrived(secret)) == 1
    advance(10)
    assert len(arrived(secret)) == 1
    by_message = api.MessageAttemptListByMsgOptions(with_content=True, status=models.MessageStatus.FAIL)
    last, earliest = attempts.list_by_msg("shop", failed.id, by_message).data
    assert (last.response, last.response_status_code) == ("sorry", 500) and last.timestamp > earliest.timestamp
    by_class = api.MessageAttemptListByEndpointOptions(status_code_class=models.StatusCodeClass.CODE5XX, with_msg=True)
    assert [one.msg.id for one in attempts.list_by_endpoint("shop", "main", by_class).data] == [failed.id] * 2
    assert attempts.list_attempted_messages("shop", "main").data[0].status == models.MessageStatus.SENDING
    assert attempts.list_attempted_destinations("shop", failed.id).data[0].next_attempt > last.timestamp
    stats = endpoints.get_stats("shop", "main")
    assert (stats.success, stats.sending, stats.fail) == (4, 1, 0)
    attempts.expunge_content("shop", failed.id, last.id)
    assert attempts.get("shop", failed.id, last.id).response == "EXPUNGED"
    listener.answer = lambda _: 200
    return first, failed


def sending_again(secret, first, failed):
    recovery = endpoints.recover("shop", "main", api.RecoverIn(since=SINCE))
    assert arrived(secret) == [(failed.id, {})]
    attempts.resend("shop", "first", "main")
    assert arrived(secret) == [(first.id, {"é": 1})]
    endpoints.bulk_replay("shop", "main", models.BulkReplayIn(since=SINCE, tag="t"))
    assert arrived(secret) == [(first.id, {"é": 1})]
    endpoints.patch("shop", "main", api.EndpointPatch(disabled=True))
    missed = messages.create("shop", api.MessageIn(event_type="invoice.paid", payload={}))
    endpoints.patch("shop", "main", api.EndpointPatch(disabled=False))
    endpoints.replay_missing("shop", "main", api.ReplayIn(since=SINCE))
    assert arrived(secret) == [(missed.id, {})]
    assert tasks.get(recovery.id).status == models.BackgroundTaskStatus.FINISHED
    search = api.BackgroundTaskListOptions(task=models.BackgroundTaskType.ENDPOINT_RECOVER)
    assert [one.id for one in tasks.list(search).data] == [recovery.id] and len(tasks.list().data) == 3


def counting():
    advance(2 * 3600)
    if not OLD:
        counted = endpoints.get_attempt_stats("shop", "main")
        assert (counted.success, counted.fail) == (8, 2)
    question = models.AppUsageStatsIn(since=SINCE, until=SINCE + timedelta(days=1), app_ids=["shop", "none"])
    started = sdk.statistics.aggregate_app_stats(question)
    assert started.unresolved_app_ids == ["none"]
    [usage] = tasks.get(started.id).data["appStats"]
    assert (usage["appUid"], usage["messageDestinations"]) == ("shop", 8)


def tokens():
    access = auth.app_portal_access("shop", api.AppPortalAccessIn())
    assert httpx.get(access.url).status_code == 303 and client(access.token).endpoint.list("shop").data
    refused(404, client(access.token).endpoint.list, "acme")
    refused(403, client(access.token).application.list)
    Noting(client(access.token).authentication).logout()
    refused(401, client(access.token).endpoint.list, "shop")
    other = auth.dashboard_access("shop") if OLD else auth.app_portal_access("shop", api.AppPortalAccessIn())
    auth.expire_all("shop", api.ApplicationTokenExpireIn())
    refused(401, client(other.token).endpoint.list, "shop")


def leaving():
    def payloads():
        return [one.payload for one in messages.list("shop", api.MessageListOptions(with_content=True)).data]

    messages.expunge_content("shop", "first")
    assert payloads().count({"expired": True}) == 1
    if not OLD:
        results = messages.bulk_expunge_content("shop", models.BulkExpungeContentsIn(ids=["first", "none"])).results
        assert results == {"first": "expunged", "none": "not-found"}
    messages.expunge_all_contents("shop")
    advance()
    assert payloads() == [{"expired": True}] * 6
    precheck = refused(501, messages.precheck, "shop", models.MessagePrecheckIn(event_type="a"))
    assert precheck.code == "not_implemented"
    endpoints.delete("shop", "main")
    apps.delete("shop")
    refused(404, apps.get, "shop")


sdk = client(token)
groups = [sdk.application, sdk.authentication, sdk.background_task, sdk.endpoint, sdk.event_type, sdk.health]
groups += [sdk.message, sdk.message_attempt]
apps, auth, tasks, endpoints, types, health, messages, attempts = map(Noting, groups)
with Endpoint() as listener:
    health.get()
    event_types()
    applications()
    secret = an_endpoint()
    sending_again(secret, *sending(secret))
    counting()
    tokens()
    leaving()

offered = {(type(group).__name__, name) for group in groups for name in vars(type(group)) if name[0] != "_"}
not_built = ["stream", "transformation", "poller"]
unused = [name for _, name in offered - called if not any(word in name for word in not_built)]
assert not unused, unused
