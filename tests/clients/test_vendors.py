"""Signatures, made and checked by each vendor's own library."""

import hmac
import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import standardwebhooks
import stripe
import svix.webhooks
from slack_sdk.signature import SignatureVerifier

SECRET = "whsec_c3VyZWhvb2sgdGVzdCBzZWNyZXQgbnVtYmVyIDE="
BODY = '{"id":"e1","event_id":"e1","object":"event","text":"naïve 😀"}'


def node(script, *arguments):
    command = ["node", "--input-type=module", "-e", script, *arguments]
    return subprocess.run(command, cwd=os.environ["NODE_TOOLS"], capture_output=True, text=True, check=True).stdout


def standard(body, at, library=standardwebhooks, prefix="webhook"):
    signature = library.Webhook(SECRET).sign("e1", datetime.fromtimestamp(at, UTC), body)
    return {f"{prefix}-id": "e1", f"{prefix}-timestamp": str(at), f"{prefix}-signature": f"v2,x {signature}"}


def by_svix(body, at):
    return standard(body, at, svix.webhooks, "svix")


def by_stripe(body, at):
    return {"Stripe-Signature": f"t={at},v1={stripe.WebhookSignature._compute_signature(f'{at}.{body}', SECRET)}"}


def by_slack(body, at):
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=str(at), body=body)
    return {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}


def by_github(body, _):
    script = (
        'import {sign} from "@octokit/webhooks-methods"; process.stdout.write(await sign(...process.argv.slice(1)))'
    )
    return {"X-Hub-Signature-256": node(script, SECRET, body), "X-GitHub-Delivery": "e1"}


def by_shopify(body, _):
    script = """import "@shopify/shopify-api/adapters/node";
        import {createSHA256HMAC} from "@shopify/shopify-api/runtime";
        process.stdout.write(await createSHA256HMAC(...process.argv.slice(1)))"""
    return {
        "X-Shopify-Hmac-SHA256": node(script, SECRET, body),
        "X-Shopify-Event-Id": "shared",
        "X-Shopify-Webhook-Id": "e1",
    }


def as_branded(body, at):
    return {"X-Acme-Signature": by_stripe(body, at)["Stripe-Signature"]}


# These three vendors' libraries only verify. A test below shows that they take what is made here.
def mac(content):
    return hmac.digest(SECRET.encode(), content.encode(), "sha256").hex()


def as_paddle(body, at):
    return {"Paddle-Signature": f"ts={at};h1={'0' * 64};h1={mac(f'{at}:{body}')}"}


def as_linear(body, _):
    return {"Linear-Signature": mac(body), "Linear-Delivery": "e1", "Linear-Event": "Issue"}


def as_zoom(body, at):
    return {"x-zm-request-timestamp": str(at), "x-zm-signature": f"v0={mac(f'v0:{at}:{body}')}"}


def receiver(dev, tmp_path, name):
    """Runs the docs' source of that name as `vendor`. Its feed is left out, since that is not on loopback."""
    pasted = re.search(r"## Sources to paste.*?```json(.*?)```", Path("docs/receiving.md").read_text(), re.DOTALL)
    source, sources = json.loads(pasted[1])[name], tmp_path / "sources.json"
    source.pop("poll", None)
    sources.write_text(json.dumps({"vendor": source | {"secrets": ["whsec_b2xk", SECRET]}}))
    return dev("--sources", sources)


@pytest.mark.parametrize(
    ("name", "sign", "signs_time"),
    [
        ("surehook", standard, True),
        ("surehook", by_svix, True),
        ("acme", as_branded, True),
        ("paddle", as_paddle, True),
        ("linear", as_linear, False),
        ("stripe", by_stripe, True),
        ("slack", by_slack, True),
        ("github", by_github, False),
        ("shopify", by_shopify, False),
    ],
)
def test_a_vendors_request_is_accepted_and_an_altered_one_is_not(dev, tmp_path, name, sign, signs_time):
    api, now = receiver(dev, tmp_path, name), int(time.time())
    headers = sign(BODY, now)
    refused = [(BODY + " ", headers), (BODY, sign(BODY + " ", now)), (BODY, {})]
    if signs_time:
        refused.append((BODY, sign(BODY, now - 400)))
        refused.append((BODY, {key: value.replace(str(now), str(now + 1)) for key, value in headers.items()}))
    for body, altered in refused:
        assert api.post("/in/vendor", content=body, headers=altered).status_code == 401

    for duplicate in (False, True):
        assert api.post("/in/vendor", content=BODY, headers=headers).json() == {"duplicate": duplicate}
    assert [(message["eventId"], message["body"]) for message in api.get("/dev/work").json()["data"]] == [("e1", BODY)]


ZOOM = """import {AwsLambdaReceiver} from "@zoom/rivet/meetings";
    const [webhooksSecretToken, body, headers] = process.argv.slice(1);
    console.debug = console.log = () => {};
    const receiver = new AwsLambdaReceiver({webhooksSecretToken});
    receiver.init({eventEmitter: {emit: async () => {}}});
    const handle = await receiver.start();
    process.stdout.write(JSON.stringify(await handle({body, headers: JSON.parse(headers)}, {})))"""


