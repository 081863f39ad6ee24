"""Headless Chromium on loopback, and the steps that the dashboard's tests share."""

import base64
import struct
import zlib

from playwright.sync_api import expect

HOSTILE = '</pre></textarea>"\'><script>document.title="owned"</script><img src=x onerror="document.title=`owned`">'
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    "--test-third-party-cookie-phaseout",
]
DAY = 86_400


def advance(api, seconds=0):
    return api.post("/dev/clock", json={"advanceSeconds": seconds}).raise_for_status().json()["now"]


def link(api, account="acme", **fields):
    """To the operator's pages if there is no account."""
    path = f"/v1/accounts/{account}/portal" if account else "/v1/admin/portal"
    return api.post(path, json={"lifetimeSeconds": 7 * DAY} | fields).raise_for_status().json()["url"]


def subscribe(api, endpoint, id="shop", **fields):
    return api.post("/v1/webhooks", json={"id": id, "url": f"{endpoint.url}/{id}"} | fields).raise_for_status().json()


def publish(api, *ids, **fields):
    """Returns once their first attempts are over."""
    events = [{"account": "acme", "type": "invoice.paid", "id": id, "data": {"n": 1}} | fields for id in ids]
    for start in range(0, len(events), 100):
        reply = api.post("/v1/events/batch", json={"events": events[start : start + 100]}).raise_for_status()
        assert '"error"' not in reply.text, reply.text
    advance(api)


def taken(api, endpoint):
    """The ids of the events that have come since it was last asked."""
    advance(api)
    ids, endpoint.received = sorted(request.headers["Webhook-Id"] for request in endpoint.received), []
    return ids


def logo(rgb=(11, 110, 79)):
    """A ring, as a data URL."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    def pixel(x, y):
        return bytes([*rgb, 255 if 15**2 < (x - 31.5) ** 2 + (y - 31.5) ** 2 < 29**2 else 0])

    rows = b"".join(b"\0" + b"".join(pixel(x, y) for x in range(64)) for y in range(64))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 6, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(png).decode()


def go(page, control):
    """Clicks, and returns once the next page has loaded. A click alone may return before that page is asked for."""
    with page.expect_navigation():
        control.click()


def press(page, name):
    go(page, page.get_by_role("button", name=name, exact=True))


def follow(page, name):
    go(page, page.get_by_role("link", name=name, exact=True).first)


def back(page, heading):
    """Presses Back, and waits for a page with that heading. A page that is restored never says that it has loaded."""
    devtools = page.context.new_cdp_session(page)
    history = devtools.send("Page.getNavigationHistory")
    devtools.send("Page.navigateToHistoryEntry", {"entryId": history["entries"][history["currentIndex"] - 1]["id"]})
    expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
    page.wait_for_load_state()
