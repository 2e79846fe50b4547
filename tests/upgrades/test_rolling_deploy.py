"""A node of the last release and one of today's share a Redis, as in a rolling deploy."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.deploying import Deployer, steer_half_way
from harness.gateway import NodeProcess, token
from harness.inbox import open_approvals, pages, until_counted
from harness.model import SUMMARY, Call, Hold, Say, said_to
from harness.peer import text_of
from harness.tools import endpoint
from talkway_client import Client
from tests.context.talking import overflow, summaries
from tests.examples.programs import ROOT, program

LAST_RELEASE = "cc60774"
PACKAGES = ("protocol", "store", "gateway", "clients/python")
SECRET = "ZX-4111-QQ"


def without_newer_fields(record):
    known = {name: value for name, value in record.items() if name not in ("blocks", "sparesSeq")}
    if "carried" in known:
        known["carried"] = {
            k: v for k, v in known["carried"].items() if k not in ("texts", "earlier")
        }
    return known


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which Python runs the last release. It needs the git history."""
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    command = ["git", "archive", LAST_RELEASE, *PACKAGES, "clients/js/lib"]
    archive = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    environment = {"PYTHONPATH": os.pathsep.join(str(folder / name) for name in PACKAGES)}
    where = [sys.executable, "-c", "import talkway; print(talkway.__file__)"]
    assert subprocess.check_output(where, env=os.environ | environment).startswith(bytes(folder))
    return environment


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def nodes(released, start, tables, tmp_path, paid):
    """The old node, and the new one."""

    async def pay(request):
        paid.append(json.loads(request.body)["euros"])
        return {"paid": True}

    async with endpoint(pay) as tool:
        gated = {"refund": {}, "credit": {"blocking": False}}
        tools = [{"name": name, "url": tool.url, "approval": rule} for name, rule in gated.items()]
        with NodeProcess(tmp_path, tables(tools=tools), environment=released) as old:
            await old.start()
            yield old, await start(tools=tools)
            assert '"level": "error"' not in old.log.read_text()


async def test_one_conversation_goes_on_through_both_and_outlives_the_old_node(nodes, model, paid):
    old, new = nodes
    ada, olga = await old.join("ada"), await new.join("olga", "operator")
    tab, omar = await new.join("ada"), await old.join("omar", "operator")

    # A run and its approval, each way round.
    for euros, (asker, approver) in enumerate([(ada, olga), (tab, omar)], 1):
        model.reply(Call("refund", {"euros": euros}))
        message = {"id": f"m{euros}", "content": f"Refund {euros}"}
        ack = await asker.ok("send-message", **message)
        wait = await approver.record("wait", run=ack["run"])
        await approver.ok("resume", wait=wait["id"], decision="approve")
        await asker.record("run-ended", run=ack["run"])
        assert await ada.ok("send-message", **message) == await tab.ok("send-message", **message)
    assert paid == [1, 2]

    # Racing writers, past checkpoints that only one of the two can read.
    writers = [peer.ok("append-message", content="Words") for _ in range(70) for peer in (ada, tab)]
    await asyncio.gather(*writers)
    for name, redactor in (("a", olga), ("b", omar)):
        await ada.ok("append-message", id=name, content=SECRET)
        await redactor.ok("redact", record=name)
    records = await new.records()
    known = [without_newer_fields(record) for record in records]
    assert (known, SECRET in json.dumps(records)) == (await old.records(), False)
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))

    # The old node is stopped in the middle of an answer, and its client moves over.
    model.reply(Say("Half "), Hold())
    model.reply(Say("Whole."))
    run = (await ada.ok("send-message", content="Go"))["run"]
    await tab.until(lambda: tab.streamed.endswith("Half "))
    assert await old.stop() == 0
    await ada.closed()
    moved = await new.join("ada", after=ada.cursor)
    for peer in (moved, tab):
        await peer.record("run-ended", run=run)
    assert not moved.of_type("reset")
    assert [r["seq"] for r in ada.records() + moved.records()] == [r["seq"] for r in tab.records()]
    assert text_of(moved.records("assistant-message")[-1]) == "Whole."


