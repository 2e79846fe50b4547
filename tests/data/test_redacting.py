"""After `redact`, the content is in none of the store's bytes and in nothing that is served."""

import json

import pytest

from harness.model import APIS, SUMMARY, Call, Hold, HttpError, Say, Think
from talkway.conversation.fold import fold
from talkway.conversation.state import State, from_checkpoint
from talkway.hub import Log
from talkway_store import Key

SECRET = "ZX-4111-QQ"
COMPACTING = {"strategy": "compaction", "keep_recent": 1}


async def lookup(card: int = 0, size: int = 1) -> str:
    """Looks up."""
    return SECRET * size


@pytest.fixture
async def olga(store, start_on):
    tools = [{"name": "pay", "approval": True}]
    node = await start_on(store, [lookup, pay], context=COMPACTING, tools=tools)
    olga = await node.join("olga", "app")
    olga.node = node
    return olga


async def pay() -> str:
    """Pays."""


async def assert_erases(olga, store, model, record):
    assert SECRET.encode() in store.bytes()
    await olga.ok("redact", record=record)
    assert SECRET.encode() not in store.bytes()

    node, key = olga.node, Key("", "c")
    state, checkpoint = State(), await node.gateway.store.checkpoint(key)
    async for stored in Log(node.gateway.store, key).scan(1, checkpoint.cursor.seq):
        state = fold(state, stored)
    assert state.shared == from_checkpoint(checkpoint.payload).shared
    late = await node.join("olga", "operator")
    assert SECRET not in json.dumps([late.frames, await node.get("/v1/conversations")])
    assert (await olga.ask("Still there?"))["outcome"] == "completed"
    assert SECRET not in json.dumps(model.requests[-1])


async def compact(olga, ending):
    for _ in range(3):
        await olga.ok("append-message", content="Some words. " * 200)
    await olga.record(ending, compaction=(await olga.ok("compact"))["compaction"])


async def test_a_message_its_file_and_what_repeats_them(olga, store, model):
    async with olga.node.http("olga", "app") as http:
        upload = await http.post(f"/v1/conversations/c/files?name={SECRET}.txt", content=SECRET)
        content = [{"type": "text", "text": f"My card is {SECRET}."}, upload.json()]
        message = {"id": "m", "content": content, "context": {"card": SECRET}}
        await olga.ask(**message)
        printed = json.loads((await olga.node.gateway.store.all_ids(Key("", "c")))["m"])[2]
        model.reply(Say(json.dumps(SUMMARY | {"state": [SECRET]}), ""), json=True)
        await compact(olga, "compaction-completed")
        model.reply(HttpError(401, body={"error": {"message": f"Bad: {SECRET}"}}), json=True)
        await compact(olga, "compaction-failed")
        model.reply(HttpError(401, body={"error": {"message": f"Bad: {SECRET}"}}))
        await olga.ask("Go on")

        await assert_erases(olga, store, model, "m")
        assert printed.encode() not in store.bytes()
        path = f"/v1/conversations/c/files/{upload.json()['fileId']}"
        assert (await http.get(path)).status_code == 404


async def test_the_newest_message_and_a_late_resend_of_it(olga, store, model):
    ack = await olga.ok("append-message", id="m", content=SECRET)
    await assert_erases(olga, store, model, "m")
    assert await olga.ok("append-message", id="m", content=SECRET) == ack
    assert SECRET.encode() not in store.bytes()


async def test_a_late_resend_of_a_message_whose_file_is_gone(olga, store, model):
    async with olga.node.http("olga", "app") as http:
        upload = await http.post("/v1/conversations/c/files?name=card.txt", content=SECRET)
    content = [upload.json()]
    ack = await olga.ok("append-message", id="m", content=content)
    await assert_erases(olga, store, model, "m")
    assert await olga.ok("append-message", id="m", content=content) == ack
    assert await olga.refused("append-message", id="new", content=content) == "not_found"


async def test_a_title(olga, store, model):
    await olga.ok("create-conversation", id="m", title=SECRET, metadata={"card": SECRET})
    await assert_erases(olga, store, model, "m")


async def test_an_answer_and_its_reasoning(olga, store, model):
    model.reply(Think(SECRET), Say(SECRET))
    await olga.ask("Go")
    await assert_erases(olga, store, model, olga.records("assistant-message")[0]["id"])


async def test_a_result_that_became_a_file(olga, store, model):
    model.reply(Call("lookup", {"size": 30_000}))
    await olga.ask("Go")
    await assert_erases(olga, store, model, olga.records("tool-result")[0]["id"])


async def test_arguments_and_the_refusal_that_quotes_them(olga, store, model):
    model.reply(Call("lookup", {"card": SECRET}))
    await olga.ask("Go")
    await assert_erases(olga, store, model, olga.records("tool-call")[0]["id"])


async def test_the_reason_for_a_denial(olga, store, model):
    model.reply(Call("pay"))
    await olga.ok("send-message", content="Go")
    operator, wait = await olga.node.connect("omar", "operator"), await olga.record("wait")
    await operator.ok("resume", id="m", wait=wait["id"], decision="deny", reason=SECRET)
    await olga.record("run-ended")
    await assert_erases(olga, store, model, "m")


async def test_a_failure_in_a_providers_words(olga, store, model):
    model.reply(HttpError(401, body={"error": {"message": f"Bad: {SECRET}"}}))
    await assert_erases(olga, store, model, (await olga.ask("Go"))["id"])


