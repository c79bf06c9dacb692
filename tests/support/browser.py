"""Headless Chromium, for the tests of the pages."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 20_000


@contextmanager
def chromium():
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def watched_page(browser, origin, **options):
    """Fails if the page throws, breaks its security policy or asks any other server."""
    faults = []

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith(f"{origin}/"):
            faults.append(request.url)

    with browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        page.on("request", on_request)
        yield page
    assert faults == []
