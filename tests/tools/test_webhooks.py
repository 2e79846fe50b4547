"""Delivery, against a real store. The gateway's tests have it from end to end."""

import asyncio
import base64
import contextlib
import json
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import get_args

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.responses import RedirectResponse, Response

from harness.tools import WEBHOOK_SECRET, endpoint
from harness.waiting import eventually, free_port
from talkway.base.clock import from_ms, to_ms
from talkway.config.webhooks import WebhookConfig, WebhookEvent
from talkway.conversation.fold import fold
from talkway.conversation.published import overview
from talkway.conversation.state import State
from talkway.webhooks import Webhooks
from talkway_protocol.base import Author
from talkway_protocol.erasure import erased
from talkway_protocol.records import (
    ConversationCreated,
    Correction,
    Feedback,
    Handover,
    OperatorMessage,
    Redaction,
    Resume,
    RunEnded,
    ToolCall,
    UserMessage,
    Wait,
)
from talkway_store.factory import create_store
from talkway_store.values import START, Append, Cursor, Key

KEY = Key("acme", "c1")
ALL_EVENTS = get_args(WebhookEvent)


def stamp(seq, role="agent", age=timedelta()):
    author = Author(id="someone", role=role)
    at = from_ms(to_ms(datetime.now(UTC) - age))
    return {"id": f"r.{seq}", "seq": seq, "author": author, "at": at}


def gated_call():
    call = ToolCall(**stamp(1), run="run", name="refund", arguments_json='{"card":"ZX-42"}')
    return [call, Wait(**stamp(2), run="run", reason="approval", call=call.id, roles=["operator"])]


def failed_run(seq=1, **stamped):
    return RunEnded(**stamp(seq, **stamped), run="run", outcome="failed")


@pytest.fixture
async def store(tmp_path):
    store = create_store(f"sqlite:///{tmp_path}/talkway.db")
    await store.open()
    yield store
    await store.close()


def webhooks(store, *urls, **table):
    return Webhooks([WebhookConfig(url=url, secret=WEBHOOK_SECRET, **table) for url in urls], store)


def jobs_for(hooks, records):
    """For the events that don't depend on the state."""
    return hooks.jobs_for(records, State(), State())


async def commit(store, hooks, records, key=KEY):
    payloads = [record.to_json() for record in records]
    change = Append(expected=START, tag="a", payloads=payloads, jobs=jobs_for(hooks, records))
    assert await store.append(key, change)


@contextlib.asynccontextmanager
async def running(hooks):
    task = asyncio.create_task(hooks.run())
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.fixture
def finished(store, monkeypatch):
    """The jobs that have been removed from the store."""
    jobs, finish_job = [], store.finish_job

    async def watched(job):
        await finish_job(job)
        jobs.append(job)

    monkeypatch.setattr(store, "finish_job", watched)
    return jobs


@pytest.mark.parametrize(
    ("record", "jobs"),
    [
        (Wait(**stamp(1), run="run", reason="input", roles=["user"]), 1),
        (Wait(**stamp(1), run="run", reason="client-tool", roles=["user"]), 0),
        (Handover(**stamp(1), to="human"), 1),
        (Handover(**stamp(1, "operator"), to="human", assignee="someone"), 0),
        (Handover(**stamp(1, "operator"), to="human", assignee="a-colleague"), 1),
        (Handover(**stamp(1, "operator"), to="agent"), 0),
        (Handover(**stamp(1), to="agent", agent="billing"), 0),
        (failed_run(), 1),
        (RunEnded(**stamp(1), run="run", outcome="completed"), 0),
        (Feedback(**stamp(1, "user"), record="answer", rating="up"), 0),
        (RunEnded(**stamp(1), run="run", outcome="cancelled"), 0),
    ],
)
def test_by_default_only_what_needs_a_person_is_told(record, jobs):
    assert len(jobs_for(webhooks(None, "http://127.0.0.1:9000"), [record])) == jobs


def test_a_receiver_gets_only_the_events_that_it_names():
    hooks = webhooks(None, "http://127.0.0.1:9000", events=["Run.Failed"])
    assert (len(jobs_for(hooks, gated_call())), len(jobs_for(hooks, [failed_run()]))) == (0, 1)


