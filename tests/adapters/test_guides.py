"""The JavaScript of the guides, run as it stands against a gateway."""

import json
import re
from pathlib import Path

import pytest

from tests.support import node as npm
from tests.support.model import DEFAULT_ANSWER, Call, Hold, Say

HERE = Path(__file__).parent
EXAMPLE = npm.ROOT / "examples/react-chat"
RENDER = """
import { createElement } from "react";
import { renderToString } from "react-dom/server";
const render = (component, props) => renderToString(createElement(component, props));
"""


def blocks(page):
    return re.findall(r"```jsx?\n(.*?)```", (npm.ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def run():
    """Runs a guide's code with the names that it leaves to its reader, and gives `result`."""

    async def run(node, code, result, folder=EXAMPLE, **names):
        npm.install(folder)
        names = {"gateway": node.url, "token": node.token("ada"), "id": "c"} | names
        given = f"Object.assign(globalThis, {json.dumps(names)}, {{ fetchToken: () => token }});"
        ending = f"process.stdout.write(JSON.stringify({result}), () => process.exit());"
        command = ["node", "--input-type=module", "--preserve-symlinks"]
        return json.loads(await npm.run(*command, cwd=folder, stdin=f"{given}\n{code}\n{ending}"))

    return run


async def test_the_clients_first_program_draws_an_answer(start, run):
    node = await start()
    code, editing = blocks("javascript-client.md")
    drawing = """
        const { promise, resolve } = Promise.withResolvers();
        const drawAnswerSoFar = () => {};
        const drawMessages = (entries) => entries.at(-1)?.record.outcome && resolve(entries);
    """
    code = drawing + code.replace("https://chat.example.com", node.url)
    code += "const [{ record }] = (await promise).filter((each) => each.record.content);" + editing
    texts = "(await promise).map(({ record }) => textOf(record.content ?? [])).filter(Boolean)"
    result = f"[{texts}, allowsEdit(chat.state.editable, client.actor, record)]"
    assert await run(node, code, result) == [["Is the api healthy?", DEFAULT_ANSWER], True]


async def test_the_ai_sdk_guide_loads_a_history_and_stops_an_answer(start, run, model):
    model.reply(Say("Half"), Hold())
    node = await start()
    ada = await node.join("ada")
    answer = {"id": (await ada.ok("send-message", content="Hello"))["run"]}
    setup, stop, _ = blocks("ai-sdk.md")
    outside, inside = setup.split("// In a component:")
    component = f"const Chat = () => {{ {inside}; return chat.messages[0].parts[0].text; }};"
    code = RENDER + outside + component + stop.replace("fetch(", "await fetch(")
    assert await run(node, code, "render(Chat)", answer=answer) == "Hello"
    assert (await ada.record("run-ended"))["outcome"] == "cancelled"


async def test_the_hook_of_the_guide_renders(start, run):
    code = blocks("ai-sdk.md")[2].rstrip().removesuffix("}")
    code += "return [messages.length, typeof sendMessage, typeof stop, !!connection].join(); }"
    rendered = await run(await start(), RENDER + code, "render(Chat, { id })")
    assert rendered == "0,function,function,true"


async def test_the_ag_ui_guide_approves_a_call(start, run, model, rollbacks):
    model.reply(Call("rollback", {"service": "checkout"}))
    node = await start({"approval": {"roles": ["user"]}})
    [code] = blocks("ag-ui.md")
    assert await run(node, code, "agent.messages.at(-1).content", folder=HERE) == DEFAULT_ANSWER
    assert rollbacks == ["checkout"]
