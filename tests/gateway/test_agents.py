"""Named agents: each with its own model and tools, and handing a request on."""

import pytest

from harness.model import APIS, DEFAULT_ANSWER, Call, Hold, Say, Think
from harness.peer import text_of
from harness.waiting import free_port
from talkway import SettingsError, tool

TABLES = {
    "models": {"small": {"name": "cheap"}},
    "agent": {
        "instructions": "Sort.",
        "tools": ["lookup"],
        "hands_to": ["billing", "own", "human"],
    },
    "agents": {
        "billing": {
            "description": "Invoices and refunds.",
            "instructions": "Bill.",
            "model": "small",
            "tools": ["refund"],
            "hands_to": ["default"],
        },
        "mute": {"max_steps": 2, "context": {"max_messages": 7}},
        "own": {"external": True, "instructions": "Yours.", "hands_to": ["billing"]},
    },
}


def to(target, reason="A refund."):
    return Call("hand_over", {"to": target, "reason": reason})


def tools_in(prompt):
    return [each["name"] for each in prompt.tools]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def begin(start, ran):
    def refund():
        ran.append("refund")

    def lookup():
        ran.append("lookup")

    return lambda **more: start([refund, lookup], **TABLES | more)


@pytest.fixture
async def node(begin):
    return await begin()


async def test_a_tokens_claim_picks_the_agent_with_its_model_tools_and_defaults(node, model):
    await (await node.join("ada", agent="billing")).ask("Hello")
    await (await node.join("bob", conversation="d", agent="mute")).ask("Hello")
    await (await node.join("ada", agent="mute")).ask("It stays with billing")
    seen = [(each.model, each.system, tools_in(each)) for each in model.prompts]
    billing = ("cheap", "Bill.", ["refund", "hand_over"])
    assert seen == [billing, ("mock", "", []), billing]
    state = await node.get("/v1/conversations/d")
    assert (state["agent"], state["settings"]["windowingConfig"]) == ("mute", {"maxMessages": 7})


async def test_an_agent_calls_only_its_own_tools_and_for_its_own_number_of_steps(node, model, ran):
    model.respond(lambda prompt: [Call("refund"), to("billing")])
    ada = await node.join("ada", agent="mute")
    assert (await ada.ask("Refund me"))["error"]["code"] == "max_steps"
    assert (ran, len(model.prompts), ada.records("handover")) == ([], 2, [])
    assert "There is no tool named refund." in model.prompts[1].text


async def test_your_own_agent_has_its_own_tools_but_not_the_settings_unless_listed(node):
    ada, worker = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    given = (await worker.ok("model-input", claim=claim))["input"]
    assert (given["instructions"], [t["name"] for t in given["tools"]]) == ("Yours.", ["hand_over"])
    await worker.ok("model-input", claim=claim, model="its-own")
    calls = [{"name": name, "argumentsJson": "{}"} for name in ("refund", "in_the_worker")]
    ack = await worker.ok("finish-message", claim=claim, calls=calls)
    assert [call["status"] for call in ack["calls"]] == ["closed", "ready"]
    named = [each.get("model") for each in await node.records() if each["kind"] == "model-call"]
    assert named == [None, "its-own"]


@pytest.mark.parametrize("api", APIS)
async def test_the_other_agent_answers_the_same_request(begin, model, ran, api):
    model.reply(Think("Money."), Say("One moment."), to("billing"))
    model.reply(Call("refund"))
    node = await begin(model={"api": api, "reasoning_effort": "low"})
    ada = await node.join("ada")
    assert (await ada.ask("Refund order 7"))["outcome"] == "completed"
    first, second, _ = model.prompts
    assert "billing: Invoices and refunds." in first.tools[-1]["description"]
    assert (second.model, second.system, ran) == ("cheap", "Bill.", ["refund"])
    assert "Refund order 7" in second.text
    assert [*map(text_of, ada.records("assistant-message"))] == ["One moment.", "", DEFAULT_ANSWER]
    assert len(ada.records("run-started")) == 1
    assert "A refund." not in str(ada.frames)
    await ada.ask("Thanks")
    assert model.prompts[-1].model == "cheap"


