"""Builds React apps with the example's packages, and works the components of probe/."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import node as npm
from harness.gateway import token
from harness.waiting import eventually

EXAMPLE = npm.ROOT / "examples/react-chat"
VITE = EXAMPLE / "node_modules/.bin/vite"


def blocks(page, language="jsx?"):
    text = (npm.ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def build(folder, target):
    """For development, or StrictMode would do nothing."""
    npm.install(EXAMPLE)
    environment = os.environ | {"NODE_ENV": "development"}
    subprocess.run([VITE, "build", "--outDir", target], cwd=folder, env=environment, check=True)


def build_probe(folder):
    shutil.copytree(Path(__file__).parent / "probe", folder, dirs_exist_ok=True)
    shutil.copy(EXAMPLE / "vite.config.js", folder / "vite.config.mjs")
    (folder / "node_modules").symlink_to(EXAMPLE / "node_modules")
    outside, inside = blocks("ai-sdk.md")[0].split("// In a component:")
    hook = f"export function useGuide() {{ {inside}; return {{ chat, decide }}; }}"
    (folder / "guide.js").write_text(outside + hook)
    build(folder, folder / "dist")
    return folder / "dist"


class Probe:
    """One mounted component. Its code sees `chat`, `client`, `heard`, `renders` and `value`."""

    def __init__(self, page, name):
        self.page = page
        self._name = name

    @classmethod
    async def of_hook(cls, page, url, name="ada", jwt=None, options="{}", loads=True):
        code = f"(given) => mountHook(...given, {options})"
        await page.evaluate(code, [name, url, jwt or token("ada")])
        return await cls(page, name)._mounted("chat.loaded" if loads else "true")

    @classmethod
    async def of_guide(cls, page, url):
        await page.evaluate("(given) => mountGuide(...given)", ["guide", url, token("ada")])
        return await cls(page, "guide")._mounted("true")

    async def __call__(self, expression, value=None):
        names = "{ chat, client, heard, renders, decide, unmount }"
        code = f"""async ([name, value]) => {{
            const {names} = probes[name];
            return JSON.parse(JSON.stringify(await ({expression})) ?? "null");
        }}"""
        return await self.page.evaluate(code, [self._name, value])

    async def has(self, expression, expected):
        """Waits until the expression has this value."""

        async def is_so():
            return await self(expression) == expected

        try:
            await eventually(is_so)
        except TimeoutError:
            actual = await self(expression)
            assert actual == expected, f"{expression} is {actual!r}"

    async def shows(self, *texts, status="ready"):
        said = 'chat.messages.map(({ parts }) => parts.map(({ text }) => text ?? "").join(""))'
        await self.has(f"[{said}, chat.status]", [list(texts), status])

    async def approvals(self, count=1):
        """The ids of the approvals that it asks for, once there are so many."""
        parts = "chat.messages.flatMap(({ parts }) => parts)"
        asked = f'{parts}.filter(({{ state }}) => state === "approval-requested")'
        await self.has(f"{asked}.length", count)
        return await self(f"{asked}.map(({{ approval }}) => approval.id)")

    async def _mounted(self, condition):
        await self.page.wait_for_function("(name) => probes[name].chat", arg=self._name)
        await self.has(condition, True)
        return self
