"""The tutorial's files and commands, as they stand but for the ports and the installation."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.async_api import expect

from harness.model import Say
from harness.waiting import free_port
from tests.web.pages.site import DESKTOP, button, inbox, said, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

TUTORIAL = Path(__file__).parents[3] / "docs" / "tutorial.md"


class Terminal:
    def __init__(self, shell):
        self._shell = shell
        self.printed = ""

    async def enter(self, commands, *, until):
        """Gives the first match of `until` in what is printed from now on."""
        self._shell.stdin.write(commands.encode())
        start = len(self.printed)
        while not (found := re.search(until, self.printed[start:])):
            line = await asyncio.wait_for(self._shell.stdout.readline(), 60)
            assert line, self.printed
            self.printed += line.decode()
        return found[0]


async def terminal_in(folder, stack):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = await asyncio.create_subprocess_exec(
        "bash",
        cwd=folder,
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )

    async def close():
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        await shell.wait()

    stack.push_async_callback(close)
    return Terminal(shell)


async def test_it_leads_to_a_tool_that_runs_once_approved_and_on_to_a_model(
    tmp_path, tabs, stack, model
):
    ports = {"8000": str(free_port()), "3000": str(free_port())}
    text = re.sub(r"\b[83]000\b", lambda port: ports[port[0]], TUTORIAL.read_text())
    text = text.replace("talkway serve", f"talkway serve --port {ports['8000']}")
    text = text.replace("http://127.0.0.1:8080/v1", model.base_url)
    for name, content in re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
    _install, serve, website, link, restart, stop = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    terminal = await terminal_in(tmp_path, stack)

    await terminal.enter(serve, until='"event": "listening"')
    await terminal.enter(website, until="Uvicorn running")
    shop = await tabs.open(re.search(r"Open <(.+?)>", text)[1], **DESKTOP)
    await button(shop, "Open the chat").click()
    await write(shop, re.search(r"^> (.+)", text, re.MULTILINE)[1])
    await expect(transcript(shop)).to_contain_text("Waiting for approval")
    await shop.reload()
    await expect(shop.get_by_text("Waiting for approval").first).to_be_visible()

    console = await tabs.open(await terminal.enter(link, until=r"http\S+#token=\S+"), **DESKTOP)
    assert "Refunding" not in terminal.printed
    await button(inbox(console), "Approve").press("Enter")
    await terminal.enter("", until="Refunding order 1042")
    await expect(transcript(shop)).to_contain_text("Approved by Olga")
    await expect(said(shop).last).to_contain_text("Order 1042 is refunded.")

    with (tmp_path / "talkway.toml").open("a") as settings:
        settings.write(re.search(r"```toml\n(\[model].*?)```", text, re.DOTALL)[1])
    await terminal.enter(restart, until='"event": "listening"')
    assert "ok   model" in terminal.printed
    model.reply(Say("You are welcome."))
    await shop.reload()
    await write(shop, "Thanks")
    await expect(said(shop).last).to_have_text("You are welcome.")
    assert "Order 1042 is refunded." in str(model.requests[-1])
    await terminal.enter(f"{stop}wait; echo stopped\n", until="stopped")
    assert terminal.printed.count("Refunding") == 1
