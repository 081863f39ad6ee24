"""The dashboard in a frame of another site, with third-party cookies blocked."""

import html
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from browsing import advance, follow, go, link, press, taken
from playwright.sync_api import expect


class Product(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        frame = f'<iframe src="{html.escape(self.server.site.framed)}" width="1000" height="900"></iframe>'
        self.wfile.write((frame if self.path == "/" else "<h1>Settings</h1>").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """Starts the operator's product. Another address is another site to the browser, which another port is not."""
    with ExitStack() as stack:

        def start(address):
            server = stack.enter_context(ThreadingHTTPServer((address, 0), Product))
            stack.callback(server.shutdown)
            server.site = SimpleNamespace(origin=f"http://{address}:{server.server_port}", framed="")
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return server.site

        yield start


@pytest.mark.parametrize("scripts", [True, False])
def test_the_named_origin_frames_it_and_its_forms_work(dev, endpoint, tab, site, scripts):
    api, product = dev(), site("127.0.0.2")
    page = tab(java_script_enabled=scripts, timezone_id="Europe/Berlin")
    product.framed = link(api, embedOrigin=product.origin, returnUrl=f"{product.origin}/settings", theme="dark")
    page.goto(product.origin)
    zone = "Times are in Europe/Berlin" if scripts else "Times are in UTC"
    expect(page.frame_locator("iframe").get_by_text(zone)).to_be_visible()
    frame = page.frames[1]
    frame.wait_for_load_state()
    if scripts:
        cookie = "() => { document.cookie = 'a=b; SameSite=None; Secure'; return document.cookie }"
        assert frame.evaluate(cookie) == "", "third-party cookies are not blocked"
        assert frame.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"

    follow(frame, "Add a subscription")
    frame.get_by_label("URL").fill("ftp://example.com")
    press(frame, "Save")
    expect(frame.get_by_role("alert")).to_contain_text("must start with https://")
    frame.get_by_label("URL").fill(endpoint.url)
    press(frame, "Save")
    expect(frame.get_by_label("Secret")).to_contain_text("whsec_")
    follow(frame, "I have saved it")
    press(frame, "Send a ping")
    expect(frame.get_by_role("heading", level=1)).to_contain_text("ping")
    assert len(taken(api, endpoint)) == 1
    follow(frame, "Deliveries")
    frame.get_by_label("Status").select_option("delivered")
    press(frame, "Filter")
    expect(frame.locator("tbody tr")).to_have_count(1)
    assert page.context.cookies() == []

    api.delete("/v1/accounts/acme/portal").raise_for_status()
    follow(frame, "Events")
    expect(frame.get_by_role("heading", level=1)).to_have_text("Signed out")
    go(page, frame.get_by_role("link", name="← Back to Surehook"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Settings")


def address_of_frame(page):
    """A frame of another site has a process of its own, which may report only after the page has loaded."""
    for _ in range(400):
        if (address := page.frames[-1].url) not in ("", "about:blank", page.url):
            return address
        page.wait_for_timeout(50)
    raise TimeoutError("the frame never loaded")


def test_no_other_origin_frames_it(dev, page, site):
    api, product, same_host, other_host = dev(), site("127.0.0.2"), site("127.0.0.2"), site("127.0.0.3")
    embedded, operators = link(api, embedOrigin=product.origin), link(api, None, embedOrigin=product.origin)
    # Its cookies are those of the dashboard's own site, so only the policy keeps this one out.
    beside = site("127.0.0.1")
    for parent, url, is_framed in [
        (product, embedded, True),
        (product, operators, True),
        (same_host, embedded, False),
        (other_host, embedded, False),
        (other_host, operators, False),
        (product, link(api), False),
        (beside, link(api), False),
    ]:
        parent.framed = url
        page.goto(parent.origin)
        assert address_of_frame(page).startswith(str(api.base_url) if is_framed else "chrome-error:"), parent.origin


def test_a_page_that_stays_open_says_that_its_link_is_about_to_end(dev, page):
    api = dev()
    page.clock.install()
    page.goto(link(api, lifetimeSeconds=900))
    warning = page.get_by_text("This link ends at")
    expect(warning).to_be_hidden()
    page.clock.fast_forward(601_000)
    expect(warning).to_be_visible()
    advance(api, 900)
    assert page.reload().status == 401