async def test_a_run_passes_only_once_the_first_agents_calls_have_ended(begin, model, ran):
    model.reply(to("billing"), Call("lookup"))
    node = await begin(tools=[{"name": "lookup", "approval": True}])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Refund me")
    await olga.record("run-released")
    await olga.ok("resume", wait=olga.records("wait")[0]["id"], decision="approve")
    await ada.record("run-ended", outcome="completed")
    assert (ran, [each.model for each in model.prompts]) == (["lookup"], ["mock", "cheap"])


async def test_a_late_approval_is_carried_out_by_the_agent_that_asked(begin, model, ran):
    model.reply(Call("lookup"))
    node = await begin(tools=[{"name": "lookup", "approval": {"blocking": False}}])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ask("Look it up")
    await olga.ok("hand-over", to="agent", agent="own")
    worker = await node.connect("worker", "agent")
    await worker.ok("subscribe", channel="runs/own")
    await olga.ok("resume", wait=ada.records("wait")[0]["id"], decision="approve")
    offer = await worker.frame("offer")
    assert (ran, (await worker.ok("claim-run", run=offer["run"]))["calls"]) == (["lookup"], [])


async def test_passing_back_and_forth_is_bounded(node, model):
    model.respond(lambda prompt: to("default" if prompt.model == "cheap" else "billing"))
    ended = await (await node.join("ada")).ask("Whose am I?")
    assert (ended["error"]["code"], len(model.prompts)) == ("too_many_handovers", 5)
    assert model.prompts[-1].tools[-1]["parameters"]["properties"]["to"]["enum"] == ["human"]


@pytest.mark.parametrize("call", [to("mute"), to("default"), Call("hand_over", '{"to": 1}')])
async def test_a_target_that_is_not_listed_is_an_error_for_the_model(node, model, call):
    model.reply(call)
    ada = await node.join("ada")
    assert (await ada.ask("Hello"))["outcome"] == "completed"
    assert (ada.records("handover"), ada.records("tool-result")[0]["status"]) == ([], "error")


async def test_an_escalation_has_its_reason_in_the_inbox_until_its_call_is_redacted(node, model):
    model.respond(lambda prompt: to("human", "SECRET grief"))  # It insists.
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    assert (await ada.ask("A person!"))["outcome"] == "completed"
    [row] = (await node.get("/v1/inbox"))["conversations"]
    assert (row["reason"], row["escalated"], len(model.prompts)) == ("SECRET grief", True, 2)
    assert "SECRET" not in str([ada.frames, await node.get("/v1/conversations", "ada", "user")])
    for call in ada.records("tool-call"):
        await olga.ok("redact", record=call["id"])
    assert "SECRET" not in str([await node.records(), await node.get("/v1/inbox")])


async def test_a_run_goes_to_your_own_worker_and_back_without_its_checkpoint(begin, model):
    model.reply(to("own"))
    one, two = await begin(), await begin()
    ada, worker = await one.join("ada"), await two.connect("worker", "agent")
    await worker.ok("subscribe", channel="runs/own")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    await worker.frame("offer", run=run, agent="own")
    assert await worker.refused("claim-run", run=run, agent="default") == "run_taken"
    claim = (await worker.ok("claim-run", run=run, agent="own"))["claim"]
    assert await worker.refused("hand-over", claim=claim, to="agent", agent="mute") == "forbidden"
    await worker.ok("finish-message", claim=claim, content="Not mine.")
    await worker.ok("hand-over", claim=claim, to="agent", agent="billing", reason="Money.")
    await worker.frame("claim-lost", claim=claim)
    await ada.record("run-ended", run=run, outcome="completed")
    assert (model.prompts[-1].model, "Money." in model.prompts[-1].text) == ("cheap", True)