async def test_a_delivery_passes_the_reference_verifier(store, finished):
    records = gated_call()
    async with endpoint() as receiver, running(hooks := webhooks(store, receiver.url)):
        await commit(store, hooks, records)
        request = await receiver.received()
        await eventually(lambda: finished)
    call, wait = (record.to_wire() for record in records)
    assert Webhook(WEBHOOK_SECRET).verify(request.body, dict(request.headers)) == {
        "type": "wait.opened",
        "timestamp": wait["at"],
        "data": {"tenant": "acme", "conversation": "c1", "record": wait, "call": call},
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(base64.b64encode(b"x" * 32).decode()).verify(request.body, dict(request.headers))


async def test_a_retry_keeps_its_id_and_honours_a_redaction(store):
    call, _ = records = gated_call()
    async with endpoint(lambda _: Response(status_code=503)) as receiver:
        hooks = webhooks(store, receiver.hold().url)
        assert not any(b"ZX-42" in job for job in jobs_for(hooks, records).values())
        await commit(store, hooks, records)
        async with running(hooks):
            first = await receiver.received()
            rewrites = {1: erased(call).to_json()}
            change = Append(expected=Cursor(2, "a"), tag="b", payloads=[b"{}"], rewrites=rewrites)
            assert await store.append(KEY, change)
            receiver.released.set()
            second = await receiver.received(2)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert (b"ZX-42" in first.body, b"ZX-42" in second.body) == (True, False)


async def test_receivers_that_hang_or_are_down_delay_no_other(store):
    async with endpoint() as hung, endpoint() as healthy:
        down = f"http://127.0.0.1:{free_port()}"
        hooks = webhooks(store, hung.hold().url, down, healthy.url, timeout_s=30)
        await commit(store, hooks, [failed_run(seq) for seq in range(1, 41)])
        async with running(hooks):
            await healthy.received(40)
            await hung.received(16)
            # None of its requests has timed out, so none of them was waited for.
            assert len(hung.requests) == 16
    assert len({request.headers["webhook-id"] for request in healthy.requests}) == 40


async def test_a_receiver_that_hangs_is_tried_again(store):
    async with endpoint() as receiver:
        hooks = webhooks(store, receiver.hold().url, timeout_s=0.2)
        await commit(store, hooks, [failed_run()])
        async with running(hooks):
            assert (await receiver.received(2)).json()["type"] == "run.failed"


async def test_an_old_event_is_given_up_and_a_redirect_is_not_followed(store, finished):
    async with (
        endpoint() as elsewhere,
        endpoint(lambda _: RedirectResponse(elsewhere.url)) as receiver,
        running(hooks := webhooks(store, receiver.url)),
    ):
        await commit(store, hooks, [failed_run(age=timedelta(hours=25))])
        await eventually(lambda: finished)
    assert (len(receiver.requests), len(elsewhere.requests)) == (1, 0)


async def test_a_job_waits_for_a_node_that_knows_its_receiver(store):
    async with endpoint() as old, endpoint() as new:
        after_deploy = webhooks(store, new.url, old.url)
        await commit(store, after_deploy, [failed_run()])
        async with running(webhooks(store, old.url)):
            await old.received()
        async with running(after_deploy):
            assert (await new.received()).json()["type"] == "run.failed"


async def test_a_number_past_64_bits_is_delivered(store):
    wait = Wait(**stamp(1), run="run", reason="input", roles=["user"], schema={"maximum": 10**20})
    async with endpoint() as receiver, running(hooks := webhooks(store, receiver.url)):
        await commit(store, hooks, [wait])
        assert b'"maximum":100000000000000000000' in (await receiver.received()).body


@pytest.mark.parametrize(("reason", "events"), [("input", 2), ("client-tool", 0)])
def test_a_wait_is_told_as_closed_only_if_it_was_told_as_opened(reason, events):
    wait = Wait(**stamp(1), run="run", reason=reason, roles=["user"])
    resume = Resume(**stamp(2), wait=wait.id, decision="cancelled")
    hooks = webhooks(None, "http://127.0.0.1:9000", events=ALL_EVENTS)
    assert len(jobs_for(hooks, [wait, resume])) == events


async def test_a_closed_wait_comes_with_its_own_newest_correction(store):
    call, wait = gated_call()
    corrections = [
        Correction(**stamp(seq), wait=of, call=call.id, arguments_json=f'{{"euros":{seq}}}')
        for seq, of in [(3, wait.id), (4, wait.id), (5, "another")]
    ]
    resume = Resume(**stamp(6, "operator"), wait=wait.id, decision="approve")
    async with endpoint() as receiver:
        hooks = webhooks(store, receiver.url, events=["wait.closed"])
        await commit(store, hooks, [call, wait, *corrections, resume])
        async with running(hooks):
            data = (await receiver.received()).json()["data"]
    expected = {"record": resume, "wait": wait, "call": call, "correction": corrections[1]}
    assert data == KEY._asdict() | {name: record.to_wire() for name, record in expected.items()}


async def test_a_deletion_is_told_once_and_drops_what_was_pending(store, finished):
    by = Author(id="retention", role="system")
    assert webhooks(store, "http://127.0.0.1:9000").jobs_for_deletion(KEY, by) == {}
    async with endpoint() as receiver:
        hooks = webhooks(store, receiver.url, events=ALL_EVENTS)
        await commit(store, hooks, gated_call())
        await store.delete(KEY, jobs=hooks.jobs_for_deletion(KEY, by))
        async with running(hooks):
            await eventually(lambda: finished)
    await store.delete(KEY, jobs=hooks.jobs_for_deletion(KEY, by))
    assert await store.take_jobs(9, 0) == []
    [event] = (request.json() for request in receiver.requests)
    assert event["type"] == "conversation.deleted"
    assert event["data"] == KEY._asdict() | {"by": {"id": "retention", "role": "system"}}


# customer.waiting. A step is a record without its place and time; the first has `seq` 2.


def says(text="Hello?", **fields):
    content = [{"type": "text", "text": text}]
    return UserMessage, "user", {"content": content, "answer": True} | fields


def replies(seen_seq=None):
    return OperatorMessage, "operator", {"content": [], "seen_seq": seen_seq}


ESCALATES = Handover, "app", {"to": "human"}
ASSIGNS = Handover, "operator", {"to": "human", "assignee": "a-colleague"}
TAKES_OVER = Handover, "operator", {"to": "human", "assignee": "someone"}
HANDS_BACK = Handover, "operator", {"to": "agent"}
EDITS = says("Anyone?", supersedes="r.3", supersedes_seq=3)
REDACTS = Redaction, "operator", {"record": "r.3", "record_seq": 3}


class Desk:
    """Stores a conversation as the hub does, and tells a receiver after five minutes."""

    def __init__(self, store, url="http://127.0.0.1:9000"):
        self.store = store
        self.hooks = webhooks(store, url, events=["customer.waiting"])
        self.state = State()
        self.starts = []
        """The `seq` of each record that left a job."""

    async def add(self, *steps, minutes_ago=0):
        """One append, with a second between its records."""
        before, records = self.state, []
        if not before.seq:
            steps = (ConversationCreated, "user", {"owner": "ada", "agent": "default"}), *steps
        for seq, (kind, role, fields) in enumerate(steps, before.seq + 1):
            age = timedelta(minutes=minutes_ago, seconds=-seq)
            records.append(kind(**stamp(seq, role, age), **fields))
        self.state = reduce(fold, records, before)
        change = Append(
            expected=Cursor(before.seq, "a") if before.seq else START,
            tag="a",
            payloads=[record.to_json() for record in records],
            overview=overview(KEY.conversation, self.state, records).to_json(),
            jobs=self.hooks.jobs_for(records, before, self.state),
        )
        assert await self.store.append(KEY, change)
        self.starts += [json.loads(job)["seq"] for job in change.jobs.values()]


STRETCHES = {
    "the agent has it": ([says()], []),
    "nobody has written": ([TAKES_OVER], []),
    "a message that asks for no answer": ([TAKES_OVER, says(answer=False)], []),
    "more messages": ([TAKES_OVER, says(), says(), says()], [3]),
    "an escalation is passed on": ([ESCALATES, says(), ASSIGNS], [2]),
    "an edit": ([TAKES_OVER, says(), EDITS], [3]),
    "a redaction": ([TAKES_OVER, says(), REDACTS], [3]),
    "a reply, then a message": ([TAKES_OVER, says(), replies(), says()], [3, 5]),
    "a reply leaves a message": ([TAKES_OVER, says(), says(), replies(seen_seq=3)], [3, 5]),
    "a reply saw nothing": ([TAKES_OVER, says(), replies(seen_seq=2)], [3]),
    "a takeover of queued messages": ([says(), says(), TAKES_OVER], [4]),
    "a takeover leaves a message": ([ESCALATES, says(), TAKES_OVER], [2]),
    "a message after a takeover": ([ESCALATES, TAKES_OVER, says()], [2, 4]),
    "handed back and escalated again": ([ESCALATES, HANDS_BACK, ESCALATES], [2, 4]),
}


@pytest.mark.parametrize(("steps", "starts"), STRETCHES.values(), ids=STRETCHES)
async def test_each_stretch_of_waiting_replaces_the_job(store, steps, starts):
    desk = Desk(store)
    for step in steps:
        await desk.add(step)
    assert desk.starts == starts
    assert len(await store.take_jobs(9, 0)) == bool(starts)


@pytest.mark.parametrize(("steps", "starts"), STRETCHES.values(), ids=STRETCHES)
async def test_a_batch_leaves_the_job_that_its_records_would_one_by_one(store, steps, starts):
    desk = Desk(store)
    await desk.add(steps[0])
    if steps[1:]:
        await desk.add(*steps[1:])
    assert desk.starts[-1:] == starts[-1:]


@pytest.mark.parametrize("ending", [replies(), HANDS_BACK], ids=["answered", "handed back"])
async def test_a_customer_who_no_longer_waits_is_not_told_of(store, finished, ending):
    async with endpoint() as receiver:
        desk = Desk(store, receiver.url)
        await desk.add(ESCALATES, says(), minutes_ago=9)
        await desk.add(ending)
        async with running(desk.hooks):
            await eventually(lambda: finished)
    assert receiver.requests == []


async def test_an_edit_keeps_the_time_and_changes_the_text(store):
    async with endpoint() as receiver:
        desk = Desk(store, receiver.url)
        await desk.add(TAKES_OVER, says(), minutes_ago=9)
        since = desk.state.active_at
        await desk.add(EDITS)
        async with running(desk.hooks):
            event = (await receiver.received()).json()
    assert event["data"]["overview"]["preview"] == "Anyone?"
    assert datetime.fromisoformat(event["data"]["overview"]["unansweredSince"]) == since
    assert datetime.fromisoformat(event["timestamp"]) == since + timedelta(minutes=5)


@pytest.mark.parametrize("step", [TAKES_OVER, replies(seen_seq=2)], ids=["takeover", "reply"])
async def test_a_message_that_is_left_gets_its_own_time(store, monkeypatch, step):
    pauses = []

    async def retry_job(job, after_ms):
        pauses.append(after_ms)

    monkeypatch.setattr(store, "retry_job", retry_job)
    async with endpoint() as receiver:
        desk = Desk(store, receiver.url)
        await desk.add(ESCALATES, minutes_ago=9)
        await desk.add(says(), minutes_ago=2)
        await desk.add(step)
        async with running(desk.hooks):
            await eventually(lambda: pauses)
    assert (round(pauses[0] / 60_000), receiver.requests) == (3, [])


async def test_a_stretch_that_begins_during_a_delivery_is_told_too(store):
    async with endpoint() as receiver:
        desk = Desk(store, receiver.hold().url)
        await desk.add(TAKES_OVER, says(), says(), minutes_ago=9)
        async with running(desk.hooks):
            first = await receiver.received()
            await desk.add(replies(seen_seq=3))
            receiver.released.set()
            second = await receiver.received(2)
    assert first.headers["webhook-id"] != second.headers["webhook-id"]
