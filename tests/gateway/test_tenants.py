"""A tenant's own agents, and one worker for many tenants."""

import io

import pytest

from harness.model import Call
from harness.waiting import eventually
from talkway.data import importing, lines
from talkway.data.exporting import export
from talkway_store import create_store

TABLES = {
    "models": {"small": {"name": "cheap"}},
    "agents": {"billing": {"instructions": "Bill.", "tools": ["refund"]}},
}


def refund(euros: int = 1):
    return "paid"


@pytest.fixture
def begin(start):
    return lambda **more: start([refund], **TABLES | more)


async def put(node, name, body, tenant="acme"):
    async with node.http("shop", "app", tenant=tenant) as http:
        return await http.put(f"/v1/agents/{name}", json=body)


async def test_a_tenants_changes_reach_every_node_and_no_other_tenant(begin, model):
    one, two = await begin(), await begin()
    ada = await two.join("ada", tenant="acme", agent="billing")
    await ada.ask("Before")
    changes = {"model": "small", "approvals": {"refund": {"expiresInS": 60, "editable": ["euros"]}}}
    assert (await put(one, "billing", changes)).json() == changes

    async def has_arrived():
        await ada.ask("Now?")
        return model.prompts[-1].model == "cheap"

    await eventually(has_arrived)
    assert model.prompts[-1].system == "Bill."
    model.reply(Call("refund"))
    await ada.ok("send-message", content="Refund me")
    assert (await ada.record("wait"))["editable"] == ["euros"]
    model.reply(Call("refund"))
    bob = await one.join("bob", tenant="other", agent="billing")
    await bob.ask("Refund me")
    assert (model.prompts[-1].model, bob.records("tool-result")[0]["status"]) == ("mock", "ok")


async def test_a_tenants_own_agent_is_kept_listed_and_deleted(begin, model):
    node, body = await begin(), {"description": "Sells.", "handsTo": ["billing"], "maxSteps": 3}
    (await put(node, "sales", body | {"context": {"maxMessages": 5}})).raise_for_status()
    (await put(node, "sales", body)).raise_for_status()
    await (await node.join("ada", tenant="acme", agent="sales")).ask("Hello")
    assert [each["name"] for each in model.prompts[-1].tools] == ["hand_over"]
    async with node.http("shop", "app", tenant="acme") as http, node.http("x", "app") as other:
        assert (await http.get("/v1/agents/sales")).json() == body
        listed = (await http.get("/v1/agents")).json()["agents"]
        assert [each["name"] for each in listed] == ["default", "billing", "sales"]
        assert (await other.get("/v1/agents/sales")).status_code == 404
        assert [(await http.delete("/v1/agents/sales")).status_code for _ in "12"] == [204, 204]
        assert (await http.get("/v1/agents/sales")).status_code == 404


@pytest.mark.parametrize(
    ("name", "body", "line"),
    [
        ("a", {"model": "gpt"}, "model: there is no model gpt"),
        ("a", {"model": {"baseUrl": "http://127.0.0.1:1"}}, "model: "),
        ("a", {"apiKey": "k"}, "apiKey: unknown field"),
        ("a", {"tools": [{"name": "x", "url": "http://127.0.0.1:1"}]}, "tools.0: "),
        ("a", {"tools": ["wire"]}, "tools: there is no tool wire"),
        ("a", {"handsTo": ["b"]}, "handsTo: there is no agent b"),
        ("a", {"hands_to": []}, "hands_to: unknown field"),
        ("a", {"approvals": {"refund": {"editable": ["x"]}}}, "the tool has no argument x"),
        ("a", {"approvals": {"refund": {"when": {"$ref": "http://127.0.0.1:1/"}}}}, "reference"),
        ("a", {"instructions": "\0"}, "NUL"),
        ("a", [], "valid dictionary"),
        ("human", {}, "name: human means a person"),
    ],
)
async def test_a_bad_agent_is_refused_in_one_line(begin, name, body, line):
    reply = await put(await begin(), name, body)
    assert (reply.status_code, line in reply.json()["message"]) == (400, True), reply.text


@pytest.mark.parametrize(
    "who", [{"role": "operator"}, {"role": "user"}, {"role": "app", "conversations": ["c"]}]
)
async def test_only_an_app_for_the_whole_tenant_manages_agents_and_reads_usage(node, who):
    async with node.http("x", **who) as http:
        replies = [await http.request(verb, "/v1/agents/a") for verb in ("GET", "PUT", "DELETE")]
        replies.append(await http.get("/v1/usage"))
    assert {reply.status_code for reply in replies} == {403}


async def test_a_call_whose_tool_was_taken_away_does_not_run_when_it_is_approved(begin, model):
    model.reply(Call("refund"))
    node = await begin(tools=[{"name": "refund", "approval": True}])
    olga = await node.join("olga", "operator", tenant="acme", agent="billing")
    await olga.ok("send-message", content="Refund me")
    wait = await olga.record("wait")
    (await put(node, "billing", {"tools": []})).raise_for_status()
    await olga.ok("resume", wait=wait["id"], decision="approve")
    await olga.record("run-ended", outcome="completed")
    assert (olga.records("tool-started"), olga.records("tool-result")[0]["status"]) == ([], "error")


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_deleted_agents_approval_holds_up_no_successor(begin, model, blocking):
    model.reply(Call("refund"))
    node = await begin(tools=[{"name": "refund", "approval": {"blocking": blocking}}])
    (await put(node, "shop", {"tools": ["refund"]})).raise_for_status()
    olga = await node.join("olga", "operator", tenant="acme", agent="shop")
    await olga.ok("send-message", content="Refund me")
    wait = await olga.record("wait")
    await olga.record("run-released" if blocking else "run-ended")
    await olga.ok("hand-over", to="agent", agent="billing")
    async with node.http("shop", "app", tenant="acme") as http:
        (await http.delete("/v1/agents/shop")).raise_for_status()

    await olga.ok("resume", wait=wait["id"], decision="approve")

    await olga.record("run-ended", outcome="completed", nth=1 if blocking else 2)
    assert (olga.records("tool-started"), olga.records("tool-result")[0]["status"]) == ([], "error")
    assert "Bill." in model.prompts[-1].system


