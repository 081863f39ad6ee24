"""The OpenAPI description, against a fuzzer and a client generator."""

import importlib
import os
import subprocess
from pathlib import Path

from conftest import ADMIN_KEY

CONFIG = """
parameters = {{ did = "{delivery}" }}
# A schema cannot say that a URL must be public, or a cursor one of ours.
checks.positive_data_acceptance.enabled = false

# A bad event or row is refused in its own result, inside a 2xx.
[[operations]]
include-operation-id = ["publishEvents", "importWebhooks"]
checks.negative_data_rejection.enabled = false
checks.positive_data_acceptance.enabled = false
"""


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_schemathesis_finds_no_error_and_no_mismatch(dev, endpoint, tmp_path):
    # The description's examples name these, so that it has real answers to check too.
    api = dev()
    api.put("/v1/accounts/fuzzed")
    api.headers["Surehook-Account"] = "fuzzed"
    api.post("/v1/webhooks", json={"id": "shop", "url": endpoint.url}).raise_for_status()
    api.post("/v1/events", json={"account": "fuzzed", "type": "invoice.paid", "id": "inv-1-paid", "data": 1})
    api.post("/dev/clock", json={"advanceSeconds": 60})

    [row] = api.get("/v1/deliveries").json()["data"]
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(delivery=row["id"]))

    api = dev("--strict-urls")
    command = ["schemathesis", "run", str(api.base_url.join("/openapi.json")), "--seed", "1", "--max-examples", "15"]
    command += ["-H", f"Authorization: Bearer {ADMIN_KEY}", "-H", "Surehook-Account: fuzzed"]
    hooks = {"SCHEMATHESIS_HOOKS": "fuzzing_hooks", "PYTHONPATH": str(Path(__file__).parent)}
    # Deleting comes last, or the rest would find nothing.
    for which in ["--exclude-method", "--include-method"]:
        run([*command, which, "DELETE", "--phases", "examples,coverage,fuzzing"], cwd=tmp_path, env=os.environ | hooks)


def test_a_generated_client_publishes_and_reads_the_log(dev, endpoint, tmp_path, monkeypatch):
    api = dev()
    (tmp_path / "openapi.json").write_text(api.get("/openapi.json").text)
    run(
        ["openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning"],
        cwd=tmp_path,
    )
    monkeypatch.syspath_prepend(tmp_path)

    def generated(name):
        return importlib.import_module(f"surehook_client.{name}")

    models = generated("models")
    client = generated("client").AuthenticatedClient(
        str(api.base_url), token=ADMIN_KEY, httpx_args={"trust_env": False}
    )
    acme = {"client": client, "surehook_account": "acme"}
    hook = generated("api.webhooks.create_webhook").sync(body=models.NewWebhook(url=endpoint.url), **acme)
    event = models.NewEvent(account="acme", type_="invoice.paid", data={"amount": 4200})
    accepted = generated("api.publishing.publish_event").sync(client=client, body=event)
    api.post("/dev/clock", json={"advanceSeconds": 0})

    [row] = generated("api.deliveries.list_deliveries").sync(status=models.Status.DELIVERED, **acme).data
    assert (row.event_id, row.webhook_id, row.response_status) == (accepted.id, hook.id, 200)
