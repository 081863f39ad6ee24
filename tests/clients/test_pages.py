"""Every page, wide and narrow, light and dark, empty, full and hostile.

With SCREENSHOTS set to a folder, each is saved there. Its folder `pictures` is then a new `docs/pictures`.
"""

import os
import re
from pathlib import Path

import pytest
from browsing import DAY, HOSTILE, advance, follow, link, logo, press, publish, subscribe

AXE = Path(os.environ["NODE_TOOLS"], "node_modules/axe-core/axe.min.js")
FAULTS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(fault => ["serious", "critical"].includes(fault.impact))
    .map(fault => `${fault.id}: ${fault.nodes[0].html} ${fault.nodes[0].failureSummary}`)"""
PICTURES = {"warehouse-light": "subscription", "deliveries-dark": "deliveries", "operator-light": "operator"}
PICTURES |= {"metrics-light": "metrics"}
SCHEMA = {"type": "object", "required": ["invoice"], "properties": {"invoice": {"type": "string"}}}


def look(page, name):
    """Checks the page for markup that is not its own, for faults of accessibility, and that it fits a phone."""
    assert page.title() != "owned" and page.locator("body script, main img, [onerror]").count() == 0, name
    expected = ["Times are in", "This link"] if name != "expired" else []
    assert all(words in page.inner_text("main") for words in expected), name
    page.evaluate(AXE.read_text())
    for width, scheme in [(1200, "light"), (360, "dark"), (1200, "dark"), (360, "light")]:
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        if (width, scheme) in [(1200, "light"), (360, "dark")]:
            assert page.evaluate(FAULTS) == [], (name, scheme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{width}-{scheme}.png", full_page=True)
            if width == 1200 and (picture := PICTURES.get(f"{name}-{scheme}")):
                page.screenshot(path=Path(folder, "pictures", f"{picture}.png"))
    page.set_viewport_size({"width": 1200, "height": 760})


def fill(api, endpoint, text=None):
    """An account with something of everything. With `text`, that stands in every field that takes any."""

    def free(usual):
        return text or usual

    def name(usual):
        return usual.ljust(128, "x") if text else usual

    api.put("/v1/admin/branding", json={"name": free("Initech"), "color": "#0b6e4f", "logo": logo()}).raise_for_status()
    policy = {"preset": "full", "retryDelays": [60, 1800, 7200], "disableAfter": DAY, "revealSecrets": True}
    api.put("/v1/accounts/acme", json={"name": free("Acme Stores"), "policy": policy}).raise_for_status()
    example = {"invoice": free("in_4711"), free("amount"): 4200}
    kinds = [name("invoice.paid"), "invoice.voided", "customer.created"]
    for kind, about in zip(
        kinds, ["An invoice was paid in full.", "An invoice was voided.", "A customer signed up."], strict=True
    ):
        entry = {"description": free(about), "group": free(kind.split(".")[0].title()), "examples": [example]}
        entry |= {"schema": SCHEMA | {"title": free(kind)}, "deprecated": "voided" in kind}
        api.put(f"/v1/event-types/{kind}", json=entry).raise_for_status()

    broken = {"/ledger": 503, "/crm": 500}
    endpoint.answer = lambda request: (
        broken.get(request.path.split("?")[0], 200),
        free('{"error": "database is down"}'),
    )
    own = {"signature": {"header": "X-Sig", "value": free("sha256=") + "{signature}"}, "userAgent": free("Initech")}
    more = {"filter": {f"/{free('amount').replace('/', '~1')}": [4200, free("all")]}, "headers": {"X-Key": free("k")}}
    more |= {"format": own, "auth": {"type": "basic", "user": "shop", "password": free("hush")}, "rateLimit": 100}
    url = f"{endpoint.url}/shop?{text or ''}".rstrip("?")
    subscribe(api, endpoint, url=url, description=free("The web shop"), events=["invoice.*", kinds[2]], **more)
    subscribe(api, endpoint, "ledger", description=free("Accounting"))
    subscribe(api, endpoint, name("warehouse"), keyType="ed25519", events=[kinds[0]])
    for hour in range(9):
        tags = [name("invoice:4711")]
        publish(api, name(f"evt_{hour}a7c"), f"evt_{hour}f31", type=kinds[hour % 3], data=example, tags=tags)
        advance(api, 4 * 3600)
        if hour == 5:
            api.patch(f"/v1/webhooks/{name('warehouse')}", json={"active": False}).raise_for_status()
    api.patch(f"/v1/webhooks/{name('warehouse')}", json={"active": True}).raise_for_status()
    subscribe(api, endpoint, "crm", description=free("Sales"))
    publish(api, "evt_html", type=kinds[1], data=free("<invoice/>"), contentType='text/html; a="<img src=x>"')
    publish(api, "evt_9b2e", type=kinds[0], data=example)
    advance(api, 90)
    key = (
        api.post("/v1/admin/keys", json={"scope": "admin", "name": free("ana")[:128]}).raise_for_status().json()["key"]
    )
    api.post("/v1/webhooks/shop/rotate-secret", headers={"Authorization": f"Bearer {key}"}).raise_for_status()
    return kinds[0], name("warehouse"), name("evt_6a7c")


def tour_account(api, page, prefix, kind, warehouse, missed):
    page.goto(link(api, timeZone="America/Los_Angeles", returnUrl='https://app.example.com/?a="><img/src=x>'))
    root = page.get_by_role("link", name="Subscriptions").get_attribute("href")
    rows = {row["webhookId"]: row["id"] for row in api.get("/v1/deliveries?limit=200").json()["data"]}
    paths = {"subscriptions": "", "new": "/new", "deliveries": "/deliveries", "events": "/events", "types": "/types"}
    paths |= {id[:9]: f"/webhooks/{id}" for id in ["shop", "ledger", "crm", warehouse]}
    paths |= {step: f"/webhooks/shop/{step}" for step in ["edit", "test", "history"]}
    paths |= {"metrics": "/metrics?last=week", "shop-metrics": "/webhooks/shop/metrics"}
    paths |= {step: f"/webhooks/crm/{step}" for step in ["pause", "delete", "replay"]}
    paths |= {"failed": f"/deliveries/{rows['ledger']}", "waiting": f"/deliveries/{rows['crm']}"}
    paths |= {"event": f"/events/{missed}", "text-event": "/events/evt_html", "type": f"/types/{kind}"}
    paths |= {"selection": f"/selection?all={','.join(rows.values())}", "not-found": "/webhooks/none"}
    paths |= {"missing": "/deliveries?status=missing", "delete-missing": "/webhooks/ledger/delete"}
    paths |= {"not-an-id": f"/events?q={HOSTILE}", "not-a-filter": f"/deliveries?event={HOSTILE}&since={HOSTILE}"}
    for name, path in paths.items():
        assert page.goto(str(api.base_url).rstrip("/") + root + path).status == (404 if name == "not-found" else 200), (
            name
        )
        look(page, prefix + name)

    follow(page, "Subscriptions")
    press(page, f"Recover {warehouse}")
    advance(api)
    page.reload()
    look(page, prefix + "progress")
    follow(page, "Resends")
    look(page, prefix + "resends")
    page.goto(str(api.base_url.join(root + "/webhooks/shop")))
    page.get_by_text("Rotate the signing secret").click()
    press(page, "Rotate")
    look(page, prefix + "secret")

    page.goto(str(api.base_url.join(root + "/new")))
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    page.get_by_label("We sign in with").select_option("oauth2")
    for field in page.locator("input[type=text]:visible, textarea").all():
        field.fill(HOSTILE if prefix == "hostile-" else "invoice paid")
    press(page, "Save")
    look(page, prefix + "refused")


def tour_operator(api, page, prefix, kind=None):
    page.goto(link(api, None))
    look(page, prefix + "operator")
    for tab in ["Accounts", "Metrics", "Holds", "Jobs", "Audit", "Sources", "Catalog"]:
        follow(page, tab)
        look(page, f"{prefix}operator-{tab.lower()}")
    if not kind:
        return
    for name, step in [
        (kind, "type"),
        ("Edit", "edit-type"),
        ("Audit", None),
        ("Your keys", "keys"),
        ("Revoke…", "revoke"),
        ("Holds", None),
        ("Lift…", "lift"),
        ("Recall events…", "recall"),
    ]:
        follow(page, name)
        if step:
            look(page, f"{prefix}operator-{step}")
    page.get_by_label("Every account").check()
    page.get_by_label("From (UTC)").fill("2020-01-01")
    press(page, "Count them")
    page.get_by_role("button", name=re.compile(r"Recall \d+ events")).wait_for()
    look(page, prefix + "operator-dry-run")
    follow(page, "Jobs")
    follow(page, "Resend for accounts…")
    page.get_by_label("Account", exact=True).fill(HOSTILE)
    press(page, "Count them")
    look(page, prefix + "operator-resend")
    follow(page, "Jobs")
    follow(page, "Resend for every account (dry run)")
    look(page, prefix + "operator-left-out")
    follow(page, "Failing")
    follow(page, "Turn all on…")
    look(page, prefix + "operator-turn-on")
    follow(page, "Accounts")
    page.get_by_label("Account, tag or any id").fill("evt_html")
    press(page, "Find")
    look(page, prefix + "operator-search")
    follow(page, "Open its event")
    look(page, prefix + "operator-event")
    event = page.url
    follow(page, "Erase…")
    look(page, prefix + "operator-erase")
    page.goto(event)


@pytest.mark.parametrize("text", [None, HOSTILE], ids=["full", "hostile"])
def test_every_page_of_a_busy_account(dev, endpoint, page, text):
    api, prefix = dev(), "hostile-" if text else ""
    kind, *names = fill(api, endpoint, text)
    tour_account(api, page, prefix, kind, *names)
    api.post("/v1/admin/holds", json={"account": "acme", "type": "customer.*"}).raise_for_status()
    api.post("/v1/admin/replays", json={"since": "2020-01-01", "dryRun": True}).raise_for_status()
    tour_operator(api, page, prefix, kind)
    if text:
        assert (
            page.locator(".brand").text_content().startswith(text) and text in page.get_by_label("Payload").inner_text()
        )


@pytest.mark.parametrize("text", ["ana@example.com", HOSTILE], ids=["full", "hostile"])
def test_every_page_of_a_source(dev, endpoint, page, text):
    api, prefix = dev(), "hostile-source" if text == HOSTILE else "source"
    subscribe(api, endpoint)
    source = {"scheme": "token", "header": "X-Token", "secrets": ["a-long-shared-token"], "idPointer": "/id"}
    forwarded = source | {"typePointer": "/type", "forward": {"account": "acme"}}
    api.put("/v1/sources", json={"mail": forwarded, "builds": source}).raise_for_status()
    event = {"id": text, "type": text if text == HOSTILE else "bounce", "to": text}
    assert api.post("/in/mail", json=event, headers={"X-Token": text}).status_code == 401
    api.post("/in/mail", json=event, headers={"X-Token": source["secrets"][0]}).raise_for_status()
    advance(api)

    page.goto(link(api, None))
    for name, step in [("Sources", "list"), ("mail", "page"), (event["type"], "event"), ("Erase…", "erase")]:
        follow(page, name)
        look(page, f"{prefix}-{step}")
    follow(page, "Keep it")
    assert text in page.inner_text("main") and "Delivered" in page.inner_text("main table")

    follow(page, "Sources")
    follow(page, "mail")
    follow(page, "Find and erase…")
    page.get_by_label("Text").fill("example.com" if text != HOSTILE else "<script>document.title")
    press(page, "Find")
    look(page, f"{prefix}-search")
    press(page, "Erase 1 event for good")
    assert "Erased 1 event." in page.inner_text("main")
    assert [one["erased"] for one in api.get("/v1/sources/mail/events").json()["data"]] == [True]


def test_every_page_of_a_new_account(dev, page):
    api = dev()
    page.goto(link(api))
    for tab in ["Subscriptions", "Deliveries", "Events", "Resends", "Metrics", "Catalog"]:
        follow(page, tab)
        look(page, f"empty-{tab.lower()}")
    tour_operator(api, page, "empty-")
    advance(api, 7 * DAY)
    assert page.reload().status == 401
    look(page, "expired")


def test_any_brand_colour_can_be_read(dev, endpoint, page):
    api = dev()
    fill(api, endpoint)
    api.post("/v1/admin/holds", json={}).raise_for_status()
    page.goto(link(api))
    for color in ["#fff", "#000", "#ff0", "#f00", "#0f0", "#00f", "#0ff", "#777", "#757575", "#ff7f50", "#1a1a40"]:
        api.put("/v1/admin/branding", json={"color": color}).raise_for_status()
        page.reload()
        look(page, f"color-{color[1:]}")
