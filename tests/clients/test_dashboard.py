"""The dashboard in Chromium, off the straight path: outages, double clicks, reloads, the back button and two tabs."""

import re
import time

import pytest
from browsing import DAY, advance, back, follow, link, press, publish, subscribe, taken
from playwright.sync_api import expect
from standardwebhooks import Webhook


def policy(api, **fields):
    api.put("/v1/accounts/acme", json={"policy": fields}).raise_for_status()


def double_click(page, name):
    """Both clicks reach the server, as they do over a slow line, and the page shows the answer to the second."""
    posts, first_page = [], page.evaluate("performance.timeOrigin")
    box = page.get_by_role("button", name=name, exact=True)
    box.scroll_into_view_if_needed()
    box = box.bounding_box()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    slow = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    # No answer comes until the line is fast again, however long the clicks take.
    devtools.send("Network.emulateNetworkConditions", slow | {"latency": 60_000})
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    for _ in range(2):
        with page.expect_request(lambda request: request.method == "POST"):
            page.mouse.click(box["x"] + 8, box["y"] + 8)
        time.sleep(0.15)
    devtools.send("Network.emulateNetworkConditions", slow | {"latency": 0})
    page.wait_for_function("first => performance.timeOrigin != first", arg=first_page)
    page.wait_for_load_state()
    assert len(posts) == 2


@pytest.mark.parametrize("scripts", [True, False])
def test_what_is_missing_is_said_until_it_is_recovered(dev, endpoint, tab, scripts):
    api, page = dev(), tab(java_script_enabled=scripts)
    policy(api, retryDelays=[60, 3600])
    subscribe(api, endpoint)
    endpoint.answer = lambda _: 500
    ids = [f"e-{n:02}" for n in range(50)]
    for day in range(5):
        publish(api, *ids[day * 10 : day * 10 + 10])
        advance(api, DAY)

    page.goto(link(api))
    expect(page.get_by_role("alert")).to_contain_text("because its attempts were still failing after 3 days")
    endpoint.answer = lambda _: 200
    press(page, "Re-enable")
    missing = page.get_by_label("What is missing")
    expect(missing).to_contain_text("50 missing, 0 waiting for a retry")
    press(page, "Send a ping")
    expect(page.get_by_role("heading", level=1)).to_contain_text("ping")
    back(page, "shop")
    expect(missing).to_contain_text("50 missing, 0 waiting for a retry")

    taken(api, endpoint)
    press(page, "Recover shop")
    assert taken(api, endpoint) == ids
    if not scripts:
        page.reload()
    expect(page.get_by_role("status")).to_contain_text("All delivered")
    expect(page.get_by_role("status")).to_contain_text("50 delivered")
    back(page, "shop Healthy")
    expect(missing).to_have_count(0)


def test_save_rotate_and_delete_are_done_once(dev, endpoint, page):
    api = dev()
    page.goto(link(api))
    follow(page, "Add a subscription")
    page.get_by_label("URL").fill(endpoint.url)
    double_click(page, "Save")
    secret = page.get_by_label("Secret").inner_text()
    page.reload()
    expect(page.get_by_label("Secret")).to_have_text(secret)
    back(page, "Add a subscription")
    page.get_by_label("URL").fill(endpoint.url)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("already sends to it")
    (made,) = api.get("/v1/webhooks").json()["data"]
    stored = f"/v1/webhooks/{made['id']}/secret"
    assert api.get(stored).json()["secret"] == secret

    follow(page, "Subscriptions")
    follow(page, made["url"])
    page.get_by_text("Rotate the signing secret").click()
    double_click(page, "Rotate")
    new = page.get_by_label("Secret").inner_text()
    page.reload()
    expect(page.get_by_label("Secret")).to_have_text(new)
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy", exact=True).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == new == api.get(stored).json()["secret"] != secret
    publish(api, "signed")
    (request,) = endpoint.received
    assert len(request.headers["Webhook-Signature"].split()) == 2
    for key in [secret, new]:
        Webhook(key).verify(request.body, request.headers)

    follow(page, "I have saved it")
    follow(page, "Delete this subscription…")
    double_click(page, "Delete")
    expect(page.get_by_role("status")).to_contain_text("was deleted")
    page.reload()
    expect(page.get_by_role("heading", name="No subscriptions yet")).to_be_visible()


