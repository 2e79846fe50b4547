"""A run of many calls: its fold, and the progress of what is running."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import Call, Hold, Say
from tests.web.pages.site import (
    PHONE,
    back_online,
    behind_a_proxy,
    box,
    button,
    connection,
    gated_refund,
    held_deploy,
    message,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def folds(page):
    return transcript(page).locator(".fold")


def calls(page):
    return transcript(page).locator(".call")


def steps(model, count, **arguments):
    for _ in range(count):
        model.reply(Call("deploy", arguments))


async def test_35_calls_are_one_line_that_says_what_runs_and_a_steering_message_splits_it(
    start, model
):
    deploy, started, finish = held_deploy(visible=True)
    site = await start(deploy)
    model.reply(Say("Starting."), Call("deploy"))
    steps(model, 8)
    model.reply(Say("Half way."), Call("deploy"))
    steps(model, 7)
    steps(model, 1, hold=True)
    steps(model, 10, cluster="staging")
    model.reply(later := Hold(), Call("deploy", {"cluster": "staging"}))
    steps(model, 6, cluster="staging")
    model.reply(Say("All done."))
    pages = chat, console = await site.chat(device=PHONE), await site.console()

    await write(chat, "Deploy")
    await expect(folds(chat)).to_have_text(["18 stepsNow: Deploy 3 of 10 hosts"])
    await expect(folds(console)).to_have_text(["18 callsNow: deploy 3 of 10 hosts"])
    await shows(pages, "Deploy", "Starting.", "Half way.")
    await expect(calls(chat)).to_have_count(0)
    await expect(folds(chat)).to_be_in_viewport(ratio=1)
    assert await accessibility_faults(chat) == {}

    await box(chat).fill("No, staging")
    await box(chat).press("Alt+Enter")
    await expect(message(chat, "No, staging")).to_contain_text("not read yet")
    finish.set()
    await expect(folds(chat)).to_have_text(["18 steps", "10 steps"])
    await folds(chat).last.focus()
    await chat.keyboard.press("Enter")
    await expect(calls(chat)).to_have_count(10)
    later.release()

    await shows([chat], "Deploy", "Starting.", "Half way.", "No, staging", "", "All done.")
    await expect(calls(chat)).to_have_count(17)
    await expect(folds(chat).last).to_have_attribute("aria-expanded", "true")
    await expect(folds(chat).last).to_be_focused()
    await expect(folds(chat).last).to_be_in_viewport()
    await expect(chat.locator('[data-voice="assistant-message"] > header')).to_have_count(3)
    assert started == ["production"] * 18 + ["staging"] * 17
    await folds(console).first.dblclick()
    await expect(calls(console)).to_have_count(18)
    await expect(button(console, "What the model was shown")).to_have_count(20)


async def test_a_fold_hides_no_open_approval_and_counts_what_went_wrong(start, model):
    (deploy, *_), (refund, paid) = held_deploy(), gated_refund(roles=["user"], allow_self=True)
    site = await start(deploy, refund)
    steps(model, 3)
    model.reply(Call("deploy", {"cluster": 7}))
    model.reply(Call("refund", {"cents": 5}), Call("deploy"))
    model.reply(after := Hold(), Call("deploy"))
    chat = await site.chat()

    await write(chat, "Deploy")
    await expect(folds(chat)).to_have_text(["6 stepsFailed: 1"])
    await expect(calls(chat)).to_have_count(1)
    await button(chat, "Deny").click()
    await expect(calls(chat)).to_contain_text(["Denied by"])
    after.release()

    await expect(folds(chat)).to_have_text(["7 stepsFailed: 1Denied: 1"])
    await expect(calls(chat)).to_have_count(0)
    assert paid == []


async def test_progress_shows_to_those_who_may_see_the_call_through_a_reload_and_an_outage(
    start, model, stack
):
    deploy, _, finish = held_deploy()
    site = await start(deploy)
    proxy = await behind_a_proxy(site, stack)
    steps(model, 1, hold=True)
    chat, console = await site.chat(), await site.console()

    await write(chat, "Deploy")
    await expect(calls(console)).to_contain_text(["Running3 of 10 hosts"])
    await console.reload()
    await expect(calls(console)).to_contain_text(["Running3 of 10 hosts"])
    await expect(calls(chat)).to_have_text(["DeployRunning"])
    proxy.cut()
    await expect(connection(console)).to_have_text("Reconnecting…")
    finish.set()
    proxy.restore()
    await back_online(console)

    await expect(calls(console)).to_contain_text(["Done"])
    await expect(transcript(console)).not_to_contain_text("hosts")


@pytest.mark.timeout(300)
async def test_350_calls_stay_one_line_also_when_they_load_page_by_page(start, model):
    deploy, *_ = held_deploy(visible=True)
    site = await start(deploy)
    for _ in range(35):
        model.reply(*(Call("deploy") for _ in range(10)))
    model.reply(Say("All done."))
    pages = chat, console = await site.chat(), await site.console()

    await write(chat, "Deploy")
    for count in range(50, 351, 50):
        await chat.wait_for_function(
            "(least) => parseInt(document.querySelector('.fold')?.textContent) >= least", arg=count
        )
    await shows(pages, "Deploy", "", "All done.")
    await chat.reload()

    await expect(folds(chat)).to_have_text(["350 steps"])
    await shows(pages, "Deploy", "", "All done.")
    for page in pages:
        await folds(page).click()
        await expect(calls(page)).to_have_count(350)
        await expect(folds(page)).to_be_in_viewport()
    await folds(console).click()
    await expect(calls(console)).to_have_count(0)