async def test_staff_move_a_conversation_and_an_answer_under_way_is_finished_first(node, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="First")
    await hold.reached.wait()
    assert await olga.refused("hand-over", to="agent", agent="biling") == "invalid"
    assert await olga.refused("hand-over", to="human", agent="billing") == "invalid"
    await olga.ok("hand-over", to="agent", agent="billing")
    hold.release()
    await ada.record("run-ended", outcome="completed")
    await ada.ask("Second")
    assert [each.model for each in model.prompts] == ["mock", "cheap"]


async def test_staff_rescue_a_run_that_no_worker_takes(node):
    ada, olga = await node.join("ada", agent="own"), await node.join("olga", "operator")
    run = (await ada.ok("send-message", content="Anyone?"))["run"]
    await olga.ok("hand-over", to="agent", agent="billing")
    await ada.record("run-ended", run=run, outcome="completed")


async def test_after_a_handover_the_customer_may_still_regenerate_and_edit(node, model):
    model.reply(to("billing"))
    ada = await node.join("ada")
    ended = await ada.ask("Refund me", id="first")
    again = await ada.ok("regenerate", run=ended["run"])
    await ada.record("run-ended", run=again["run"], outcome="completed")
    await ada.ask("Refund order 7", supersedes="first")
    assert [each.model for each in model.prompts] == ["mock", "cheap", "cheap", "cheap"]


@pytest.mark.parametrize(
    ("more", "line"),
    [
        ({"agents": {"a": {"tools": ["refnud"]}}}, "agents.a.tools: there is no tool refnud"),
        ({"agent": {"approvals": {"x": True}}}, "agent.approvals: there is no tool x"),
        ({"tools": [{"name": "pay", "approval": {"editable": ["eur"]}}]}, "no argument eur"),
        ({"hooks": [{"on": "answer", "function": "no.such:hook"}]}, "hooks.0.function: can't use"),
    ],
)
async def test_what_is_known_only_at_the_start_stops_it_with_one_line(start, more, line):
    @tool
    def pay(euros: int):
        pass

    with pytest.raises(SettingsError, match=line):
        await start([pay], **more)


@pytest.mark.parametrize("target", ["billing", "human"])
async def test_a_model_that_hands_over_after_a_takeover_must_still_answer(node, model, target):
    model.reply(hold := Hold(), to(target))
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Refund me")
    await hold.reached.wait()
    await olga.ok("hand-over", to="human")
    hold.release()
    await ada.record("run-ended", outcome="completed")
    assert (ada.streamed, len(ada.records("handover"))) == (DEFAULT_ANSWER, 1)


async def test_the_next_agent_sees_the_last_step_but_nothing_that_it_excludes(start, model):
    def lookup(what: str):
        return f"FOUND-{what}-77"

    narrow = {"max_messages": 1, "exclude_tool_results": True, "except_current_run": True}
    agent = {"hands_to": ["b"], "context": {"max_messages": 2}}
    node = await start([lookup], agent=agent, agents={"b": {"context": narrow}})
    ada = await node.join("ada")
    model.reply(Call("lookup", {"what": "old"}))
    for _ in range(5):
        await ada.ask("Hello")
    assert "FOUND-old" in model.prompts[-1].text
    model.reply(Call("lookup", {"what": "new"}), to("b"))
    await ada.ask("Now")
    assert [f"FOUND-{what}" in model.prompts[-1].text for what in ("old", "new")] == [False, True]


async def test_an_mcp_server_that_is_down_takes_no_tool_from_your_own_agent(begin):
    node = await begin(mcp_servers=[{"name": "down", "url": f"http://127.0.0.1:{free_port()}/"}])
    ada, worker = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    ack = await worker.ok(
        "finish-message", claim=claim, calls=[{"name": "mine", "argumentsJson": "{}"}]
    )
    assert ack["calls"][0]["status"] == "ready"