async def test_an_approval_that_the_old_node_left_behind_an_edit_cannot_be_granted(
    nodes, model, paid
):
    old, new = nodes
    for euros in (500, 50):
        model.reply(Call("credit", {"euros": euros}))
        model.reply(Say("I have asked."))
    ada, olga = await old.join("ada"), await new.join("olga", "operator")
    await ada.ask("Credit 500", id="first")
    await ada.ask("Credit 50", supersedes="first")
    stale, current = (await new.get("/v1/conversations/c"))["waits"]

    assert await olga.refused("resume", wait=stale["id"], decision="approve") == "wait_closed"
    await olga.ok("resume", wait=current["id"], decision="approve")
    await ada.record("run-ended", nth=3)
    assert paid == [50]


async def test_what_the_old_node_erased_too_little_of_is_not_served(nodes):
    old, new = nodes
    app, worker = await old.connect("shop", "app"), await new.connect("bot", "agent")
    await app.ok("create-conversation", agent="own")
    claim = await worker.ok("claim-run", run=(await app.ok("send-message", content="Go"))["run"])
    error = {"code": "declined", "message": SECRET}
    await worker.ok("end-run", claim=claim["claim"], outcome="failed", error=error)
    ended = (await old.records())[-1]["id"]
    await app.ok("redact", record=ended)
    assert SECRET in json.dumps(await old.records())
    assert SECRET not in json.dumps(await new.records())

    await (await new.connect("shop", "app")).ok("redact", record=ended)
    assert SECRET not in json.dumps(await old.records())


async def test_the_old_node_erases_the_texts_of_a_model_call_without_knowing_them(nodes):
    old, new = nodes
    app, worker = await new.connect("shop", "app"), await new.connect("bot", "agent")
    await app.ok("create-conversation", agent="own")
    sent = await app.ok("send-message", id="m", content="Go", context={"card": SECRET})
    claim = await worker.ok("claim-run", run=sent["run"])
    await worker.ok("model-input", claim=claim["claim"])
    assert SECRET in (await new.records())[-1]["carried"]["texts"]["client-context"]

    await (await old.connect("shop", "app")).ok("redact", record="m")
    call = next(record for record in await new.records() if record["kind"] == "model-call")
    assert "blocks" not in call  # The stored record was rewritten, and not only masked.
    assert SECRET not in json.dumps(call)


@pytest.mark.parametrize("summariser", [0, 1], ids=["old-summary", "new-summary"])
@pytest.mark.parametrize("redactor", [0, 1], ids=["old-redaction", "new-redaction"])
async def test_a_summary_is_spared_only_between_newer_nodes(nodes, model, summariser, redactor):
    apps = [await node.join("shop", "app") for node in nodes]
    config = {"thresholdTokens": 2000, "keepRecent": 1}
    settings = {"contextStrategy": "CONTEXT_STRATEGY_COMPACTION", "compactionConfig": config}
    app = apps[summariser]
    await app.ok("configure", settings=settings)
    for content in (f"{SECRET} {overflow()}", overflow(), overflow()):
        await app.ok("append-message", content=content)
    await app.ok("append-message", id="last", content="Recent.")
    model.reply(Say(json.dumps(SUMMARY | {"goal": SECRET})), json=True)
    await app.ok("compact")
    await app.record("compaction-completed")

    await apps[redactor].ok("redact", record="last")
    assert (await apps[1].ask(overflow()))["outcome"] == "completed"
    assert len(summaries(model)) == (1 if summariser and redactor else 2)

    await apps[redactor].ok("redact", record=app.records("user-message")[0]["id"])
    for each in apps:
        assert (await each.ask("And now?"))["outcome"] == "completed"
        assert SECRET not in model.prompts[-1].text
    assert SECRET not in json.dumps([await node.records() for node in nodes])


