"""What only the simulation's store does."""

from tests.store.conftest import MEMORY
from tests.store.kit import KEY, grow


async def test_a_failover_loses_amounts_with_their_append(connect):
    store = await connect(MEMORY)
    await grow(store, amounts={("t", "ann"): 1})
    await grow(store, amounts={("t", "ann"): 10, ("u", "bob"): 1})
    server = store._server
    _, server.logs[KEY] = server.unreplicated.pop()  # As loadtests/simulate/faults.py does.
    assert (await store.totals("acme", "t"), await store.tables("acme")) == ({"ann": 1}, ["t"])
