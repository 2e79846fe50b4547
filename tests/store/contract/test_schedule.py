import asyncio
import time

from harness.waiting import eventually
from talkway_store import START, Job, Key
from tests.store.kit import HOUR_MS, KEY, change, grow, head


async def test_the_time_is_milliseconds_since_the_epoch(store):
    before = time.time() * 1000
    assert before - 5000 < store.now() < time.time() * 1000 + 5000


async def test_the_oldest_passed_deadlines_are_due_until_an_append_drops_them(store):
    keys = [Key(f"tenant{number}", "c") for number in range(8)]
    for age, key in enumerate(keys):
        await grow(store, key=key, deadlines={"lease/1": 100 - age, "far": store.now() + HOUR_MS})
    oldest = [(key, "lease/1") for key in reversed(keys)]
    assert await store.due(99) == oldest
    assert await store.due(3) == oldest[:3]
    await grow(store, key=keys[-1], deadlines={"far": store.now() + HOUR_MS})
    assert await store.due(99) == oldest[1:]


async def test_a_deadline_is_not_due_before_the_stores_time(store):
    at = store.now() + 50
    await grow(store, deadlines={"wait": at})
    await eventually(lambda: store.due(1))
    assert store.now() >= at


async def test_a_renewal_refuses_the_append_that_would_settle_it(store, other):
    cursor = await grow(store, deadlines={"lease": 1, "wait": 1})
    await other.postpone([(KEY, "lease")], HOUR_MS)
    assert not await store.append(KEY, change(cursor, due=["wait", "lease"]))
    assert await store.append(KEY, change(cursor, due=["wait"]))


async def test_a_deadline_only_moves_later_while_it_stands(store):
    await grow(store, deadlines={"renewed": 1, "moved": 1})
    await store.postpone([(KEY, "renewed")], HOUR_MS)
    await store.postpone([(KEY, "renewed"), (KEY, "unknown")], -HOUR_MS)
    await grow(store, deadlines={"renewed": 2, "moved": store.now() + HOUR_MS})
    assert await store.due(9) == []
    await grow(store)
    await grow(store, deadlines={"renewed": 2})
    assert await store.due(9) == [(KEY, "renewed")]


async def test_each_job_goes_to_one_taker(store, other):
    keys = [Key("acme", f"c{number}") for number in range(12)]
    for key in keys:
        await grow(store, key=key, jobs={"hook/1": key.conversation.encode()})
    taken = await store.take_jobs(5, HOUR_MS)
    assert len(taken) == 5
    for jobs in await asyncio.gather(*(node.take_jobs(99, HOUR_MS) for node in [store, other] * 2)):
        taken += jobs
    assert sorted(taken) == sorted(Job(key, "hook/1", key.conversation.encode(), 1) for key in keys)


async def test_a_job_comes_back_until_it_is_finished(store):
    await grow(store, jobs={"hook": b""})
    await grow(store)
    [abandoned] = await store.take_jobs(9, 10)
    [second] = await eventually(lambda: store.take_jobs(9, HOUR_MS))
    await store.retry_job(abandoned, 0)
    assert await store.take_jobs(9, HOUR_MS) == []
    await store.retry_job(second, 0)
    [third] = await store.take_jobs(9, 0)
    assert (abandoned.attempt, second.attempt, third.attempt) == (1, 2, 3)
    await store.finish_job(third)
    await store.retry_job(third, 0)
    assert await store.take_jobs(9, 0) == []


async def test_a_job_that_replaces_another_is_out_of_its_takers_reach(store):
    await grow(store, jobs={"hook": b"old"})
    [old] = await store.take_jobs(9, HOUR_MS)
    await grow(store, jobs={"hook": b"new"})
    [new] = await store.take_jobs(9, 0)
    await store.retry_job(old, HOUR_MS)
    await store.finish_job(old)
    assert await store.take_jobs(9, 0) == [new._replace(attempt=2)]


async def test_only_the_call_that_deletes_leaves_its_jobs(store):
    await grow(store, jobs={"earlier": b"", "gone": b"old"})
    await store.take_jobs(9, 0)
    assert not await store.delete(KEY, expected=START, jobs={"refused": b""})
    assert await store.delete(KEY, jobs={"gone": b"new"})
    assert await store.delete(KEY, jobs={"repeated": b""})
    await store.drop_early_blobs(KEY)

    [job] = await store.take_jobs(9, HOUR_MS)
    assert job == Job(KEY, "gone", b"new", 1)
    await store.retry_job(job, 0)
    assert await store.take_jobs(9, 0) == [job._replace(attempt=2)]
    await store.finish_job(job)
    assert await store.take_jobs(9, 0) == []
    assert (await head(store)).deleted