async def test_what_is_carried_outlasts_a_turn_on_the_old_node(nodes, model):
    old, new = [await node.join("shop", "app") for node in nodes]
    await new.ok("configure", settings={"windowingConfig": {"maxMessages": 2}})
    for content in ("About ORD-4711", "Well?", "Well?", "Well?"):
        await new.ask(content)
    assert new.records("model-call")[-1]["carried"]["earlier"]
    assert (await old.ask("And ORD-17?"))["outcome"] == "completed"
    for _ in range(2):
        await new.ask("Well?")
    assert "ORD-4711 ORD-17" in model.prompts[-1].text


async def test_each_release_of_the_client_works_with_the_other_gateway(nodes, released, model):
    old, new = nodes
    async with Client(old.url, token("ada")) as client:
        chat = await client.join("c")
        await chat.answer(await chat.send("From today's client"))

    code = """if True:
        import asyncio, sys, talkway_client

        async def main():
            async with talkway_client.Client(*sys.argv[1:]) as client:
                chat = await client.join("c")
                await chat.answer(await chat.send("From the old client"))

        asyncio.run(main())
    """
    arguments = (sys.executable, "-c", code, new.url, token("ada"))
    process = await asyncio.create_subprocess_exec(*arguments, env=os.environ | released)
    assert await process.wait() == 0
    assert said_to(model)[::2] == ["From today's client", "From the old client"]


async def test_the_released_langgraph_worker_is_steered_as_it_stands(start, model, tmp_path):
    """It goes on from its own checkpoint, and reads the input only when `attempt` has grown."""
    command = ["git", "show", f"{LAST_RELEASE}:examples/langgraph_agent.py"]
    source = await asyncio.to_thread(subprocess.check_output, command, cwd=ROOT)
    node = await start(agent={"external": True})
    access = {"GATEWAY_URL": node.url, "AGENT_TOKEN": token("worker", "agent")}
    provider = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", "MODEL": "mock"}
    async with program("-c", source, **access, **provider):
        await steer_half_way(await node.join("olga", "operator"), Deployer(model))


@pytest.mark.parametrize("order", [1, -1], ids=["old-then-new", "new-then-old"])
async def test_either_node_erases_what_was_uploaded_early_through_the_other(nodes, order):
    uploading, erasing = nodes[::order]
    async with uploading.http("ada") as ada, erasing.http("shop", "app") as shop:
        (await ada.post("/v1/conversations/c/files", content=SECRET)).raise_for_status()
        assert (await shop.delete("/v1/owners/ada")).json()["conversations"] == 1


async def test_what_waits_is_listed_and_counted_whichever_node_wrote_it(nodes, model):
    old, new = nodes
    await open_approvals(old, model, ["ada-first"])
    ada, omar = await old.connect("ada"), await old.connect("omar", "operator")
    await (await new.connect("ada")).ok("append-message", conversation="ada-held", content="Hi")
    await omar.ok("hand-over", conversation="ada-held", to="human")
    await ada.ok("send-message", conversation="ada-held", content="Anyone?")

    console = await new.connect("omar", "operator", conversations=["ada-*"])
    await console.subscribe("inbox")
    await until_counted(console, 2, mine=1)
    await open_approvals(old, model, ["ada-last", "other"])
    await until_counted(console, 3, mine=1)
    async with new.http("omar", "operator", conversations=["ada-*"]) as http:
        oldest_first = ["ada-first", "ada-held", "ada-last"]
        assert await pages(http, "/v1/inbox", "after") == [oldest_first]
        assert await pages(http, "/v1/conversations") == [oldest_first[::-1]]

        await omar.ok("reply", conversation="ada-held", content="Here.")
        await until_counted(console, 2)
        await ada.ok("send-message", conversation="ada-held", content="Good.")
        await until_counted(console, 3, mine=1)
        assert console.of_type("inbox")[-1]["overview"]["taken"]
        async with old.http("shop", "app") as shop:
            await shop.delete("/v1/conversations/ada-first")
        await until_counted(console, 2, mine=1)
        assert await pages(http, "/v1/conversations") == [["ada-held", "ada-last"]]
