"""The JavaScript of the guides, run as it stands against a gateway."""

import json
import shutil
from pathlib import Path

import pytest

from harness import node as npm
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from tests.adapters.pages import EXAMPLE, Probe, blocks
from tests.adapters.scenes import BY_AN_OPERATOR, ROLLBACK

HERE = Path(__file__).parent
RENDER = """
import { createElement } from "react";
import { renderToString } from "react-dom/server";
const render = (component, props) => renderToString(createElement(component, props));
"""
TYPED_USE = """
import { Talkway } from "talkway";
import { useTalkwayChat } from "talkway/react";

const chat = useTalkwayChat({ client: new Talkway({ url: "/", token: "t" }), id: "c" });
export const typed: string | undefined = chat.composer?.draft.text;
// @ts-expect-error
chat.sendMessage({ text: 1 });
"""


def refund(order: int, euros: int):
    return f"{euros} euros for {order}"


@pytest.fixture
def run():
    """Runs a guide's code with the names that it leaves to its reader, and gives `result`."""

    async def run(node, code, result, folder=EXAMPLE, **names):
        if folder.is_relative_to(npm.ROOT):
            npm.install(folder)
        names = {"gateway": node.url, "token": node.token("ada"), "id": "c"} | names
        given = f"Object.assign(globalThis, {json.dumps(names)}, {{ fetchToken: () => token }});"
        ending = f"process.stdout.write(JSON.stringify({result}), () => process.exit());"
        command = ["node", "--input-type=module", "--preserve-symlinks"]
        return json.loads(await npm.run(*command, cwd=folder, stdin=f"{given}\n{code}\n{ending}"))

    return run


async def test_the_clients_first_program_draws_an_answer(start, run):
    node = await start()
    code, editing, *_ = blocks("javascript-client.md")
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


async def test_the_clients_guide_approves_with_a_correction(start, run, model):
    model.reply(Call("refund", {"order": 7, "euros": 80}))
    gate = {"roles": ["user"], "editable": ["euros"]}
    tools = [{"name": "refund", "approval": gate, "visible": True}]
    node = await start(functions=[refund], tools=tools)
    ada = await node.join("ada")
    await ada.ok("send-message", content="Refund me")
    wait = await ada.record("wait")
    joining = """
        import { Talkway } from "talkway";
        const chat = new Talkway({ url: gateway, token }).conversation(id);
        await new Promise((done) => chat.on("change", () => chat.state.waits.length && done()));
    """
    shown = await run(node, joining + blocks("javascript-client.md")[2], "shown", wait=wait)
    assert json.loads(shown) == {"order": 7, "euros": 80}
    assert "40 euros for 7" in (await ada.record("tool-result"))["resultJson"]


@pytest.mark.parametrize("suffix", ["", "~9"], ids=["first", "after a steering message"])
async def test_the_ai_sdk_guide_loads_a_history_and_stops_an_answer(start, run, model, suffix):
    model.reply(Say("Half"), Hold())
    node = await start()
    ada = await node.join("ada")
    answer = {"id": (await ada.ok("send-message", content="Hello"))["run"] + suffix}
    setup, stop, _ = blocks("ai-sdk.md")
    outside, inside = setup.split("// In a component:")
    component = f"const Chat = () => {{ {inside}; return chat.messages[0].parts[0].text; }};"
    code = RENDER + outside + component + stop.replace("fetch(", "await fetch(")
    assert await run(node, code, "render(Chat)", answer=answer) == "Hello"
    assert (await ada.record("run-ended"))["outcome"] == "cancelled"


