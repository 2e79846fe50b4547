import secrets

import pytest

from talkway_store import create_store
from tests.store.kit import Ears
from tests.support.redis import RedisServer
from tests.support.redis_setups import ClusterSetup, SentinelSetup

SERVERS = ["redis", "valkey", "sentinel", "cluster"]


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
    stores = []

    async def connect(url, listener=None, *, create=True, **options):
        store = create_store(url, **{"prefix": prefix} | options)
        stores.append(store)
        await store.open(listener, create=create)
        return store

    yield connect
    for store in stores:
        await store.close()


@pytest.fixture(params=["sqlite", *SERVERS])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/talkway.db"
    return request.getfixturevalue(request.param).url


@pytest.fixture(params=SERVERS)
def shared_url(request):
    """Each back end that several gateways can share."""
    return request.getfixturevalue(request.param).url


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
