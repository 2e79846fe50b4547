"""The contract of `Schedule`, on every back end."""

import asyncio

from talkway_store import Job, Key
from tests.store.kit import HOUR_MS, KEY, change, grow
from tests.support.waiting import eventually


async def test_passed_deadlines_come_oldest_first_until_an_append_drops_them(store):
    keys = [Key(f"tenant-{number}", "c") for number in range(9)]
    for number, key in enumerate(keys):
        deadlines = {"lease": 100 - number, "wait": store.now() + HOUR_MS}
        await grow(store, key=key, deadlines=deadlines)
    assert await store.due(2) == [(keys[8], "lease"), (keys[7], "lease")]
    await grow(store, key=keys[8])
    assert await store.due(99) == [(key, "lease") for key in reversed(keys[:8])]


async def test_a_deadline_passes_on_the_stores_clock(store):
    at = store.now() + 30
    await grow(store, deadlines={"lease": at})
    assert await eventually(lambda: store.due(9)) == [(KEY, "lease")]
    assert store.now() >= at


async def test_a_renewed_deadline_is_neither_settled_nor_moved_back(store):
    await grow(store, deadlines={"lease": 1, "wait": 2})
    await store.postpone([(KEY, "lease"), (KEY, "unknown")], HOUR_MS)
    await store.postpone([(KEY, "lease"), (KEY, "unknown")], 0)
    cursor = await grow(store, deadlines={"lease": 1, "wait": 2})
    assert await store.due(9) == [(KEY, "wait")]
    assert not await store.append(KEY, change(cursor, due=["wait", "lease"]))
    assert not await store.append(KEY, change(cursor, due=["unknown"]))
    assert await store.append(KEY, change(cursor, due=["wait"]))


async def test_each_job_goes_to_one_taker(store, other):
    jobs = [Job(Key("acme", f"c{number}"), "hook/1", b"%d" % number, 1) for number in range(12)]
    for job in jobs:
        await grow(store, key=job.key, jobs={job.name: job.payload})
    taken = await asyncio.gather(*(node.take_jobs(99, HOUR_MS) for node in [store, other] * 2))
    assert sorted(job for batch in taken for job in batch) == sorted(jobs)


async def test_a_job_comes_back_until_it_is_finished(store):
    await grow(store, jobs={"hook": b"body"})
    await grow(store)
    [abandoned] = await store.take_jobs(9, 0)
    [second] = await store.take_jobs(9, HOUR_MS)
    await store.retry_job(abandoned, 0)
    assert await store.take_jobs(9, 0) == []
    await store.retry_job(second, 0)
    [third] = await store.take_jobs(9, 0)
    assert third == Job(KEY, "hook", b"body", 3)
    await store.finish_job(third)
    await store.retry_job(third, 0)
    assert await store.take_jobs(9, 0) == []