def test_every_resend_is_done_once(dev, endpoint, page):
    api = dev()
    policy(api, retryDelays=[])
    subscribe(api, endpoint)
    endpoint.answer = lambda _: 500
    for id in "abcdef":
        publish(api, id)
    endpoint.answer = lambda _: 200
    taken(api, endpoint)

    def again(name):
        """From a page that was opened before, as a second tab or a stale history would have it."""
        stale = page.context.new_page()
        stale.goto(page.url)
        page.bring_to_front()
        double_click(page, name)
        page.reload()
        sent = taken(api, endpoint)
        press(stale, name)
        assert taken(api, endpoint) == []
        stale.close()
        return sent

    page.goto(link(api))
    follow(page, "Deliveries")
    follow(page, "invoice.paid")
    assert again("Resend") == ["f"]
    back(page, "invoice.paid Recovered")

    follow(page, "Events")
    page.get_by_label("Event id or tag").fill("e")
    press(page, "Find")
    assert again("Resend: shop") == ["e"]

    follow(page, "Deliveries")
    page.get_by_label("Select all").check()
    expect(page.locator("[name=did]:checked")).to_have_count(8)
    for id in "ab":
        page.get_by_label(f"Select {id}", exact=True).uncheck()
    press(page, "Resend or cancel selected…")
    assert again("Resend 2 events") == ["c", "d"]

    follow(page, "shop")
    follow(page, "Resend…")
    assert again("Resend 2 events") == ["a", "b"]

    follow(page, "Deliveries")
    follow(page, "invoice.paid")
    double_click(page, "Send again")
    page.reload()
    assert taken(api, endpoint) == ["b"]


def test_a_waiting_delivery_is_retried_once_and_its_page_keeps_the_focus(dev, endpoint, page):
    api = dev()
    policy(api, retryDelays=[3600, 100, 3600], jitter=0)
    subscribe(api, endpoint)
    endpoint.answer = lambda _: 500
    publish(api, "a")
    page.goto(link(api))
    follow(page, "Deliveries")
    follow(page, "invoice.paid")
    expect(page.get_by_role("button", name="Resend")).to_have_count(0)
    double_click(page, "Retry now")
    assert taken(api, endpoint) == ["a", "a"]

    cancel = page.get_by_role("button", name="Cancel this delivery")
    cancel.focus()
    loaded_at = page.evaluate("performance.timeOrigin")
    advance(api, 100)
    expect(page.get_by_text("Attempt 3")).to_be_visible()
    expect(cancel).to_be_focused()
    assert page.evaluate("performance.timeOrigin") == loaded_at
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("invoice.paid Canceled")
    assert len(api.get("/v1/deliveries").json()["data"]) == 1


