"""A gateway's pages, found and worked as a person does: by role and by name."""

from playwright.async_api import expect

from talkway.agent.tools import tool
from tests.support.gateway import token
from tests.support.proxy import Proxy

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}


class Site:
    def __init__(self, tabs, node):
        self.tabs = tabs
        self.node = node
        self.url = node.url
        """Where pages are opened, which may be a proxy."""

    async def chat(self, sub="ada", role="user", *, device=DESKTOP, **claims):
        return await self._open("chat", sub, role, "c", device, claims)

    async def console(self, sub="olga", *, conversation="c", device=DESKTOP, **claims):
        return await self._open("console", sub, "operator", conversation, device, claims)

    async def _open(self, page, sub, role, conversation, device, claims):
        link = f"{self.url}/{page}#token={token(sub, role, **{'name': sub.title()} | claims)}"
        # Drawing the pulsing dots would take more CPU than all else.
        page = await self.tabs.open(
            f"{link}&conversation={conversation}", reduced_motion="reduce", **device
        )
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


def gated_refund(**approval):
    """A tool that needs an operator's approval, and the list of what it has paid out."""
    paid = []

    @tool(approval={"roles": ["operator"], "expires_in_s": 3600} | approval)
    async def refund(cents: int, memo: str = "") -> dict[str, object]:
        """Pays money back."""
        paid.append(cents)
        return {"paid": cents, "memo": memo}

    return refund, paid


def connection(page):
    return page.get_by_role("status", name="Connection")


def transcript(page):
    return page.get_by_role("log", name="Transcript")


def said(page):
    """What each message says, in the page's order."""
    return transcript(page).locator(".message > .body")


def box(page):
    return page.get_by_role("textbox", name="Message")


def inbox(page):
    return page.get_by_role("complementary", name="Inbox")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def write(page, text):
    await box(page).fill(text)
    await box(page).press("Enter")


async def shows(pages, *texts):
    """Each page comes to have exactly these messages."""
    for page in pages:
        await expect(said(page)).to_have_text(list(texts))
