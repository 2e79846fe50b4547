"""Approving a call with other arguments than the model wrote."""

import json

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.gateway import token
from tests.web.pages.site import (
    PHONE,
    back_online,
    behind_a_proxy,
    button,
    connection,
    inbox,
    transcript,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

BIG = 9007199254740993
WHOLE = {"type": "integer"}
LINE = {
    "type": "object",
    "properties": {"sku": WHOLE, "count": WHOLE, "bin": {"type": ["string", "null"]}},
}
PARAMETERS = {
    "type": "object",
    "properties": {
        "order": {"type": "integer"},
        "euros": {"type": "number", "maximum": 500},
        "memo": {"type": "string"},
        "lines": {"type": "array", "items": LINE},
        "extra": {},
        "line": LINE,
    },
    "required": ["order", "euros"],
}
ASKED = f'{{"order":{BIG},"euros":120.10,"memo":" Late "}}'


@pytest.fixture
def waiting(start):
    """Gives a site on which a refund waits, an operator's peer, and the wait's id."""

    async def waiting(arguments=ASKED, editable=("euros", "memo"), **approval):
        approval = {"roles": ["operator"], "editable": list(editable)} | approval
        refund = {"name": "refund", "parameters": PARAMETERS, "approval": approval, "visible": True}
        site = await start(tools=[refund])
        agent, claim = await site.own_agent(await site.node.connect("ada", name="Ada"))
        calls = [{"name": "refund", "argumentsJson": arguments}]
        await agent.ok("finish-message", claim=claim, content="One moment.", calls=calls)
        omar = await site.node.join("omar", "operator", name="Omar")
        return site, omar, (await omar.record("wait"))["id"]

    return waiting


def card(page):
    return transcript(page).get_by_role("group", name="Tool refund")


def correct(peer, wait, euros):
    arguments = ASKED.replace("120.10", euros)
    return peer.ok("resume", wait=wait, decision="approve", argumentsJson=arguments)


async def test_only_what_was_changed_differs_and_every_digit_is_kept(waiting):
    site, omar, _ = await waiting()
    chat, console = await site.chat(), await site.console()
    await expect(inbox(console).get_by_label("Euros")).to_have_value("120.10")
    await expect(chat.get_by_label("Euros")).to_have_count(0)
    assert await accessibility_faults(console) == {}

    await inbox(console).get_by_label("Euros").fill("501")
    await button(inbox(console), "Approve with changes").click()
    await expect(inbox(console)).to_contain_text("Enter 500 or less.")
    await inbox(console).get_by_label("Euros").fill("")
    await button(inbox(console), "Approve with changes").click()
    await expect(inbox(console)).to_contain_text("Fill this in.")
    await inbox(console).get_by_label("Euros").fill("040.100000000000000001")
    await button(inbox(console), "Approve with changes").dblclick()

    await omar.record("resume")
    [correction] = omar.records("correction")
    assert correction["argumentsJson"] == ASKED.replace("120.10", "40.100000000000000001")
    for page, name in ((console, "euros"), (chat, "Euros")):
        await expect(card(page).locator(".correction")).to_have_text(
            f"Corrected by Olga{name}120.1040.100000000000000001"
        )
        await expect(card(page).locator(".json")).not_to_contain_text("120.10")
    await console.get_by_role("tab", name="Causes").click()
    await expect(console.get_by_role("listitem").filter(has_text="Correction")).to_contain_text(
        "By Olga"
    )

    await omar.ok("cancel", run=(await omar.record("run-started"))["id"])
    await omar.ok("redact", record=correction["call"])
    await expect(card(chat).locator(".correction")).to_have_text("Corrected by Olga")
    await expect(card(chat)).not_to_contain_text("40.1")


async def test_a_change_deep_in_a_value_leaves_the_rest_of_it(waiting):
    asked = {
        "order": 1,
        "euros": 2,
        "lines": [{"sku": BIG, "count": 3, "bin": None, "tag": "x"}],
        "extra": [BIG],
    }
    site, omar, _ = await waiting(json.dumps(asked), editable=["lines", "extra", "memo"])
    page = await site.console()
    await expect(card(page).get_by_label("Extra")).to_have_value(f"[{BIG}]")

    await card(page).get_by_label("Count").fill("1")
    await card(page).get_by_label("Memo").fill("<img src=x>")
    await page.reload()
    await button(card(page), "Approve with changes").click()

    asked["lines"][0]["count"] = 1
    correction = await omar.record("correction")
    assert json.loads(correction["argumentsJson"]) == asked | {"memo": "<img src=x>"}
    await expect(card(page).locator("ins").last).to_have_text('"<img src=x>"')


async def test_an_approval_without_changes_corrects_nothing(waiting):
    site, omar, _ = await waiting()
    page = await site.console()
    await card(page).get_by_label("Euros").fill("1")
    await button(inbox(page), "Undo my changes").click()
    await expect(card(page).get_by_label("Euros")).to_have_value("120.10")

    await button(card(page), "Approve").click()

    await omar.record("resume")
    assert omar.records("correction") == []


async def test_a_colleagues_correction_is_seen_first_and_typing_goes_on(waiting):
    site, omar, wait = await waiting(quorum=2)
    page = await site.console()
    memo = card(page).get_by_label("Memo")
    await memo.fill("Agreed by")

    await correct(omar, wait, "80")

    await expect(card(page).get_by_label("Euros")).to_have_value("80")
    await page.keyboard.type(" phone")
    await expect(memo).to_have_value("Agreed by phone")
    await page.reload()
    tab = await site.console(beside=page)
    for view in (card(page), inbox(page), inbox(tab)):
        await expect(view.get_by_label("Memo")).to_have_value("Agreed by phone")
        await expect(view.get_by_role("alert")).to_contain_text("Omar has changed the values")
        await expect(button(view, "Approve with changes")).to_be_disabled()
    await button(inbox(tab), "Approve with changes").dispatch_event("click")
    await button(inbox(tab), "I have checked").click()
    await button(card(page), "Approve with changes").click()

    correction = await omar.record("correction", nth=2)
    assert json.loads(correction["argumentsJson"]) == {
        "order": BIG,
        "euros": 80,
        "memo": "Agreed by phone",
    }
    for view in (card(page), inbox(tab)):
        await expect(view).to_contain_text("1 of 2 approvals")
        await expect(view).not_to_contain_text("Approved by Omar")
        await expect(button(view, "Approve")).to_be_disabled()


@pytest.mark.parametrize("name", ["line", "lines"])
async def test_typing_in_one_part_of_a_value_keeps_a_colleagues_change_to_another(waiting, name):
    def arguments(**changes):
        line = {"sku": 1, "count": 3, "tag": "x"} | changes
        return {"order": 1, "euros": 2, name: line if name == "line" else [line]}

    site, omar, wait = await waiting(json.dumps(arguments()), editable=[name], quorum=2)
    page = await site.console()
    await card(page).get_by_label("Count").fill("1")

    theirs = json.dumps(arguments(sku=BIG, count=7, tag="y"))
    await omar.ok("resume", wait=wait, decision="approve", argumentsJson=theirs)

    await expect(card(page).get_by_label("Sku")).to_have_value(str(BIG))
    await page.keyboard.type("2")
    await page.reload()
    await button(card(page), "I have checked").click()
    await button(card(page), "Approve with changes").click()
    correction = await omar.record("correction", nth=2)
    assert json.loads(correction["argumentsJson"]) == arguments(sku=BIG, count=12, tag="y")


async def test_what_is_typed_into_a_list_never_moves_to_another_item(waiting):
    def arguments(*counts):
        lines = [{"sku": sku, "count": count, "tag": "x"} for sku, count in counts]
        return {"order": 1, "euros": 2, "lines": lines}

    site, omar, wait = await waiting(
        json.dumps(arguments((1, 1), (2, 1))), editable=["lines"], quorum=2
    )
    page = await site.console()
    await card(page).get_by_label("Count").first.fill("5")

    theirs = json.dumps(arguments((2, 1), (3, 1)))
    await omar.ok("resume", wait=wait, decision="approve", argumentsJson=theirs)

    await button(card(page), "I have checked").click()
    await button(card(page), "Approve with changes").click()
    correction = await omar.record("correction", nth=2)
    assert json.loads(correction["argumentsJson"]) == arguments((1, 5), (2, 1))


async def test_a_new_title_disturbs_neither_a_warning_nor_typing_in_the_inbox(waiting):
    site, omar, wait = await waiting(editable=["order", "euros"], quorum=2)
    page = await site.console(conversation=None)
    await inbox(page).get_by_label("Euros").focus()
    await correct(omar, wait, "80")
    await expect(button(page, "I have checked")).to_be_visible()

    await omar.ok("update-conversation", title="Late")

    await expect(page.get_by_role("article", name="Approval in Late")).to_contain_text("Late")
    await expect(inbox(page).get_by_role("link")).to_have_text("Late")
    assert await button(page, "I have checked").count() == 1
    await expect(inbox(page).get_by_label("Euros")).to_be_focused()


async def test_a_visitor_who_signs_in_may_not_approve_their_own_request(waiting):
    site, _, _ = await waiting(roles=["user", "operator"], allow_self=False)
    await (await site.node.connect("shop", "app")).ok("update-conversation", owner="bob")

    page = await site.chat("bob")

    await expect(button(page, "Deny")).to_be_visible()
    assert await button(page, "Approve").or_(page.get_by_label("Euros")).count() == 0


async def test_a_lapsed_vote_is_asked_for_again(waiting):
    site, omar, wait = await waiting(quorum=2)
    page = await site.console()
    await button(card(page), "Approve").click()
    await omar.record("vote")

    await correct(omar, wait, "80")
    await button(card(page), "I have checked").click()
    await button(card(page), "Approve").click()

    await omar.record("resume")
    assert len(omar.records("correction")) == 1


async def test_an_approval_from_an_outage_is_not_for_what_was_corrected_meanwhile(waiting, stack):
    site, omar, wait = await waiting(quorum=2)
    proxy = await behind_a_proxy(site, stack)
    page = await site.console()
    await expect(button(card(page), "Approve")).to_be_visible()
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    await button(card(page), "Approve").click()
    await correct(omar, wait, "499")

    proxy.restore()
    await back_online(page)

    await expect(page.locator(".toasts")).to_contain_text("Someone has just changed the values")
    await expect(button(card(page), "I have checked")).to_be_visible()
    assert (len(omar.records("vote")), omar.records("resume")) == (1, [])


async def test_a_customer_who_may_approve_corrects_on_a_phone(waiting):
    site, omar, _ = await waiting(roles=["user"])
    page = await site.chat(device=PHONE)

    await page.get_by_label("Euros").fill("60")
    assert await accessibility_faults(page) == {}
    await button(page, "Approve with changes").tap()

    assert (await omar.record("correction"))["argumentsJson"] == ASKED.replace("120.10", "60")


async def test_one_correction_among_many_outlasts_an_expired_token(waiting):
    site, omar, _ = await waiting()
    ada = await site.node.connect("ada")
    for number in range(40):
        agent, claim = await site.own_agent(ada, f"c{number}")
        calls = [{"name": "refund", "argumentsJson": ASKED}]
        await agent.ok("finish-message", claim=claim, content="One moment.", calls=calls)
    page = await site.console(conversation=None)
    await expect(page.get_by_label("Euros")).to_have_count(41)
    await page.get_by_label("Euros").first.fill("60")

    link = f"{site.url}/console#token="
    await page.goto(link + token("olga", "operator", lifetime_s=-3600))
    await expect(page.get_by_text("This link no longer works")).to_be_visible()
    await page.goto(link + token("olga", "operator"))
    await button(page, "Approve with changes").press("Enter")

    assert (await omar.record("correction"))["argumentsJson"] == ASKED.replace("120.10", "60")
    await expect(button(page, "Approve")).to_have_count(40)
