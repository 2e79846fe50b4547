"""The draft writer: chunks are stored in order and once, and only then shown."""

import asyncio

import pytest

from harness.waiting import eventually
from talkway.conversation.actor import Actor
from talkway.conversation.rules import RECORD_OVERHEAD
from talkway.hub.workers.drafts import DraftWriter
from talkway.hub.workers.tick import Tick
from talkway_protocol import commands as c
from talkway_protocol.content import text_of
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable
from tests.hub.conftest import Gate

ADA = Actor(id="ada", role="user")
BOT = Actor(id="bot", role="agent")


class Writer(DraftWriter):
    def __init__(self, parts, claim, record_bytes=100_000):
        self.errors, node = [], parts.node
        tick = Tick(parts.store, node.tasks, node.metrics, 0)
        super().__init__(parts.live, claim, tick, record_bytes, self.errors.append)
        self.start()

    def say(self, first, *texts):
        for number, text in enumerate(texts, first):
            self.write(number, "text", text)

    async def stored(self):
        await (barrier := self.barrier())
        self.lift(barrier)


@pytest.fixture
async def claim(hub):
    run = (await hub.submit(ADA, c.SendMessage, content="Go")).run
    return (await hub.submit(BOT, c.ClaimRun, run=run)).claim


def shown(parts):
    return text_of(parts.live.draft.content())


async def outage():
    raise StoreUnavailable("Down.")


async def test_chunks_share_a_write_and_show_only_once_stored(hub, claim):
    writer, gate = Writer(hub, claim), Gate()
    hub.store.before["write_drafts"] = gate.hold
    writer.say(0, "a", "b", "c")
    writer.say(1, "repeated")
    await gate.reached.wait()
    assert shown(hub) == ""
    gate.open.set()
    await writer.stored()
    assert (shown(hub), hub.store.calls["write_drafts"]) == ("abc", 1)


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_failed_write_is_repeated_and_takes_effect_once(hub, claim, when):
    writer = Writer(hub, claim)
    getattr(hub.store, when)["write_drafts"] = outage
    writer.say(0, "a", "b")
    await eventually(lambda: hub.store.calls["write_drafts"])
    writer.say(2, "c")
    await writer.stored()
    await hub.live.sync()
    assert (shown(hub), writer.errors) == ("abc", [])


async def test_a_gap_behind_pending_chunks_is_refused_at_once(hub, claim):
    writer = Writer(hub, claim)
    writer.say(0, "a")
    with pytest.raises(TalkwayError) as refusal:
        writer.say(2, "c")
    assert (refusal.value.code, refusal.value.details) == ("missing_chunk", {"nextChunk": 1})
    writer.say(1, "b", "c")
    await writer.stored()
    assert (shown(hub), writer.gap) == ("abc", None)


async def test_the_store_judges_where_a_new_writer_goes_on(hub, other, claim):
    first = Writer(hub, claim)
    first.say(0, "a", "b")
    await first.stored()
    await other.live.sync()
    second = Writer(other, claim)
    second.say(3, "too far")
    await second.stored()
    assert [error.details for error in second.errors] == [{"nextChunk": 2}]
    second.say(1, "b", "c")
    await second.stored()
    await hub.live.sync()
    assert shown(hub) == "abc"


async def test_chunks_behind_a_barrier_belong_to_the_next_message(hub, claim):
    writer = Writer(hub, claim)
    writer.say(0, "first")
    barrier = writer.barrier()
    writer.say(1, "second")
    await barrier
    await hub.submit(BOT, c.FinishMessage, claim=claim)
    writer.lift(barrier)
    await writer.stored()
    assert (text_of((await hub.records())[-1].content), shown(hub)) == ("first", "second")


async def test_nothing_is_stored_under_a_claim_that_has_ended(hub, other, claim):
    writer = Writer(hub, claim)
    hub.store.before["write_drafts"] = lambda: other.submit(BOT, c.ReleaseRun, claim=claim)
    writer.say(0, "late")
    barrier = writer.barrier()
    await hub.live.until(lambda state: state.claim is None)
    writer.abort()
    await asyncio.wait([barrier])
    await hub.live.sync()
    assert (shown(hub), (await hub.records())[-1].kind) == ("", "run-released")


async def test_a_draft_stops_growing_where_its_record_would_be_full(hub, claim):
    writer = Writer(hub, claim, record_bytes=RECORD_OVERHEAD + 100)
    writer.say(0, "x" * 60, "y" * 60)
    await writer.stored()
    writer.say(2, "z")
    await writer.stored()
    assert (shown(hub), hub.live.draft.truncated) == ("x" * 60 + "y" * 9, True)