async def test_null_keeps_the_files_value(begin, model):
    model.reply(Call("refund"))
    gated = [{"name": "refund", "approval": True}]
    node = await begin(agent={"tools": [], "model": "small"}, tools=gated)
    nulls = {"tools": None, "model": None, "approvals": {"refund": None}, "context": {"mode": None}}
    for name in ("billing", "default"):
        (await put(node, name, nulls)).raise_for_status()
    olga = await node.join("olga", "operator", tenant="acme", agent="billing")
    await olga.ok("send-message", content="Refund me")
    await olga.record("wait")
    await (await node.join("ada", conversation="d", tenant="acme")).ask("Hello")
    assert (model.requests[-1]["model"], model.requests[-1].get("tools")) == ("cheap", None)


async def test_an_agent_whose_model_has_left_the_file_fails_its_own_runs_only(begin):
    (await put(await begin(), "sales", {"model": "small"})).raise_for_status()
    node = await begin(models={})
    olga = await node.join("olga", "operator", tenant="acme", agent="sales")
    error = (await olga.ask("Hello"))["error"]
    assert (error["code"], "no model small" in error["detail"]) == ("bad_agent", True)
    ada = await node.join("ada", conversation="d", tenant="acme")
    assert (await ada.ask("Hello"))["outcome"] == "completed"


async def test_agents_usage_and_budgets_are_exported_with_their_tenant(begin, model, tmp_path):
    budgets = [{"per": "user", "tokens": 1, "every": "month"}]
    node, file = await begin(budgets=budgets), io.BytesIO()
    (await put(node, "sales", {"instructions": "Sell."})).raise_for_status()
    for name in "abcd":  # In more than one shard.
        await (await node.join(name, conversation=name, tenant="acme")).ask("Hello")
    await export(node.gateway.store, file, tenant="acme")
    target = create_store(url := f"sqlite:///{tmp_path / 'moved.db'}")
    await target.open()
    for _ in range(2):
        await importing.load(
            target, node.gateway.hub.rules, lines.read(io.BytesIO(file.getvalue()))
        )
    await target.close()
    moved, usages = await begin(store=url, budgets=budgets), []
    for each in (node, moved):
        async with each.http("shop", "app", tenant="acme") as http:
            usages.append((await http.get("/v1/usage")).json()["usage"])
    assert usages[0] == usages[1] != []
    spent = await moved.join("a", conversation="a", tenant="acme")
    assert await spent.refused("send-message", content="More") == "budget_exceeded"
    await (await moved.join("eve", conversation="e", tenant="acme", agent="sales")).ask("Hello")
    assert model.prompts[-1].system == "Sell."


@pytest.mark.parametrize(("tenants", "served"), [(["a", "b"], "ab"), (["*"], "abc")])
async def test_one_worker_serves_the_tenants_of_its_token(start, tenants, served):
    one, two = await start(), await start()
    users = {name: await one.join("ada", tenant=name, agent="own") for name in "cab"}
    runs = {"a": (await users["a"].ok("send-message", content="Before it came"))["run"]}
    worker = await two.connect("worker", "agent", tenants=tenants)
    await worker.ok("subscribe", channel="runs/own")
    await worker.frame("offer", tenant="a")
    for name in "cb":
        runs[name] = (await users[name].ok("send-message", content="After"))["run"]
    for name in served:
        await worker.frame("offer", tenant=name, run=runs[name])
        under = {"tenant": name}
        under["claim"] = (await worker.ok("claim-run", run=runs[name], **under))["claim"]
        for number, text in enumerate(["For ", name]):
            chunk = {"type": "write-draft", "conversation": "c", "chunk": number, "text": text}
            await worker.send(chunk | under)
        await worker.ok("end-run", outcome="completed", **under)
        await users[name].record("run-ended")
        assert users[name].streamed == f"For {name}"
    assert {offer["tenant"] for offer in worker.of_type("offer")} == set(served)


async def test_no_other_token_reaches_another_tenant(node):
    await (await node.join("ada", tenant="c")).ask("Mine")
    for role, claims in [("agent", {"tenants": ["a"]}), ("agent", {}), ("app", {"tenants": ["*"]})]:
        peer = await node.connect("x", role, **claims)
        for kind, fields in [
            ("history", {}),
            ("claim-run", {"run": "r"}),
            ("model-input", {"claim": "k"}),
        ]:
            assert await peer.refused(kind, tenant="c", **fields) == "forbidden"
        async with node.http("x", role, **claims) as http:
            reply = await http.get("/v1/conversations/c", headers={"Talkway-Tenant": "c"})
        assert reply.status_code == 403
    assert (await node.connect("x", "agent", tenants=["a"])).frames[0]["tenant"] == "a"


async def test_a_claim_ends_with_a_token_that_no_longer_has_its_tenant(node):
    ada = await node.join("ada", tenant="b", agent="own")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    worker = await node.connect("worker", "agent", tenants=["a", "b"])
    claim = (await worker.ok("claim-run", run=run, tenant="b"))["claim"]
    await worker.ok("refresh", token=node.token("worker", "agent", tenants=["a"]))
    await worker.frame("claim-lost", claim=claim)
