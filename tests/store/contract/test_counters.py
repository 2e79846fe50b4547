import asyncio

import pytest

from talkway_store import START, Key
from tests.store.kit import KEY, change, grow, payloads

KEYS = [Key("acme", f"c{number}") for number in range(20)]
"""Enough to lie in many shards."""


async def test_amounts_add_up_over_a_tenants_logs(store, other):
    amounts = {("day/1", "ä nn"): 1 << 53, ("day/1", "bob"): -2, ("month", "bob"): 0}
    nodes = zip(KEYS, [store, other] * 10, strict=True)
    await asyncio.gather(*(grow(node, key=key, amounts=amounts) for key, node in nodes))
    await grow(store, amounts={("day/1", "ä nn"): 1})
    await grow(store, key=Key("other", "c1"), amounts={("day/1", "bob"): 5, ("theirs", "x"): 1})

    assert await store.totals("acme", "day/1") == {"ä nn": (20 << 53) + 1, "bob": -40}
    assert await store.totals("acme", "day/1", ["bob", "nobody", "bob"]) == {"bob": -40}
    assert await store.totals("acme", "month") == {"bob": 0}
    assert await store.totals("acme", "day/1", []) == await store.totals("acme", "none") == {}
    assert await store.tables("acme") == ["day/1", "month"]


async def test_amounts_count_once_and_only_with_their_append(store):
    write = change(START, amounts={("t", "n"): 3})
    assert await store.append(KEY, write)
    assert await store.append(KEY, write)
    assert not await store.append(KEY, change(START, amounts={("t", "n"): 10, ("u", "n"): 1}))
    assert (await store.totals("acme", "t"), await store.tables("acme")) == ({"n": 3}, ["t"])


async def test_counters_outlive_their_log(store):
    await grow(store, amounts={("t", "n"): 3})
    await store.delete(KEY)
    await store.drop_early_blobs(KEY)
    assert (await store.totals("acme", "t"), await store.tables("acme")) == ({"n": 3}, ["t"])


async def test_a_counter_goes_on_from_a_value_and_replaces_what_is_no_number(store):
    for name, value in {"restored": b"100", "text": b"many", "padded": b"07"}.items():
        await store.put_value("acme", "t", name, value)
    assert await store.totals("acme", "t") == {"restored": 100}
    for key in (Key("acme", f"c{number}") for number in range(64)):
        await grow(
            store, key=key, amounts={("t", name): 1 for name in ("restored", "text", "padded")}
        )
    assert await store.totals("acme", "t") == {"restored": 164, "text": 64, "padded": 64}


async def test_counters_are_dropped_by_name_or_by_table(store):
    await store.put_value("acme", "t", "ann", b"7")
    for key in [*KEYS, Key("other", "c1")]:
        await grow(store, key=key, amounts={("t", "ann"): 1, ("t", "bob"): 1, ("u", "ann"): 1})
    await store.drop_totals("acme", "t", [])
    await store.drop_totals("acme", "t", ["ann", "nobody"])
    assert await store.totals("acme", "t") == {"bob": 20}
    await store.drop_totals("acme", "t", ["bob"])
    assert await store.tables("acme") == ["u"]
    await store.drop_totals("acme", "u")
    assert (await store.totals("acme", "u"), await store.tables("acme")) == ({}, [])
    assert await store.totals("other", "u") == {"ann": 1}


async def test_very_many_names_fit_in_one_call(store):
    names = [f"n{number}" for number in range(9000)]
    await grow(store, amounts={("t", name): number for number, name in enumerate(names)})
    assert await store.totals("acme", "t", names) == dict(zip(names, range(9000), strict=True))
    await store.drop_totals("acme", "t", names)
    assert await store.tables("acme") == []


@pytest.mark.parametrize("amount", [1.5, True, 1 << 63])
async def test_a_bad_amount_is_refused_before_any_write(store, amount):
    with pytest.raises(ValueError, match="amount"):
        await store.append(KEY, change(START, amounts={("t", "n"): amount}))
    assert await payloads(store) == []