async def test_another_node_tells_its_subscribers_and_forgets(redis, start_on):
    here, there = await start_on(redis), await start_on(redis)
    ada = await there.join("ada")
    await ada.ok("append-message", id="m", content=SECRET)
    await (await here.connect("olga", "operator")).ok("redact", record="m")
    await ada.record("redaction", record="m")

    late = await there.join("olga", "operator")
    await late.subscribe("inbox")
    await late.ok("append-message", content=[{"type": "text", "text": "Next"}])
    assert SECRET not in json.dumps([late.frames, await ada.ok("history")])
    assert SECRET.encode() not in redis.bytes()


async def test_a_failure_in_an_agents_own_words(store, start_on):
    node = await start_on(store)
    app, worker = await node.connect("shop", "app"), await node.connect("bot", "agent")
    await app.ok("create-conversation", agent="own")
    run = (await app.ok("send-message", content="Go"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    error = {"code": "declined", "message": f"The card {SECRET} was declined."}
    await worker.ok("end-run", claim=claim, outcome="failed", error=error)
    await app.ok("redact", record=(await node.records())[-1]["id"])

    assert (await node.records())[-2]["error"] == {"code": "declined", "message": ""}
    assert SECRET.encode() not in store.bytes()


@pytest.mark.parametrize("order", [("original", "edit"), ("edit", "original")])
async def test_a_file_goes_with_the_last_record_that_names_it(olga, store, model, order):
    async with olga.node.http("olga", "app") as http:
        part = (await http.post("/v1/conversations/c/files?name=a.txt", content=SECRET)).json()
        await olga.ask([{"type": "text", "text": "Wrnog"}, part], id="original")
        await olga.ask([{"type": "text", "text": "Wrong"}, part], id="edit", supersedes="original")
        path = f"/v1/conversations/c/files/{part['fileId']}"

        await olga.ok("redact", record=order[0])
        assert (await http.get(path)).text == SECRET
        await assert_erases(olga, store, model, order[1])
        assert (await http.get(path)).status_code == 404


async def test_the_list_keeps_the_preview_of_what_is_left(olga):
    for name in ("first", "second", "third"):
        await olga.ok("append-message", id=name, content=name)
    for name, left in (("first", "third"), ("third", "second"), ("second", "")):
        seq = (await olga.ok("redact", record=name))["seq"]
        [listed] = (await olga.node.get("/v1/conversations"))["conversations"]
        assert (listed["preview"], listed["redactionSeq"]) == (left, seq)


async def test_the_compaction_channel_hears_of_it_live_and_on_resuming(olga):
    channel = "conversations/c/compaction"
    await olga.ok("append-message", id="m", content=SECRET)
    live, late = [await olga.node.connect("omar", "operator") for _ in range(2)]
    cursor = (await live.subscribe(channel))["cursor"]
    await olga.ok("redact", record="m")
    await late.subscribe(channel, after=cursor)
    for peer in (live, late):
        assert (await peer.record("redaction"))["record"] == "m"


async def test_only_the_command_that_wrote_the_record_loses_its_fingerprint(olga):
    await olga.ask("Go", id="m")
    await olga.ok("redact", record=olga.records("run-started")[0]["id"])
    assert await olga.refused("send-message", id="m", content="Other words") == "id_conflict"


async def test_an_error_that_was_on_its_way(olga, store, model):
    model.reply(hold := Hold(), HttpError(401, body={"error": {"message": f"Bad: {SECRET}"}}))
    await olga.ok("send-message", id="m", content=SECRET)
    await hold.reached.wait()
    await olga.ok("redact", record="m")
    hold.release()
    assert (await olga.record("run-ended"))["error"]["message"]
    assert SECRET.encode() not in store.bytes()


async def test_an_agents_state_that_was_on_its_way_and_a_queued_messages_claims(store, start_on):
    node = await start_on(store, auth={"tool_claims": ["card"]})
    app, worker = await node.connect("shop", "app"), await node.connect("bot", "agent")
    await app.ok("create-conversation", owner="ada", agent="own")
    run = (await app.ok("send-message", content="Go"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    await (await node.connect("ada", card=SECRET)).ok("send-message", id="m", content="Queued")
    await app.ok("redact", record="m")
    await worker.ok("finish-message", claim=claim, content="So", providerState={"seen": SECRET})
    await worker.ok("release-run", claim=claim, checkpoint={"seen": SECRET})
    await app.ok("cancel", run=run)
    assert SECRET.encode() not in store.bytes()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("when", ["while the model writes", "while a person decides"])
async def test_a_run_goes_on_without_its_signature(sqlite, start_on, model, api, when):
    model.reply(Think("Hm."), hold := Hold(), Call("pay"))
    tools = [{"name": "pay", "approval": True}]
    node = await start_on(sqlite, [pay], model={"api": api}, tools=tools)
    olga = await node.join("olga", "operator")
    await olga.ok("append-message", id="m", content=SECRET)
    await olga.ok("send-message", content="Go")
    await hold.reached.wait()
    if when == "while a person decides":
        hold.release()
        await olga.record("wait")
    await olga.ok("redact", record="m")
    hold.release()
    await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="approve")
    assert (await olga.record("run-ended"))["outcome"] == "completed"
    assert not any(message.signatures for message in model.prompts[-1].messages)
