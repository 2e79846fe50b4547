"""A gateway's pages, found and worked as a person does: by role and by name."""

import asyncio
import mimetypes

from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.routing import Route

from harness.gateway import token
from harness.proxy import Proxy
from talkway.agent.tools import ToolContext, tool

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}


class Site:
    def __init__(self, tabs, node):
        self.tabs = tabs
        self.node = node
        self.url = node.url
        """Where pages are opened, which may be a proxy."""

    async def chat(self, sub="ada", role="user", **options):
        return await self._open("chat", sub, role, **options)

    async def console(self, sub="olga", **options):
        return await self._open("console", sub, "operator", **options)

    async def _open(
        self, page, sub, role, *, conversation="c", device=DESKTOP, beside=None, **claims
    ):
        link = f"{self.url}/{page}#token={token(sub, role, **{'name': sub.title()} | claims)}"
        link += f"&conversation={conversation}" if conversation else ""
        # Drawing the pulsing dots would take more CPU than all else.
        page = await self.tabs.open(link, beside=beside, reduced_motion="reduce", **device)
        await expect(connection(page)).to_have_text("Connected")
        return page

    async def own_agent(self, asker, conversation="c", **fields):
        """An agent's peer and its claim, on a conversation in which `asker` has just written."""
        app = await self.node.connect("shop", "app")
        await app.ok(
            "create-conversation", conversation=conversation, owner="ada", agent="own", **fields
        )
        ack = await asker.ok("send-message", conversation=conversation, content="Hello")
        agent = await self.node.join("bot", "agent", conversation)
        return agent, (await agent.ok("claim-run", run=ack["run"]))["claim"]


async def behind_a_proxy(site, stack):
    """Pages that are opened from now on reach the gateway through it."""
    proxy = await stack.enter_async_context(Proxy(int(site.node.url.rpartition(":")[2])))
    site.url = f"http://127.0.0.1:{proxy.port}"
    return proxy


async def back_online(*pages):
    """As the system tells a page, so that it doesn't sit its backoff out."""
    for page in pages:
        await page.evaluate("dispatchEvent(new Event('online'))")
        await expect(connection(page)).to_have_text("Connected")


def own_site(gateway_url, element, tokens=lambda _: PlainTextResponse(token("ada", name="Ada"))):
    """A page with the two lines that a site needs, and its route for tokens."""
    html = f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
        <meta name="viewport" content="width=device-width">
        <script type="module" src="{gateway_url}/web/talkway-chat.js"></script>
        <main><h1>Shop</h1>{element}</main>"""
    return Starlette(routes=[Route("/", lambda _: HTMLResponse(html)), Route("/my/token", tokens)])


def gated_refund(**approval):
    """A tool that needs an operator's approval, and the list of what it has paid out."""
    paid = []

    @tool(approval={"roles": ["operator"], "expires_in_s": 3600} | approval)
    async def refund(cents: int, memo: str = "") -> dict[str, object]:
        """Pays money back."""
        paid.append(cents)
        return {"paid": cents, "memo": memo}

    return refund, paid


def held_deploy(**options):
    """A tool, the clusters that it has started on, and an event that ends a call with `hold`."""
    started, finish = [], asyncio.Event()

    @tool(**options)
    async def deploy(context: ToolContext, cluster: str = "production", hold: bool = False) -> str:
        """Deploys one service."""
        started.append(cluster)
        if hold:
            context.progress("3 of 10 hosts")
            await finish.wait()
        return "deployed"

    return deploy, started, finish


def connection(page):
    return page.get_by_role("status", name="Connection")


def transcript(page):
    return page.get_by_role("log", name="Transcript")


def said(page):
    """What each message says, in the page's order."""
    return transcript(page).locator(".message > .body")


def message(page, text):
    return transcript(page).get_by_role("article").filter(has_text=text)


def box(page):
    return page.get_by_role("textbox", name="Message")


def inbox(page):
    return page.get_by_role("complementary", name="Inbox")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def write(page, text):
    await box(page).fill(text)
    await box(page).press("Enter")


async def attach(page, name, content=b"order A-17"):
    file = {"name": name, "mimeType": mimetypes.guess_type(name)[0], "buffer": content}
    await page.locator("input[type=file]").set_input_files(file)


async def shows(pages, *texts):
    """Each page comes to have exactly these messages."""
    for page in pages:
        await expect(said(page)).to_have_text(list(texts))
