"""The system's Chromium, driven by Playwright."""

import contextlib

from playwright.async_api import async_playwright, expect

from tests.support.programs import program
from tests.support.waiting import PATIENCE_S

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


@contextlib.asynccontextmanager
async def chromium():
    path = program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=path, args=[f"--disable-features={','.join(_UNWANTED)}"]
        )
        try:
            yield Tabs(browser)
        finally:
            await browser.close()


class Tabs:
    """Opens pages, each with storage of its own, and notes what no page may ever do."""

    def __init__(self, browser):
        self.browser = browser
        self.faults = []
        """Uncaught errors, breaches of the page's security policy, and dialogs."""
        self.requested = []

    async def open(self, url, **options):
        context = await self.browser.new_context(**options)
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