async def test_the_ai_sdk_guide_sends_a_decision_from_an_earlier_message(probe_page, model):
    model.reply(ROLLBACK)
    for words in ("Pending. ", "Meanwhile.", "Left alone."):
        model.reply(Say(words))
    node, page = await probe_page({"approval": {"roles": ["user"], "blocking": False}})
    guide = await Probe.of_guide(page, node.url)
    for text in ("Roll back", "And?"):
        await guide("chat.sendMessage({ text: value })", text)

    await guide("decide({ id: value[0], approved: false })", await guide.approvals())

    await guide.shows("Roll back", "Pending. Left alone.", "And?", "Meanwhile.")


async def test_the_ai_sdk_guide_loses_none_of_two_quick_decisions(probe_page, model):
    for _ in range(2):
        model.reply(ROLLBACK)
        model.reply(Say("Pending."))
    node, page = await probe_page({"approval": {"roles": ["user"], "blocking": False}})
    guide, olga = await Probe.of_guide(page, node.url), await node.join("olga", "operator")
    for text in ("Roll back", "And again"):
        await guide("chat.sendMessage({ text: value })", text)
    # As on a link so slow that the second click comes first.
    await page.route("**/v1/ai-sdk/chat", lambda route: None)

    await guide("void value.map((id) => decide({ id, approved: false }))", await guide.approvals(2))

    assert (await olga.record("resume", nth=2))["decision"] == "deny"


@pytest.mark.parametrize("reloaded", [False, True], ids=["asking", "reloaded"])
async def test_the_ai_sdk_guide_sends_a_denial_while_an_operator_decides_the_same_step(
    probe_page, model, rollbacks, reloaded
):
    model.reply(Say("Both. "), ROLLBACK, Call("locate"))
    tools = [
        {"name": "rollback", "approval": {"roles": ["user", "operator"]}},
        {"name": "locate", "client": True, "parameters": {"type": "object"}} | BY_AN_OPERATOR,
    ]
    node, page = await probe_page(tools=tools)
    olga, guide = await node.join("olga", "operator"), await Probe.of_guide(page, node.url)
    await guide('void chat.sendMessage({ text: "Go" })')
    theirs = await olga.record("wait", nth=2)
    if reloaded:
        await page.reload()
        guide = await Probe.of_guide(page, node.url)
    await guide.shows("Go", "Both. ", status="streaming")

    [wait] = await guide.approvals()
    await guide("void decide({ id: value, approved: false, reason: 'No' })", wait)

    resume = await olga.record("resume")
    assert (resume["decision"], resume["reason"]) == ("deny", "No")
    await olga.ok("resume", wait=theirs["id"], decision="deny")
    await guide.shows("Go", f"Both. {DEFAULT_ANSWER}")
    assert rollbacks == []


async def test_the_install_line_gives_a_hook_that_renders_and_has_types(start, run, tmp_path):
    source, project = tmp_path / "talkway", tmp_path / "project"
    unbuilt = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(npm.JS_CLIENT, source / "clients/js", ignore=unbuilt)
    project.mkdir()
    (project / "package.json").write_text('{"type": "module"}')
    install = blocks("ai-sdk.md", "sh")[0].replace("path/to/talkway", str(source))
    await npm.run("sh", "-ec", install, cwd=project)

    (project / "use.ts").write_text(TYPED_USE)
    options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"]
    await npm.run(npm.JS_CLIENT / "node_modules/.bin/tsc", *options, "use.ts", cwd=project)
    code = blocks("ai-sdk.md")[2].rstrip().removesuffix("}")
    code += "return [messages.length, typeof sendMessage, typeof stop, !!connection].join(); }"
    rendered = await run(await start(), RENDER + code, "render(Chat, { id })", folder=project)
    assert rendered == "0,function,function,true"


async def test_the_ag_ui_guide_approves_a_call(start, run, model, rollbacks):
    model.reply(Call("rollback", {"service": "checkout"}))
    node = await start({"approval": {"roles": ["user"]}})
    [code] = blocks("ag-ui.md")
    assert await run(node, code, "agent.messages.at(-1).content", folder=HERE) == DEFAULT_ANSWER
    assert rollbacks == ["checkout"]
