"""What a Redis store checks when it opens: the login, TLS, the server and the stored format."""

import pytest
import trustme

from talkway_store import StoreError
from tests.store.kit import KEY, Ears, grow, payloads
from tests.support.redis import RedisServer
from tests.support.waiting import eventually, free_port


async def assert_works(connect, url):
    """Commands and news go over connections of their own, and each must get in."""
    ears = Ears()
    watcher = await connect(url, ears)
    await watcher.watch([KEY])
    await grow(await connect(url), b"a")
    await eventually(lambda: ears.news)
    assert await payloads(watcher) == [b"a"]


async def test_a_password_is_sent_and_never_repeated(connect, own_redis):
    own_redis.command("CONFIG", "SET", "requirepass", "p@ss/hunter2")
    address = f"127.0.0.1:{own_redis.port}"
    await assert_works(connect, f"redis://:p%40ss%2Fhunter2@{address}")
    for login in ("", ":hunter2@", "ann:hunter2@"):
        with pytest.raises(StoreError, match=r"(?i)password|authentic") as refusal:
            await connect(f"redis://{login}{address}")
        assert "hunter2" not in str(refusal.value)


async def test_a_user_needs_only_the_prefix_and_no_dangerous_command(connect, own_redis, prefix):
    rules = (f"~{prefix}:*", f"&{prefix}:*", "+@all", "-@dangerous")
    own_redis.command("ACL", "SETUSER", "talkway", "on", ">secret", *rules)
    own_redis.command("ACL", "SETUSER", "default", "off")
    url = f"redis://talkway:secret@127.0.0.1:{own_redis.port}"
    await assert_works(connect, url)
    [warning] = await (await connect(url, opened=False)).open()
    assert "durability is unknown" in warning


async def test_tls_checks_the_server_and_shows_the_clients_certificate(connect, tmp_path):
    authority, port = trustme.CA(), free_port()
    ca, own = tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    files = ("--tls-ca-cert-file", ca, "--tls-cert-file", own, "--tls-key-file", own)
    options = f"ssl_certfile={own}&ssl_keyfile={own}"
    with RedisServer(tmp_path, "--tls-port", port, "--requirepass", "secret", *files):
        url = f"rediss://:secret@127.0.0.1:{port}?{options}"
        await assert_works(connect, f"{url}&ssl_ca_certs={ca}")
        with pytest.raises(StoreError, match="certificate verify failed"):
            await connect(url)
        with pytest.raises(StoreError, match="Hostname mismatch"):
            await connect(f"{url}&ssl_ca_certs={ca}".replace("127.0.0.1", "localhost"))
        with pytest.raises(StoreError, match="Can't use Redis"):
            await connect(f"rediss://:secret@127.0.0.1:{port}?ssl_ca_certs={ca}")
        ca.write_text("not a certificate")
        with pytest.raises(StoreError, match=r"(?i)certificate"):
            await connect(f"{url}&ssl_ca_certs={ca}")


@pytest.mark.parametrize(
    ("settings", "weaknesses"),
    [
        ((), []),
        (("appendfsync", "everysec"), ["appendfsync everysec"]),
        (("appendonly", "no"), ["appendonly no"]),
        (("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru"), ["policy allkeys-lru"]),
        (("maxmemory", "1gb", "maxmemory-policy", "volatile-lru"), []),
    ],
)
async def test_each_setting_that_can_lose_writes_gets_a_warning(
    connect, own_redis, settings, weaknesses
):
    own_redis.command("CONFIG", "SET", "appendfsync", "always")
    if settings:
        own_redis.command("CONFIG", "SET", *settings)
    warnings = await (await connect(own_redis.url, opened=False)).open()
    for weakness, warning in zip(weaknesses, warnings, strict=True):
        assert weakness in warning


async def test_another_format_or_shard_count_is_refused(connect, redis, prefix):
    await connect(redis.url, shards=4)
    with pytest.raises(StoreError, match="created with 4 shards, not 16"):
        await connect(redis.url)
    redis.command("SET", f"{prefix}:{{0}}:format", "2 16")
    with pytest.raises(StoreError, match="format version 2"):
        await connect(redis.url)


async def test_a_url_for_another_kind_of_server_gets_advice(connect, redis, sentinel, cluster):
    for url, advice in [
        (cluster.nodes[0].url, r"redis\+cluster://"),
        (sentinel.sentinel.url, r"redis\+sentinel://"),
        (sentinel.replica.url, "name its primary"),
        (sentinel.url.replace("/main", "/typo"), "no service named typo"),
        (redis.url.replace("redis:", "redis+cluster:"), "cluster support disabled"),
    ]:
        with pytest.raises(StoreError, match=advice):
            await connect(url)


async def test_a_server_that_is_down_is_named(connect, own_redis):
    own_redis.kill()
    with pytest.raises(StoreError, match=f"Redis at 127.0.0.1:{own_redis.port}"):
        await connect(own_redis.url)
