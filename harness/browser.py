"""The system's Chromium and Firefox, driven by Playwright."""

import asyncio
import contextlib
import shutil
import sys

from playwright.async_api import async_playwright, expect

from harness import node
from harness.programs import program
from harness.waiting import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)

_UNWANTED = (
    # Each window's address bar would load pages of its own, which cost more than ours.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    # This list replaces Playwright's, so it repeats those that call out or disturb a test.
    "AimEnabled",
    "DestroyProfileOnBrowserClose",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
)
_FIREFOX_PREFERENCES = {
    # Playwright's own preferences leave some of its services calling out. Pages are opened by IP.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "ui.prefersReducedMotion": 1,
}


def chromium():
    arguments = [f"--disable-features={','.join(_UNWANTED)}"]
    return _launched("chromium", executable_path=program("chromium"), args=arguments)


def light_chromium():
    """Chromium's engine without its windows and in few processes, which costs much less CPU."""
    path = shutil.which("chromium-headless-shell")
    if not path:  # Homebrew has none.
        return chromium()
    arguments = [
        *("--disable-gpu", "--disable-software-rasterizer", "--in-process-gpu"),
        "--enable-features=NetworkServiceInProcess2",
    ]
    return _launched("chromium", executable_path=path, args=arguments)


def firefox():
    """This channel speaks WebDriver BiDi, and so needs no build of Playwright's own."""
    path = program("firefox-esr" if sys.platform == "linux" else "firefox")
    options = {"channel": "moz-firefox", "firefox_user_prefs": _FIREFOX_PREFERENCES}
    return _launched("firefox", executable_path=path, **options)


@contextlib.asynccontextmanager
async def _launched(name, **options):
    async with async_playwright() as playwright:
        browser = await playwright[name].launch(**options)
        try:
            yield Tabs(browser)
        finally:
            await browser.close()


async def accessibility_faults(page):
    """What axe-core finds: each rule that is broken, and where."""
    await asyncio.to_thread(node.install)
    await page.evaluate((node.JS_CLIENT / "node_modules/axe-core/axe.min.js").read_text())
    # Preloading copies the styles inline, which the pages' policy forbids.
    found = await page.evaluate("axe.run({preload: false}).then((results) => results.violations)")
    return {rule["id"]: [each["html"] for each in rule["nodes"]] for rule in found}


class Tabs:
    """Opens pages, each with storage of its own, and notes what no page may ever do."""

    def __init__(self, browser):
        self.browser = browser
        self.faults = []
        """Uncaught errors, breaches of the page's security policy, and dialogs."""
        self.requested = []

    async def open(self, url, *, beside=None, **options):
        """`beside` is a page, open or closed, whose browser gets one more tab."""
        context = beside.context if beside else await self.browser.new_context(**options)
        context.set_default_timeout(PATIENCE_S * 1000)
        page = await context.new_page()
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("dialog", lambda dialog: self.faults.append(f"dialog: {dialog.message}"))
        page.on("console", self._note_violation)
        page.on("request", lambda request: self.requested.append(request.url))
        page.on("websocket", lambda socket: self.requested.append(socket.url))
        await page.goto(url)
        return page

    async def close(self):
        for context in self.browser.contexts:
            await context.close()

    def _note_violation(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)
