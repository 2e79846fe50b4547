import asyncio
import re
import subprocess
import sys

import pytest
from playwright.async_api import expect

from tests.web.pages.site import DESKTOP, button, inbox, said, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_demos_links_lead_through_an_approval_and_a_steered_run_that_are_scripted(
    tabs, stack
):
    command = [sys.executable, "-m", "talkway", "demo", "--port", "0"]
    demo = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    stack.push_async_callback(demo.wait)
    stack.callback(demo.terminate)
    printed = (await demo.stdout.readuntil(b"In the chat")).decode()
    links = re.findall(r"http://\S+", printed)
    chat, console, _, site = [await tabs.open(url, **DESKTOP) for url in links]
    await button(site, "Open the chat").click()

    await write(chat, "roll back checkout")
    await button(inbox(console), "Approve").press("Enter")

    answers = [re.compile(r"^\(Scripted.*checkout"), re.compile(r"^\(Scripted.*was approved")]
    for page in (chat, console, site):
        await expect(said(page)).to_have_text(["roll back checkout", *answers])

    await write(chat, "check all services")
    await expect(said(chat).last).to_contain_text("35 services on production")
    await write(chat, "no, use staging")
    await expect(said(chat).last).to_contain_text("The last ones were on staging", timeout=90_000)

    await write(chat, "What did I say about checkout?")
    await expect(said(chat).last).to_contain_text(re.compile(r"yours:\s*roll back checkout"))
