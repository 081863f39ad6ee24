"""Surehook's spans, decoded by OpenTelemetry's own definitions of the protocol."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE = "0af7651916cd43dd8448eb211c80319c"
CALLER = "b7ad6b7169203331"


@pytest.fixture
def spans(monkeypatch):
    """Runs a collector, names it in the environment, and gives the spans that it has got."""
    got = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            for resource in request.resource_spans:
                assert attributes(resource.resource)["service.name"] == "surehook"
                got.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        yield got
        server.shutdown()


def attributes(holder):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in holder.attributes}


def test_a_publish_and_its_attempts_are_one_trace(spans, dev):
    api = dev("--policy", '{"retryDelays": [60]}')
    # Surehook itself answers this address, and refuses the request.
    api.post("/v1/webhooks", json={"id": "shop", "url": f"{api.base_url}/v1/events?token=private"}).raise_for_status()
    for name, flags in [("unsampled", "00"), ("sampled", "01")]:
        event = {"account": "acme", "type": "invoice.paid", "id": name, "data": "private"}
        api.post("/v1/events", json=event, headers={"traceparent": f"00-{TRACE}-{CALLER}-{flags}"}).raise_for_status()
    api.post("/dev/clock", json={"advanceSeconds": 120}).raise_for_status()
    deadline = time.monotonic() + 30
    while len(spans) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)

    publish, *attempts = sorted(spans, key=lambda span: attributes(span).get("surehook.attempt", 0))
    assert [(span.name, span.kind) for span in [publish, *attempts]] == [
        ("publish", Span.SPAN_KIND_PRODUCER),
        ("attempt", Span.SPAN_KIND_CLIENT),
        ("attempt", Span.SPAN_KIND_CLIENT),
    ]
    assert {(span.trace_id.hex(), attributes(span)["surehook.event"]) for span in spans} == {(TRACE, "sampled")}
    assert (publish.parent_span_id.hex(), publish.status.code) == (CALLER, Status.STATUS_CODE_UNSET)
    assert len({span.span_id for span in spans}) == 3
    for number, attempt in enumerate(attempts, 1):
        assert (attempt.parent_span_id, attempt.status.code) == (publish.span_id, Status.STATUS_CODE_ERROR)
        expected = {"surehook.subscription": "shop", "surehook.attempt": number, "http.response.status_code": 401}
        assert expected.items() <= attributes(attempt).items()
    for span in spans:
        assert time.time() - 120 < span.start_time_unix_nano / 1e9 <= span.end_time_unix_nano / 1e9 < time.time() + 1
        assert "private" not in str(span)
