"""The pages through a failing network and a failing gateway."""

import pytest
from playwright.async_api import expect

from harness.gateway import NodeProcess, settings_for
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from harness.tools import endpoint
from harness.waiting import eventually
from tests.web.pages.site import (
    Site,
    back_online,
    behind_a_proxy,
    button,
    connection,
    gated_refund,
    inbox,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_network_drop_loses_and_repeats_nothing(start, model, stack):
    site, hold = await start(), Hold()
    model.reply(Say("One two "), hold, Say("three."))
    proxy = await behind_a_proxy(site, stack)
    page, ada = await site.chat(), await site.node.join("ada")
    await write(page, "Count")
    await shows([page], "Count", "One two")

    proxy.stall_replies()
    await write(page, "Stored, but never acknowledged")
    await ada.record("user-message", nth=2)
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    await write(page, "Written offline")
    await expect(page.get_by_text("Sends when you are back online")).to_have_count(2)
    hold.release()
    await ada.record("run-ended", nth=2)
    proxy.restore()
    await back_online(page)

    turns = ["Stored, but never acknowledged", DEFAULT_ANSWER, "Written offline", DEFAULT_ANSWER]
    await shows([page], "Count", "One two three.", *turns)
    await ada.record("run-ended", nth=3)
    _, second, third = ada.records("user-message")
    assert third["causes"] == [second["id"]]


async def test_a_tab_that_wakes_notices_that_its_link_has_died(start, stack):
    # Heartbeats this rare leave only the waking to tell.
    site = await start(server={"heartbeat_s": 3600})
    proxy = await behind_a_proxy(site, stack)
    page, ada = await site.chat(), await site.node.join("ada")
    await ada.ok("append-message", content="Before")
    await shows([page], "Before")

    proxy.stall()
    await ada.ok("append-message", content="While it slept")
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await expect(connection(page)).to_have_text("Reconnecting…")
    proxy.drop()
    proxy.restore()

    await shows([page], "Before", "While it slept")


async def test_of_two_racing_consoles_one_wins_and_the_other_is_told_who(start, model, stack):
    refund, paid = gated_refund()
    site = await start(refund)
    model.reply(Call("refund", {"cents": 10}), Call("refund", {"cents": 20}))
    olga = await site.console("olga")
    proxy = await behind_a_proxy(site, stack)
    omar, ada = await site.console("omar"), await site.node.join("ada")
    await ada.ok("send-message", content="Both, please")
    await expect(button(inbox(omar), "Deny")).to_have_count(2)

    proxy.stall()
    await button(inbox(omar), "Deny").first.press("Enter")
    await button(inbox(olga), "Approve").first.press("Enter")
    await ada.record("resume")
    proxy.restore()
    await expect(omar.get_by_role("alert")).to_have_text("Too late: Approved by Olga.")

    proxy.cut()
    await expect(button(inbox(olga), "Deny")).to_have_count(1)
    await inbox(olga).get_by_label("Reason").fill("Once is enough")
    await button(inbox(olga), "Deny").press("Enter")
    await ada.record("run-ended")
    proxy.restore()
    await back_online(omar)

    decided = omar.get_by_label("Recently decided").locator(".outcome")
    await expect(decided).to_have_text(["Denied by OlgaOnce is enough", "Approved by Olga"])
    await expect(button(omar, "Approve")).to_have_count(0)
    assert paid == [10]


async def test_a_killed_gateway_comes_back_with_the_approval_and_the_answer(
    tmp_path, model, tabs, stack
):
    shop, hold = await stack.enter_async_context(endpoint()), Hold()
    refund = {"name": "refund", "description": "Pays money back.", "url": shop.url}
    tools = [refund | {"approval": {"roles": ["operator"]}}]
    tables = settings_for(tmp_path, model, tools=tools, runs={"lease_s": 5})
    node = await stack.enter_context(NodeProcess(tmp_path, tables)).start()
    site = Site(tabs, node)
    model.reply(Call("refund"))
    model.reply(Say("It began "), hold)
    model.respond(lambda prompt: Say("It is whole."))
    bob = await node.join("bob", conversation="other")
    await bob.ok("send-message", content="Refund me")
    await bob.record("run-released")
    pages = chat, console = await site.chat(), await site.console()
    await write(chat, "Tell me")
    await shows(pages, "Tell me", "It began")

    node.kill()
    await expect(connection(console)).to_have_text("Reconnecting…")
    await button(inbox(console), "Approve").press("Enter")
    await node.start()
    await back_online(*pages)

    await expect(transcript(chat)).to_contain_text("Interrupted")
    await expect(console.get_by_label("Recently decided")).to_contain_text("Approved by Olga")
    await eventually(lambda: shop.requests)
    await shows(pages, "Tell me", "It began", "It is whole.")
    assert len(shop.requests) == 1
