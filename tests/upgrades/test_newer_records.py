"""A node that meets what only a newer release can read."""

import hashlib
import io
import json

import pytest

from harness.model import Hold, Say, said_to
from harness.waiting import eventually
from talkway.conversation.fold import skip
from talkway.conversation.state import RECORDS_DIGEST, State, from_checkpoint, to_checkpoint
from talkway.data import importing, lines
from talkway.data.erasing import Retention
from talkway.data.exporting import export
from talkway_protocol import json_schema
from talkway_store import Key, create_store
from tests.protocol.compatibility import forms
from tests.store.kit import grow, head

KEY = Key("", "c")
SKIPPABLE = {"kind": "reaction", "emoji": "+1", "skippable": True}
UNKNOWN = {
    "a kind": {"kind": "run-paused"},
    "a value": {"kind": "handover", "to": "robot"},
    "a part": {"kind": "note", "content": [{"type": "hologram"}]},
    "a setting": {"kind": "settings", "settings": {"whenBusy": "juggle"}},
}


@pytest.fixture
async def newer(tables):
    """Appends a record as a node of a newer release would."""
    settings = tables()
    store = create_store(settings["store"], **settings["redis"])
    await store.open()

    async def append(fields, **changes):
        seq = (await head(store, KEY)).cursor.seq + 1
        [listed] = await store.listed("", "conversations", limit=1)
        overview = json.loads(listed.overview) | {"seq": seq} | changes.pop("overview", {})
        author = {"id": "ada", "role": "user"}
        record = {"id": f"new-{seq}", "seq": seq, "author": author, "at": overview["activeAt"]}
        await grow(
            store,
            json.dumps(record | fields).encode(),
            key=KEY,
            ids={record["id"]: b"%d" % seq},
            listings=dict.fromkeys(["conversations", "owner/ada"], listed.score),
            overview=json.dumps(overview).encode(),
            **changes,
        )
        return record["id"]

    yield append
    await store.close()


async def exported(node):
    await export(node.gateway.store, file := io.BytesIO())
    return file.getvalue()


async def test_a_record_that_is_safe_to_skip_is_passed_over(start, model, newer, tmp_path):
    node = await start(context={"strategy": "compaction", "keep_recent": 1})
    ada, olga = await node.join("ada"), await node.connect("olga", "operator")
    for name in ("a", "b"):
        await ada.ask("Some words. " * 200, id=name)
        skipped = await newer(SKIPPABLE)
    await ada.ask("Still there?", causes=[skipped])
    assert said_to(model)[-1] == "Still there?"
    await ada.record("compaction-completed", compaction=(await olga.ok("compact"))["compaction"])
    await olga.ok("redact", record="a")
    refusal = await olga.call("redact", record=skipped)
    assert (refusal["code"], refusal["retryable"]) == ("unavailable", True)

    late = await (await start()).join("olga", "operator")
    assert late.records() == await node.records()
    assert not late.records("reaction")
    call = late.records("model-call")[-1]
    ranges = call["shown"] + [each for omitted in call["omitted"] for each in omitted["ranges"]]
    accounted = sorted(seq for first, last in ranges for seq in range(first, last + 1))
    assert accounted == list(range(1, call["seq"]))

    file, blank = await exported(node), create_store(f"sqlite:///{tmp_path}/blank.db")
    await blank.open()
    await importing.load(blank, node.gateway.hub.rules, lines.read(io.BytesIO(file)))
    await export(blank, again := io.BytesIO())
    await blank.close()
    assert (file.count(b'"reaction"'), again.getvalue()) == (2, file)


@pytest.mark.parametrize("what", UNKNOWN)
async def test_any_other_is_refused_retryably_and_can_be_exported_and_deleted(start, newer, what):
    node = await start()
    ada = await node.join("ada")
    await ada.ask("Hello")
    unknown = await newer(UNKNOWN[what])
    assert await ada.closed() == 1013

    for each in (node, await start()):
        ada = await each.connect("ada")
        sent = await ada.call("send-message", content="Hello?")
        joined = await ada.call("subscribe", channel="conversations/c")
        for refusal in (sent, joined, await ada.call("history")):
            assert (refusal["code"], refusal["retryable"]) == ("unavailable", True)
            assert "newer release" in refusal["message"]
    assert unknown.encode() in await exported(node)
    async with node.http("shop", "app") as http:
        assert (await http.delete("/v1/conversations/c")).status_code == 204
    assert await ada.refused("send-message", content="Hello?") == "deleted"


async def test_one_behind_a_checkpoint_stops_the_conversation_once_it_is_met(start, newer):
    first = await start()
    await (await first.join("ada")).ask("Hello")
    with first.gateway.hub.holding(KEY) as live:
        checkpoint = to_checkpoint(skip(live.state))
    await newer(UNKNOWN["a part"], checkpoint=checkpoint)

    node = await start()
    with node.gateway.hub.holding(KEY) as live:
        ada = await node.connect("ada")
        await ada.ok("send-message", content="Hello?")
        await eventually(lambda: live.unknown and not node.gateway.load().runs)
        assert await ada.refused("subscribe", channel="conversations/c") == "unavailable"
        assert [
            record.kind async for record in live.log.scan(live.head.seq - 1, live.head.seq)
        ] == ["run-started", "run-claimed"]
    async with node.http("shop", "app") as http:
        assert (await http.delete("/v1/conversations/c")).status_code == 204


def test_a_checkpoint_is_trusted_only_with_the_same_records():
    definitions, roots = json_schema()["$defs"], ("RecordFrame", "ConversationSettings")
    places = sorted(place for root in roots for place, _ in forms(definitions, root))
    digest = hashlib.sha256("\n".join(places).encode()).hexdigest()[:8]
    assert digest == RECORDS_DIGEST, "Put this digest into conversation/state.py."

    checkpoint = to_checkpoint(State(seq=1))
    assert from_checkpoint(checkpoint.replace(digest.encode(), b"another")) is None
    assert from_checkpoint(checkpoint.replace(b'"seq":1', b'"seq":"newer"')) is None


async def test_an_import_names_the_record_that_it_cannot_read(node, newer):
    await (await node.join("ada")).ok("append-message", content="Hello")
    await newer(UNKNOWN["a kind"])
    with pytest.raises(lines.BadExport, match=r"^line 6: record: kind must be .* newer Talkway"):
        await importing.check(node.gateway.store, lines.read(io.BytesIO(await exported(node))))


async def test_a_run_is_let_go_so_that_a_newer_node_can_take_it(node, model, newer):
    model.reply(Say("Half "), hold := Hold())
    ada = await node.join("ada")
    await ada.ok("send-message", content="Go")
    await ada.frame("delta")
    await newer(UNKNOWN["a kind"])

    await hold.closed.wait()
    await eventually(lambda: not node.gateway.hub.holds_leases and not node.gateway.load().runs)


async def test_an_overview_of_a_newer_release_spoils_no_list_and_expires(node, newer, monkeypatch):
    ada = await node.connect("ada")
    await ada.ok("append-message", content="Hello")
    await newer(UNKNOWN["a value"], overview={"handler": "robot"})
    await ada.ok("append-message", conversation="other", content="Hello")
    olga = await node.connect("olga", "operator")
    await olga.subscribe("inbox")
    assert [frame["conversation"] for frame in olga.of_type("inbox")] == ["other"]

    gateway, now = node.gateway, node.gateway.store.now()
    monkeypatch.setattr(gateway.store, "now", lambda: now + 2 * 86_400_000)
    await Retention(gateway.hub, gateway.store, 1).sweep()
    assert await gateway.store.tombstones("") == ["c", "other"]