def test_two_tabs_keep_both_edits_or_show_the_conflict(dev, endpoint, page):
    api = dev()
    subscribe(api, endpoint, description="two\nlines", events=["a.*"], headers={"X-A": "1"})
    page.goto(link(api))
    follow(page, f"{endpoint.url}/shop")
    follow(page, "Edit")
    tabs = [page.context.new_page() for _ in range(3)]
    for other in tabs:
        other.goto(page.url)

    def save(tab, **values):
        for label, value in values.items():
            tab.get_by_label(label.replace("_", " "), exact=True).fill(value)
        press(tab, "Save")
        stored = api.get("/v1/webhooks/shop").json()
        return stored["description"], stored["events"], stored["rateLimit"], stored["headerNames"]

    assert save(page, Rate_limit="5", Headers="X-B: 2") == ("two\nlines", ["a.*"], 5, ["X-A", "X-B"])
    assert save(tabs[0], Events="b") == ("two\nlines", ["b"], 5, ["X-A", "X-B"])
    assert save(tabs[1], Rate_limit="7", Description="mine") == ("two\nlines", ["b"], 5, ["X-A", "X-B"])
    expect(tabs[1].get_by_role("alert")).to_contain_text("Rate limit: somebody changed this to “5”")
    assert save(tabs[1]) == ("mine", ["b"], 7, ["X-A", "X-B"])
    assert save(tabs[2], Headers="X-C: 3") == ("mine", ["b"], 7, ["X-A", "X-B"])
    expect(tabs[2].get_by_label("Headers", exact=True)).to_be_focused()


def test_a_second_link_leaves_the_first_ones_tab_as_it_was(dev, endpoint, page):
    api = dev()
    api.put("/v1/accounts/other")
    page.goto(link(api))
    follow(page, "Add a subscription")
    page.get_by_label("URL").fill(endpoint.url)
    second = page.context.new_page()
    second.goto(link(api, "other", scope="read"))

    press(page, "Save")
    follow(page, "I have saved it")
    follow(page, "Subscriptions")
    expect(page.get_by_role("listitem")).to_contain_text(endpoint.url)
    second.reload()
    expect(second.get_by_role("heading", name="No subscriptions yet")).to_be_visible()


def test_times_are_in_the_readers_zone_unless_the_link_names_one(dev, tab):
    api = dev()
    for scripts, fields, zone in [
        (True, {}, "America/Los_Angeles"),
        (False, {}, "UTC"),
        (True, {"timeZone": "Asia/Calcutta"}, "Asia/Calcutta"),
    ]:
        page = tab(timezone_id="America/Los_Angeles", java_script_enabled=scripts)
        page.goto(link(api, **fields))
        expect(page.get_by_text(f"Times are in {zone}")).to_be_visible()
        follow(page, "Deliveries")
        expect(page.get_by_label(f"From ({zone})")).to_be_visible()


def test_the_search_for_a_rare_type_goes_on_by_itself(dev, endpoint, page):
    api = dev()
    subscribe(api, endpoint)
    api.post("/v1/admin/holds", json={})
    advance(api, 5)
    publish(api, "rare", type="refund.made")
    publish(api, *(f"e-{n}" for n in range(2100)))
    page.goto(link(api))
    follow(page, "Deliveries")
    page.get_by_label("Type").fill("refund.*")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_text([re.compile("refund.made")])


def test_the_operator_holds_counts_recalls_and_lifts(dev, endpoint, page):
    api = dev()
    subscribe(api, endpoint)
    page.goto(link(api, None))
    follow(page, "Holds")
    page.get_by_label("Account", exact=True).fill("acme")
    double_click(page, "Hold")
    assert len(api.get("/v1/admin/holds").json()["data"]) == 1
    advance(api, 5)
    publish(api, "wrong-1", "wrong-2", tags=["batch:7"])
    publish(api, "right")

    follow(page, "Jobs")
    follow(page, "Recall events…")
    page.get_by_label("Every account").check()
    page.get_by_label("Tag", exact=True).fill("batch:7")
    press(page, "Count them")
    expect(page.get_by_role("status")).to_have_text("2 events counted")
    api.get("/v1/events/wrong-1").raise_for_status()
    double_click(page, "Recall 2 events")
    expect(page.get_by_role("status")).to_have_text("2 events recalled")
    follow(page, "Jobs")
    expect(page.locator("main li")).to_have_count(2)

    follow(page, "See the holds")
    follow(page, "Lift…")
    expect(page.get_by_text("1 delivery to send")).to_be_visible()
    press(page, "Lift the hold")
    advance(api, 180)
    assert taken(api, endpoint) == ["right"]
