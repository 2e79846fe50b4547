import secrets
from collections import defaultdict

import pytest

from harness.archives import archives
from harness.redis import RedisServer
from harness.redis_setups import ClusterSetup, SentinelSetup
from loadtests.simulate.server import Server
from loadtests.simulate.store import MemoryStore
from talkway_store import create_store
from tests.store.kit import Ears, Words
from tests.store.tiers import Tiers, hurry

SERVERS = ["redis", "valkey", "sentinel", "cluster"]
ARCHIVES = ["redis-sqlite", "redis-postgres", "cluster-postgres"]
"""Each log leaves for the archive as soon as it can."""
MEMORY = "memory://"
"""The simulation's store."""


@pytest.fixture(scope="package")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="package")
def valkey(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("valkey"), program="valkey-server") as server:
        yield server


@pytest.fixture(scope="package")
def sentinel(tmp_path_factory):
    with SentinelSetup(tmp_path_factory.mktemp("sentinel")) as setup:
        # On a busy machine a slow answer must not start a failover under the other tests.
        setup.sentinel.command("SENTINEL", "SET", "main", "down-after-milliseconds", 600_000)
        yield setup


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with ClusterSetup(tmp_path_factory.mktemp("cluster")) as setup:
        yield setup


@pytest.fixture
def prefix():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def connect(prefix):
    """Opens stores under this test's own prefix, and closes them after it."""
    stores, in_memory = [], defaultdict(Server)

    async def connect(url, listener=None, *, create=True, **options):
        options = {"prefix": prefix} | options
        if url == MEMORY:
            store = MemoryStore(in_memory[options["prefix"]])
        elif isinstance(url, Tiers):
            archive = await url.archive_for(options["prefix"])
            store = create_store(url.live, archive=archive, idle_s=0, indexer=Words(), **options)
            hurry(store)
        else:
            store = create_store(url, indexer=Words(), **options)
        stores.append(store)
        await store.open(listener, create=create)
        return store

    yield connect
    for store in stores:
        await store.close()


@pytest.fixture(params=["sqlite", "memory", *SERVERS, *ARCHIVES])
def url(request):
    return _url_of(request)


@pytest.fixture(params=["sqlite", "redis-sqlite", "redis-postgres"])
def indexed_url(request):
    """Each back end that can search."""
    return _url_of(request)


@pytest.fixture(params=["memory", *SERVERS, "redis-sqlite"])
def shared_url(request):
    """Each back end that several gateways can share."""
    return _url_of(request)


def _url_of(request):
    live, _, archive = request.param.partition("-")
    if live == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path')}/talkway.db"
    url = MEMORY if live == "memory" else request.getfixturevalue(live).url
    return Tiers(url, archives(request, archive)) if archive else url


@pytest.fixture
def ears():
    return Ears()


@pytest.fixture
async def store(connect, url, ears):
    return await connect(url, ears)


@pytest.fixture
async def other(connect, url):
    """A second node on the same data."""
    return await connect(url)
