"""Each example agent, with its real library: a worker is killed, and another process goes on."""

import sys
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from harness.deploying import Deployer, steer_half_way
from harness.gateway import SECRET, running, settings_for
from harness.model import Call, Hold, ReportUsage, Say
from harness.peer import text_of
from harness.waiting import eventually
from tests.examples.programs import program

RESULT = "api is back on its previous release"
FRAMEWORKS = pytest.mark.parametrize(
    ("example", "model_name"),
    [("pydantic_ai_agent", "openai-chat:mock"), ("langgraph_agent", "mock")],
)


@pytest.fixture
async def node(tmp_path):
    tools = [{"name": "rollback", "approval": {"editable": ["service"]}}]
    async with running(settings_for(tmp_path, tools=tools, runs={"lease_s": 3})) as node:
        yield node


def worker(node, example, sub, **environment):
    access = {"GATEWAY_URL": node.url, "AGENT_TOKEN": node.token(sub, "agent")}
    return program(f"examples/{example}.py", **access, **environment)


async def test_the_short_agent_streams_and_stops_for_its_approval(node):
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Roll the api back")
    async with worker(node, "own_agent", "first"):
        await ada.record("run-released")
    assert (ada.streamed, ada.records("tool-started")) == ("I will roll it back.", [])

    await olga.ok("resume", wait=ada.records("wait")[0]["id"], decision="approve")
    async with worker(node, "own_agent", "second"):
        assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert RESULT in text_of(ada.records("assistant-message")[-1])


@FRAMEWORKS
async def test_a_framework_is_killed_at_its_approval_and_another_process_finishes(
    node, model, example, model_name
):
    calls = [Call("rollback", {"service": name}, id=f"call_{name}") for name in ("api", "db")]
    model.reply(Say("Rolling "), hold := Hold(), Say("back."), *calls)
    model.reply(Say("The api is back."))
    provider = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", "MODEL": model_name}
    started = partial(worker, node, example, **provider)

    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Roll everything back")
    async with started("first"):
        await ada.until(lambda: ada.streamed == "Rolling ")
        hold.release()
        await olga.record("run-released")
    assert olga.records("tool-started") == []

    api, db = olga.records("wait")
    await olga.ok("resume", wait=api["id"], decision="approve")
    await olga.ok("resume", wait=db["id"], decision="deny", reason="Not the db.")
    async with started("second"):
        assert (await olga.record("run-ended"))["outcome"] == "completed"
        assert (await ada.ask("Thanks"))["outcome"] == "completed"

    [ran] = olga.records("tool-started")
    assert (ran["call"], ran["author"]["id"]) == (api["call"], "second")
    assert ada.streamed.startswith("Rolling back.The api is back.")
    _, resumed, later = model.prompts
    _, asked, approved, denied = resumed.messages
    assert [call.id for call in asked.calls] == ["call_api", "call_db"]
    assert (approved.text, "Not the db." in denied.text) == (RESULT, True)
    assert [message.text for message in later.messages[-2:]] == ["The api is back.", "Thanks"]


@FRAMEWORKS
async def test_a_framework_runs_corrected_arguments_and_names_its_model(
    node, model, example, model_name
):
    model.reply(Call("rollback", {"service": "db"}), ReportUsage(100, 10))
    model.reply(Say("The api is back."), ReportUsage(200, 20))
    provider = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", "MODEL": model_name}
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Roll it back")
    async with worker(node, example, "worker", **provider):
        corrected = {"decision": "approve", "argumentsJson": '{"service": "api"}'}
        await olga.ok("resume", wait=(await olga.record("wait"))["id"], **corrected)
        assert (await olga.record("run-ended"))["outcome"] == "completed"

    told = model.prompts[-1].messages[-1].text
    assert RESULT in told
    assert "correct" in told
    assert {each["model"] for each in olga.records("model-call")} == {"mock"}
    [used] = (await node.get("/v1/usage", "shop", "app"))["usage"]
    assert (used["model"], used["promptTokens"], used["completionTokens"]) == ("mock", 300, 30)


@FRAMEWORKS
async def test_a_framework_is_steered_half_way_through_35_calls(
    tmp_path, model, example, model_name
):
    provider = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", "MODEL": model_name}
    async with running(settings_for(tmp_path)) as node, worker(node, example, "w", **provider):
        await steer_half_way(await node.join("olga", "operator"), Deployer(model))


@FRAMEWORKS
async def test_a_framework_that_is_steered_at_an_approval_goes_on_in_another_process(
    node, model, example, model_name
):
    model.reply(Call("rollback", {"service": "api"}))
    provider = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", "MODEL": model_name}
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Roll it back")
    async with worker(node, example, "first", **provider):
        await olga.record("run-released")
    await olga.ok("send-message", content="Any news?", whenBusy="steer")
    await olga.ok("resume", wait=olga.records("wait")[0]["id"], decision="approve")
    async with worker(node, example, "second", **provider):
        assert (await olga.record("run-ended"))["outcome"] == "completed"
    assert [message.text for message in model.prompts[-1].messages[-2:]] == [RESULT, "Any news?"]


async def test_a_sub_agents_call_waits_for_its_approval(node):
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Repair the api")
    async with worker(node, "sub_agent", "worker"):
        await olga.record("run-released")
        names = {call["id"]: call["name"] for call in olga.records("tool-call")}
        assert [names[each["call"]] for each in olga.records("tool-started")] == [
            "repair",
            "health",
        ]
        await olga.ok("resume", wait=olga.records("wait")[0]["id"], decision="approve")
        await olga.record("run-ended")
    assert olga.streamed == f"The outcome: {RESULT}"


@pytest.mark.parametrize(
    "example", ["own_agent", "sub_agent", "pydantic_ai_agent", "langgraph_agent"]
)
async def test_a_worker_outlives_its_first_token(node, model, tmp_path, example):
    model.respond(lambda prompt: Call("rollback", {"service": "api"}))
    issued = tmp_path / "issued"
    command = f"{sys.executable} -m talkway token --sub w --role agent --expires-in-s 5"
    environment = {
        "GATEWAY_URL": node.url,
        "AGENT_TOKEN_COMMAND": f"{command} && echo >> {issued}",
        "TALKWAY_AUTH__SECRET": SECRET,
        "OPENAI_BASE_URL": model.base_url,
        "OPENAI_API_KEY": "none",
        "MODEL": "openai-chat:mock" if example == "pydantic_ai_agent" else "mock",
    }
    async with program(f"examples/{example}.py", **environment):
        await eventually(issued.exists)
        expired = datetime.now(UTC) + timedelta(seconds=5)
        await eventually(lambda: datetime.now(UTC) > expired)
        ada = await node.join("ada")
        await ada.ok("send-message", content="Roll the api back")
        assert await ada.record("wait")