def test_paddles_linears_and_zooms_libraries_take_what_their_sources_take(dev, tmp_path):
    paddle = """import {Paddle} from "@paddle/paddle-node-sdk";
        const [secret, body, headers] = process.argv.slice(1), signature = JSON.parse(headers)["Paddle-Signature"];
        const ts = Number(signature.slice(3, 13));
        Date.prototype.getTime = () => ts;  // It allows five seconds, which a busy machine can take to start.
        console.log(await new Paddle("unused").webhooks.isSignatureValid(body, secret, signature))"""
    linear = """import {LinearWebhookClient} from "@linear/sdk/webhooks";
        const [secret, body, headers] = process.argv.slice(1);
        const signature = JSON.parse(headers)["Linear-Signature"];
        console.log(new LinearWebhookClient(secret).verify(Buffer.from(body), signature))"""
    for name, sign, script, verdict, kind in [
        ("paddle", as_paddle, paddle, "true", "transaction.paid"),
        ("linear", as_linear, linear, "true", "Issue"),
        ("zoom", as_zoom, ZOOM, '"statusCode":200', "meeting.started"),
    ]:
        api, now = receiver(dev, tmp_path, name), int(time.time())
        fields = {"event_id": name, "event_type": "transaction.paid", "event": "meeting.started"}
        body = json.dumps(fields | {"webhookTimestamp": now * 1000}, separators=(",", ":"))
        headers = sign(body, now)
        assert verdict in node(script, SECRET, body, json.dumps(headers))
        assert api.post("/in/vendor", content=body, headers=headers).json() == {"duplicate": False}
        assert api.get("/dev/work").json()["data"][-1]["type"] == kind


def test_zooms_challenge_gets_the_answer_that_its_library_gives(dev, tmp_path):
    api, body = receiver(dev, tmp_path, "zoom"), '{"event":"endpoint.url_validation","payload":{"plainToken":"abc"}}'
    headers = as_zoom(body, int(time.time()))
    theirs = json.loads(json.loads(node(ZOOM, SECRET, body, json.dumps(headers)))["body"])
    assert api.post("/in/vendor", content=body, headers=headers).json() == theirs
    assert api.get("/dev/work").json()["data"] == []


def test_each_of_githubs_examples_arrives_byte_for_byte_with_its_name(dev, tmp_path):
    script = """import {sign} from "@octokit/webhooks-methods";
        import {createRequire} from "node:module";
        for (const {name, examples} of createRequire(process.cwd() + "/")("@octokit/webhooks-examples")) {
            for (const body of examples.map((example, index) => JSON.stringify(example, null, index % 2))) {
                console.log(JSON.stringify([name, body, await sign(process.argv[1], body)]));
            }
        }"""
    api, sent = receiver(dev, tmp_path, "github"), [json.loads(line) for line in node(script, SECRET).split("\n")[:-1]]
    for number, (name, body, signature) in enumerate(sent):
        headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": str(number), "X-GitHub-Event": name}
        assert api.post("/in/vendor", content=body, headers=headers).json() == {"duplicate": False}
    print(f"{len(sent)} examples")
    assert len(sent) > 300
    assert [[one["type"], one["body"]] for one in api.get("/dev/work").json()["data"]] == [one[:2] for one in sent]


@pytest.mark.parametrize(
    ("name", "sign", "body", "kind"),
    [
        ("stripe", by_stripe, '{\n  "id": "evt_1",\n  "type": "invoice.paid"\n}', "invoice.paid"),
        ("slack", by_slack, '{"event_id":"Ev1","type":"event_callback","event":{"type":"app_mention"}}', "app_mention"),
        ("slack", by_slack, "command=%2Fdeploy&text=na%C3%AFve&trigger_id=1.2", "/deploy"),
    ],
)
def test_stripes_and_slacks_requests_are_queued_once_with_their_names(dev, tmp_path, name, sign, body, kind):
    api, headers = receiver(dev, tmp_path, name), sign(body, int(time.time()))
    for _ in range(2):
        api.post("/in/vendor", content=body, headers=headers).raise_for_status()
    assert [(one["type"], one["body"]) for one in api.get("/dev/work").json()["data"]] == [(kind, body)]


def test_slacks_challenge_is_echoed_and_not_queued(dev, tmp_path):
    api, body = receiver(dev, tmp_path, "slack"), '{"type":"url_verification","challenge":"abc"}'
    assert api.post("/in/vendor", content=body, headers=by_slack(body, int(time.time()))).json() == {"challenge": "abc"}
    assert api.get("/dev/work").json()["data"] == []


def test_their_libraries_verify_our_attempts_during_a_rotation(dev, endpoint):
    api = dev()
    api.post("/v1/webhooks", json={"id": "shop", "url": endpoint.url, "secret": SECRET}).raise_for_status()
    rotated = api.post("/v1/webhooks/shop/rotate-secret").json()["secret"]
    api.post("/v1/events", content=f'{{"account":"acme","type":"a","data":{BODY}}}').raise_for_status()
    api.post("/dev/clock", json={"advanceSeconds": 0})

    [request] = endpoint.received
    for secret in (SECRET, rotated):
        assert standardwebhooks.Webhook(secret).verify(request.body, request.headers)["data"] == json.loads(BODY)
        signature = request.headers["X-Surehook-Signature"]
        assert stripe.WebhookSignature.verify_header(request.body.decode(), signature, secret, tolerance=300)
