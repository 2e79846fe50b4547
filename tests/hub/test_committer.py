"""The committer and its steps, without a transport."""

import asyncio

import pytest

from talkway.conversation.actor import Actor
from talkway.files import Upload
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable
from talkway_store.common import TAIL_ENTRIES
from tests.hub.conftest import KEY, Gate

ADA = Actor(id="ada", role="user")
OLGA = Actor(id="olga", role="operator")
BOT = Actor(id="bot", role="agent")


def append(parts, id=None, content="Words", **fields):
    return parts.submit(ADA, c.AppendMessage, id, content=content, **fields)


async def code_of(outcome):
    with pytest.raises(TalkwayError) as refusal:
        await outcome
    return refusal.value.code


async def outage():
    raise StoreUnavailable("Down.")


async def test_queued_commands_share_an_append_and_a_refusal_spoils_none(hub):
    first, refused = append(hub, "a"), hub.submit(ADA, c.Cancel, run="none")
    second, resent = append(hub, "b"), append(hub, "a")
    assert [ack.seq for ack in await asyncio.gather(first, second, resent)] == [2, 3, 2]
    assert (await code_of(refused), hub.store.calls["append"]) == ("run_ended", 1)


async def test_the_loser_of_a_race_is_decided_again_on_the_new_state(hub, other):
    run = (await hub.submit(ADA, c.SendMessage, content="Go")).run
    hub.store.before["append"] = lambda: other.submit(BOT, c.ClaimRun, run=run)
    assert await code_of(hub.submit(BOT, c.ClaimRun, run=run)) == "run_taken"
    assert [record.kind for record in await hub.records()].count("run-claimed") == 1


async def test_after_a_lost_reply_the_resend_gets_the_first_ack(hub):
    hub.store.after["append"] = outage
    assert await code_of(append(hub, "a")) == "unavailable"
    assert (await append(hub, "a")).seq == 2
    assert await code_of(append(hub, "a", "Other words")) == "id_conflict"
    assert len(await hub.records()) == 2


async def test_an_outage_fails_the_whole_queue_so_that_resends_keep_their_order(hub):
    later = []

    async def queue_another_and_fail():
        later.append(append(hub, lane="socket"))
        await outage()

    hub.store.before["append"] = queue_another_and_fail
    assert await code_of(append(hub, lane="socket")) == "unavailable"
    assert (await code_of(later[0]), await hub.records()) == ("unavailable", [])


async def test_a_command_steps_aside_for_its_cause_or_gives_up(hub):
    effect = append(hub, "effect", causes=["cause"], lane="socket")
    cause = append(hub, "cause", lane="socket")
    assert ((await cause).seq, (await effect).seq) == (2, 3)
    assert await code_of(append(hub, causes=["never"])) == "missing_cause"


async def test_a_step_holds_up_its_lane_but_no_other_and_no_cancel(hub):
    run = (await hub.submit(ADA, c.SendMessage, content="Go")).run
    gate = hub.inputs.gate = Gate()
    slow = hub.submit(ADA, c.SendMessage, "slow", content="More", lane="socket")
    behind = append(hub, "behind", lane="socket")
    await gate.reached.wait()
    await append(hub, "beside")
    await hub.submit(ADA, c.Cancel, "cancel", run=run, lane="socket")
    gate.open.set()
    await asyncio.gather(slow, behind)
    order = [record.id for record in await hub.records() if not record.id.startswith("tw_")]
    assert order[1:] == ["beside", "cancel", "slow", "behind"]


async def test_no_step_is_taken_for_a_resend_or_without_access(hub):
    first = await hub.submit(ADA, c.SendMessage, "m", content="Go")
    gate = hub.inputs.gate = Gate()
    assert await hub.submit(ADA, c.SendMessage, "m", content="Go") == first
    stranger = hub.submit(Actor(id="eve", role="user"), c.SendMessage, content="Go")
    assert (await code_of(stranger), gate.reached.is_set()) == ("forbidden", False)


async def test_a_redaction_reads_a_long_log_once_and_holds_nobody_up(hub, other):
    await append(other, "early", "Secret")
    await asyncio.gather(*(append(other) for _ in range(4 * TAIL_ENTRIES)))
    run = (await hub.submit(ADA, c.SendMessage, content="Go")).run
    gate = Gate()
    hub.store.after["read"] = lambda: rearm(hub, gate)
    redaction = hub.submit(OLGA, c.Redact, record="early", lane="console")
    await gate.reached.wait()
    await hub.submit(OLGA, c.Cancel, run=run, lane="console")
    await append(hub)

    async def lose_the_race():
        await append(other)
        hub.store.calls.clear()

    hub.store.before["append"] = lose_the_race
    gate.open.set()
    await redaction
    assert hub.store.calls["tail"] + hub.store.calls["read"] <= 3
    assert (await hub.records())[1].content == []


async def rearm(hub, gate):
    """The committer's own read of the target comes first, under its lock. The step's is next."""
    hub.store.after["read"] = gate.hold


async def test_a_redaction_does_not_bring_back_what_another_erased_meanwhile(hub, other):
    run = (await hub.submit(ADA, c.SendMessage, "asked", content="First secret")).run
    claim = (await hub.submit(BOT, c.ClaimRun, run=run)).claim
    answer = {"content": "Second secret", "provider_state": {"signature": "x"}}
    message = (await hub.submit(BOT, c.FinishMessage, claim=claim, **answer)).message
    hub.store.before["append"] = lambda: other.submit(OLGA, c.Redact, record=message)
    await hub.submit(OLGA, c.Redact, record="asked")
    stored = await hub.store.read(KEY, 1, 100, max_bytes=10**6)
    assert not [entry for entry in stored if b"secret" in entry.payload]


async def attached(parts):
    await append(parts)
    [part] = await parts.files.upload(parts.live, "ada", [Upload(b"Text", "text/plain", "a.txt")])
    await append(parts, "original", [part])
    return part


async def test_a_file_that_is_attached_again_during_its_redaction_stays(hub, other):
    part = await attached(hub)
    hub.store.before["append"] = lambda: append(other, content=[part])
    await hub.submit(OLGA, c.Redact, record="original")
    assert await hub.files.data(KEY, part.file_id) == b"Text"


async def test_a_file_that_is_erased_while_it_is_attached_again_is_refused(hub, other):
    part = await attached(hub)
    hub.store.after["get_blob"] = lambda: other.submit(OLGA, c.Redact, record="original")
    assert await code_of(append(hub, content=[part])) == "not_found"
