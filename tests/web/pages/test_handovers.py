"""A conversation that passes between agents, and to a person with a reason."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import DEFAULT_ANSWER, Call, Say
from tests.web.pages.site import button, inbox, shows, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

AGENTS = {
    "agent": {"hands_to": ["billing"]},
    "agents": {"billing": {"description": "Invoices and refunds.", "hands_to": ["human"]}},
}
PASSED_ON = "Another assistant continues from here."


def events(page):
    return transcript(page).locator(".event")


async def test_a_customer_sees_one_quiet_line_and_staff_see_why(start, model):
    model.reply(Call("hand_over", {"to": "billing", "reason": "An <b>invoice</b>"}))
    model.reply(Call("hand_over", {"to": "human", "reason": "Wants <b>a lawyer</b>"}))
    model.reply(Say("A colleague will help."))
    site = await start(**AGENTS)
    page, console = await site.chat(), await site.console()

    await write(page, "My invoice is wrong")

    await expect(inbox(console).get_by_role("group", name="Reason")).to_have_text(
        "Wants <b>a lawyer</b>"
    )
    await expect(events(console).first).to_contain_text("to the agent billing.An <b>invoice</b>")
    await expect(events(console).last).to_contain_text("Wants <b>a lawyer</b>")
    await expect(console.locator(".title .agent")).to_have_text("billing")
    for _ in range(2):
        await shows([page], "My invoice is wrong", "A colleague will help.")
        await expect(events(page)).to_have_text([PASSED_ON, "A person was asked to take over."])
        await expect(transcript(page).locator(".call")).to_have_count(0)
        await page.reload()
    await console.get_by_role("tab", name="Causes").click()
    await expect(console.get_by_role("tabpanel")).to_contain_text("To billing: An <b>invoice</b>")
    await console.get_by_role("tab", name="Context").click()
    await expect(console.get_by_role("group", name="Shown verbatim")).to_contain_text("To billing")


async def test_an_operator_hands_to_a_chosen_agent(start):
    site = await start(**AGENTS)
    page, console = await site.chat(), await site.console()
    await write(page, "Hi")
    await shows([page], "Hi", DEFAULT_ANSWER)
    picker = console.get_by_role("combobox", name="Agent")

    await button(console, "Hand to an agent").click()
    await button(console, "Hand over").click()
    await expect(console.locator(".toasts")).to_have_text("Choose an agent.")
    await picker.select_option(label="billing: Invoices and refunds.")
    await console.get_by_label("Reason for the handover").fill("About money")
    assert await accessibility_faults(console) == {}
    await button(console, "Hand over").dblclick()
    await expect(console.locator(".title .agent")).to_have_text("billing")
    await button(console, "Take over").click()
    await button(console, "Hand to an agent").click()
    await picker.select_option("default")
    await button(console, "Hand over").click()

    await expect(events(page)).to_have_text(
        [PASSED_ON, "Olga took over.", "Olga handed back to the assistant."]
    )
    await expect(events(console)).to_have_text(
        [
            "Olga handed over to the agent billing.About money",
            "Olga took over.",
            "Olga handed back to the agent default.",
        ]
    )
