import pytest

from harness.archives import DATABASES, archives
from talkway_store import StoreUnavailable, create_store
from tests.store.kit import Words


@pytest.fixture(params=DATABASES)
def new_archive(request):
    return archives(request, request.param)


@pytest.fixture
async def archive(new_archive):
    return await new_archive()


@pytest.fixture
async def unopened(redis, prefix, archive):
    """Makes nodes over this test's archive. Nothing is archived until they `catch_up`."""
    stores = []

    def unopened(url=redis.url, **options):
        options = {"prefix": prefix, "archive": archive, "idle_s": 0, "indexer": Words()} | options
        stores.append(create_store(url, **options))
        return stores[-1]

    yield unopened
    for store in stores:
        await store.close()


@pytest.fixture
def tiered(unopened):
    async def tiered(*url, listener=None, create=True, **options):
        store = unopened(*url, **options)
        await store.open(listener, create=create)
        return store

    return tiered


@pytest.fixture
async def store(tiered):
    return await tiered()


@pytest.fixture
def cut_off(monkeypatch):
    """Takes the archive from one node, until `monkeypatch.undo()`."""

    async def refuse(*_, **__):
        raise StoreUnavailable("It is down.")

    def cut_off(store):
        for name in ("read", "write"):
            monkeypatch.setattr(store._archive._driver, name, refuse)

    return cut_off


@pytest.fixture
def parts(redis, prefix):
    """The names of the keys that a conversation has in Redis."""

    def parts(conversation="c1"):
        keys = redis.command("KEYS", f"{prefix}:*/{conversation}/*")
        return {key.decode().rpartition("/")[2] for key in keys}

    return parts
