"""Real Chromium, and pages that fail their test if the console breaks one of its promises."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 60_000
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`violation of ${event.violatedDirective} in ${event.sourceFile}`))"""


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; scripts/get-chromium installs it"
    expect.set_options(timeout=_PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, url, **options):
    """Its `faults` are script errors, violations of the policy, and requests to other origins."""
    options = {"locale": "en-US", "timezone_id": "Asia/Kolkata", "base_url": url} | options
    with browser.new_context(**options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.add_init_script(_REPORT_VIOLATIONS)
        page = context.new_page()
        page.faults, page.requested = [], []

        def logged(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                page.faults.append(message.text)

        page.on("console", logged)
        page.on("pageerror", lambda error: page.faults.append(error.stack or error.message))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
        # The browser draws its own date picker's icon from a data: URL.
        outside = [to for to in page.requested if not to.startswith((f"{url}/", "data:"))]
        assert page.faults + outside == []


def visit(page, view, **params):
    page.goto(f"/#/{view}?{urlencode(params, doseq=True)}")


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def titles(within):
    """What each row of a list says."""
    return within.locator(".row > .title")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)
