"""Fixtures: `surehook dev` on loopback, an endpoint, and Chromium."""

import os
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from browsing import FLAGS
from endpoint import Endpoint
from playwright.sync_api import expect, sync_playwright

ADMIN_KEY = "test-admin-key"


@pytest.fixture
def dev(tmp_path):
    """Starts or restarts it with the given flags, and returns a client that acts for the account `acme`."""
    with ExitStack() as stack:

        def start(*flags):
            stack.close()
            command = [os.environ["SUREHOOK_BINARY"], "dev", "--listen", "127.0.0.1:0", "--admin-key", ADMIN_KEY]
            command += ["--data", tmp_path / "data", *flags]
            quiet = os.environ | {"SUREHOOK_LOG": "error"}
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=quiet))
            stack.callback(process.kill)
            headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Surehook-Account": "acme"}
            url = process.stdout.readline().split()[-1]
            api = stack.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60))
            api.put("/v1/accounts/acme").raise_for_status()
            return api

        yield start


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        expect.set_options(timeout=20_000)
        # Playwright would turn off the cache that Back restores pages from, which every user has.
        yield playwright.chromium.launch(
            executable_path=os.environ["BROWSER_PATH"], args=FLAGS, ignore_default_args=["--disable-back-forward-cache"]
        )


@pytest.fixture
def tab(chromium):
    """Opens a tab in a new browser profile. No page may break its own policy, or throw."""
    complaints = []
    with ExitStack() as stack:

        def note(message):
            if "Content Security Policy" in message.text and "frame-ancestors" not in message.text:
                complaints.append(message.text)

        def open_tab(**options):
            context = chromium.new_context(**{"timezone_id": "UTC"} | options)
            stack.callback(context.close)
            context.on("console", note)
            context.on("weberror", lambda error: complaints.append(error.error))
            return context.new_page()

        yield open_tab
    assert complaints == []


@pytest.fixture
def page(tab):
    return tab()
