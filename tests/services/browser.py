"""Headless Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from services.server import require

# Without these, Chromium calls its maker's servers as it starts.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    """A browser. Playwright runs an event loop on this thread until the block ends."""
    path = require(lambda: shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def tab(browser, **options):
    """A page with storage of its own. An error in one of its scripts fails the test.

    `options` are those of Playwright's `new_context`, such as `viewport` and `color_scheme`.
    """
    errors = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", errors.append)
        yield page
    assert not errors
