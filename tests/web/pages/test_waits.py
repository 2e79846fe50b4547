"""Approvals and calls, as customers, deciders and outsiders see them."""

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, Call
from tests.web.pages.site import (
    behind_a_proxy,
    button,
    connection,
    gated_refund,
    inbox,
    said,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def card(page):
    return transcript(page).get_by_role("group", name="Tool refund")


async def test_an_approval_that_nobody_decided_is_not_denied(start, model):
    refund, paid = gated_refund(roles=["user"], expires_in_s=0.2)
    site = await start(refund)
    model.reply(Call("refund", {"cents": 10}))
    chat, console = await site.chat(), await site.console()
    await write(chat, "Refund, please")

    await expect(card(chat)).to_have_text("RefundExpiredCents10Expired: nobody responded in time")
    await expect(card(console).locator(".pill")).to_have_text("Expired")
    await expect(said(chat).last).to_have_text(DEFAULT_ANSWER)
    await console.get_by_role("tab", name="Context").click()
    await expect(console.locator(".account")).to_contain_text("Not run")
    await expect(console.locator(".account")).not_to_contain_text("Denied")
    assert paid == []


async def test_a_customer_reads_no_ids_and_no_json(start, model):
    refund, _ = gated_refund(roles=["user", "operator"])
    site = await start(refund)
    arguments = '{"cents":9007199254740993,"memo":"a\\u202eb"}'
    for _ in range(3):
        model.reply(Call("refund", arguments))
    ada = await site.node.join("auth0|64f1")
    staff = await site.node.join("okta|00u7", "operator")
    chat = await site.chat("auth0|64f1", name=None)
    run = (await ada.ok("send-message", content="Refund, please"))["run"]
    details = r"Cents9007199254740993Memoa\u202eb"

    await button(chat, "Approve").click()
    await expect(card(chat).first).to_have_text(
        rf"RefundDone{details}Approved by youResultPaid9007199254740993Memoa\u202eb"
    )
    wait = await ada.record("wait", nth=2)
    await staff.ok("resume", wait=wait["id"], decision="deny", reason="Once is enough")
    await ada.record("wait", nth=3)
    await ada.ok("cancel", run=run)
    await chat.get_by_role("button", name="3 steps").click()
    await expect(card(chat).nth(1)).to_have_text(
        f"RefundDenied{details}Denied by SupportOnce is enough"
    )
    await expect(card(chat).nth(2)).to_have_text(f"RefundCancelled{details}Cancelled")


async def test_only_a_member_of_the_group_is_offered_the_decision(start, model):
    refund, paid = gated_refund(roles=["user", "operator"], groups=["finance", "legal"])
    site = await start(refund)
    model.reply(Call("refund", {"cents": 10}))
    customer, outsider = await site.chat(), await site.console("omar", groups=["support"])
    await write(customer, "Refund, please")

    for view in (inbox(outsider), card(outsider)):
        await expect(view).to_contain_text("Only the group finance or legal can decide")
        await expect(button(view, "Approve").or_(button(view, "Deny"))).to_have_count(0)
    await expect(card(customer)).to_have_text("RefundWaitingCents10Waiting for approval")
    await expect(button(await site.chat(groups=["legal"]), "Approve")).to_be_visible()
    member = await site.console(groups=["support", "legal"])
    await expect(inbox(member)).to_contain_text("For the group finance or legal")
    await button(inbox(member), "Approve").press("Enter")
    await expect(card(customer)).to_contain_text("Done")
    assert paid == [10]


async def test_whoever_may_not_approve_their_own_request_can_still_deny_it(start, model):
    refund, _ = gated_refund(roles=["user", "operator"], allow_self=False)
    site = await start(refund)
    model.reply(Call("refund", {"cents": 10}))
    chat, console = await site.chat(), await site.console()
    await write(chat, "Refund, please")

    await expect(card(chat)).to_contain_text("someone else must approve it")
    await expect(card(chat).get_by_role("button")).to_have_text(["Deny"])
    await expect(card(console).get_by_role("button")).to_have_text(["Deny", "Approve"])
    await button(chat, "Deny").click()
    await expect(card(console)).to_contain_text("Denied by Ada")


async def test_a_double_click_decides_once(start, model):
    refund, paid = gated_refund(roles=["user"])
    site = await start(refund)
    model.reply(*(Call("refund", {"cents": cents}) for cents in (10, 20, 30)))
    ada, chat = await site.node.join("ada"), await site.chat()
    await write(chat, "All three, please")
    approve = button(chat, "Approve")
    await expect(approve).to_have_count(3)

    await approve.first.dblclick()
    await expect(approve).to_have_count(2)
    # A slow double click: its second half lands on the wait that has moved under the pointer.
    await approve.first.dispatch_event("click", {"detail": 2})
    await button(chat, "Deny").first.press("Enter")
    await expect(approve).to_have_count(1)
    await approve.evaluate("it => { it.click(); it.click(); }")

    await ada.record("run-ended")
    assert [each["decision"] for each in ada.records("resume")] == ["approve", "deny", "approve"]
    assert sorted(paid) == [10, 30]
    await expect(chat.get_by_role("alert")).to_have_text("")


async def test_a_typed_reason_survives_until_the_wait_ends(start, model, stack):
    refund, _ = gated_refund()
    site = await start(refund)
    model.reply(Call("refund", {"cents": 10}))
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ok("append-message", conversation="other", content="Elsewhere")
    await ada.ok("send-message", content="Refund, please")
    proxy = await behind_a_proxy(site, stack)
    page = await site.console()
    reasons = [view.get_by_label("Reason") for view in (card(page), inbox(page))]

    await reasons[0].fill("Paid already")
    await expect(reasons[1]).to_have_value("Paid already")
    listed = page.get_by_role("navigation", name="Conversations").get_by_role("link")
    await listed.filter(has_text="Elsewhere").click()
    await expect(said(page)).to_have_text(["Elsewhere"])
    await listed.filter(has_text="Refund").click()
    await expect(reasons[0]).to_have_value("Paid already")
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    proxy.restore()
    await expect(connection(page)).to_have_text("Connected")
    await expect(reasons[1]).to_have_value("Paid already")
    await page.reload()
    await expect(reasons[0]).to_have_value("Paid already")

    await button(inbox(page), "Deny").press("Enter")
    assert (await olga.record("resume"))["reason"] == "Paid already"
    await expect(card(page)).to_contain_text("Denied by Olga")
    assert "Paid already" not in await page.evaluate("JSON.stringify(localStorage)")
