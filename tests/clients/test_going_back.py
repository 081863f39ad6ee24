"""Forms after Back, a reload or a change in another tab, with Chromium's back/forward cache on."""

import pytest
from browsing import back, follow, link, press, publish, subscribe, taken
from playwright.sync_api import expect


@pytest.fixture(params=[True, False], ids=["scripts", "no-scripts"])
def shop(request, dev, endpoint, tab):
    """The API, and a tab that shows the subscription `shop`."""
    api, page = dev(), tab(java_script_enabled=request.param)
    subscribe(api, endpoint, format={"preset": "bare", "signature": "stripe"})
    page.goto(link(api, timeZone="UTC"))
    follow(page, f"{endpoint.url}/shop")
    return api, page


def test_the_browser_does_keep_pages_for_back(dev, tab):
    """Otherwise the tests below would pass whatever the pages did."""
    page, api = tab(), dev()
    page.goto(link(api, timeZone="UTC"))
    page.evaluate("addEventListener('pagehide', event => sessionStorage.setItem('kept', event.persisted))")
    follow(page, "Deliveries")
    assert page.evaluate("sessionStorage.getItem('kept')") == "true"


def test_an_old_url_that_is_put_back_is_saved(shop, endpoint):
    api, page = shop
    before = api.get("/v1/webhooks/shop").json()
    follow(page, "Edit")
    page.get_by_label("URL").fill(f"{endpoint.url}/wrong")
    press(page, "Save")
    back(page, "Edit shop")
    page.get_by_label("URL").fill(f"{endpoint.url}/shop")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Your changes are saved.")
    after = api.get("/v1/webhooks/shop").json()
    assert after == before | {"updatedAt": after["updatedAt"]}

    follow(page, "Edit")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Nothing was saved")
    assert api.get("/v1/webhooks/shop").json() == after


def test_a_ping_after_back_is_another_ping(shop, endpoint):
    api, page = shop
    press(page, "Send a ping")
    back(page, "shop")
    press(page, "Send a ping")
    page.reload()
    assert len(set(taken(api, endpoint))) == 2


def test_a_pause_after_back_twice_pauses_again(shop):
    api, page = shop
    follow(page, "Pause")
    press(page, "Pause")
    press(page, "Re-enable")
    paused_at = page.url
    back(page, "shop")
    expect(page).not_to_have_url(paused_at)
    back(page, "Pause shop?")
    press(page, "Pause")
    expect(page.get_by_role("heading", level=1)).to_have_text("shop Paused")
    assert api.get("/v1/webhooks/shop").json()["active"] is False


def test_a_reload_does_not_offer_a_secret_that_another_tab_has_replaced(shop):
    _, page = shop
    other = page.context.new_page()
    other.goto(page.url)
    for one in [page, other]:
        one.bring_to_front()
        one.get_by_text("Rotate the signing secret").click()
        press(one, "Rotate")
        expect(one.get_by_label("Secret")).to_contain_text("whsec_")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("has been replaced since")
    expect(page.get_by_text("2 old secrets still sign")).to_be_visible()
    expect(page.get_by_text("signs until")).to_have_count(2)
    expect(page.get_by_text("whsec_")).to_have_count(0)


def test_a_question_in_another_tab_does_not_delete_a_namesake(shop, endpoint):
    api, page = shop
    api.patch("/v1/webhooks/shop", json={"active": False})
    publish(api, "a", "b")
    follow(page, "Delete this subscription…")
    expect(page.get_by_role("alert")).to_contain_text("2 events are missing")
    expect(page.get_by_text(f"{endpoint.url}/shop")).to_be_visible()
    other = page.context.new_page()
    other.goto(page.url)
    press(other, "Delete")
    subscribe(api, endpoint)

    page.bring_to_front()
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_contain_text("an earlier shop")
    api.get("/v1/webhooks/shop").raise_for_status()
