"""Delivery, against a real store. The gateway's tests have it from end to end."""

import asyncio
import base64
import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.responses import RedirectResponse, Response

from talkway.config.webhooks import WebhookConfig
from talkway.webhooks import Webhooks
from talkway_protocol.base import Author
from talkway_protocol.erasure import erased
from talkway_protocol.records import Handover, RunEnded, ToolCall, Wait
from talkway_store.factory import create_store
from talkway_store.values import START, Append, Cursor, Key
from tests.support.tools import WEBHOOK_SECRET, endpoint
from tests.support.waiting import eventually, free_port

KEY = Key("acme", "c1")


def stamp(seq, role="agent", age=timedelta()):
    author = Author(id="someone", role=role)
    return {"id": f"r.{seq}", "seq": seq, "author": author, "at": datetime.now(UTC) - age}


def gated_call():
    call = ToolCall(**stamp(1), run="run", name="refund", arguments_json='{"card":"4242"}')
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


async def commit(store, hooks, records, key=KEY):
    payloads = [record.to_json() for record in records]
    change = Append(expected=START, tag="a", payloads=payloads, jobs=hooks.jobs_for(records))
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
        (failed_run(), 1),
        (RunEnded(**stamp(1), run="run", outcome="cancelled"), 0),
    ],
)
def test_only_what_needs_a_person_is_told(record, jobs):
    assert len(webhooks(None, "http://127.0.0.1:9000").jobs_for([record])) == jobs


def test_a_receiver_gets_only_the_events_that_it_names():
    hooks = webhooks(None, "http://127.0.0.1:9000", events=["Run.Failed"])
    assert (len(hooks.jobs_for(gated_call())), len(hooks.jobs_for([failed_run()]))) == (0, 1)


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
        assert not any(b"4242" in job for job in hooks.jobs_for(records).values())
        await commit(store, hooks, records)
        async with running(hooks):
            first = await receiver.received()
            rewrites = {1: erased(call).to_json()}
            change = Append(expected=Cursor(2, "a"), tag="b", payloads=[b"{}"], rewrites=rewrites)
            assert await store.append(KEY, change)
            receiver.released.set()
            second = await receiver.received(2)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert (b"4242" in first.body, b"4242" in second.body) == (True, False)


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
