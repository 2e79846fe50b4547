import pytest
import trustme

from harness.redis import RedisServer
from harness.waiting import eventually, free_port
from talkway_store import StoreError, create_store
from tests.store.kit import Ears, grow, payloads


async def warnings_of(url):
    store = create_store(url)
    warnings = await store.open()
    await store.close()
    return warnings


async def assert_works(connect, url):
    ears = Ears()
    store = await connect(url, ears)
    await store.listen("topic")
    await grow(store, b"a", announcements=[("topic", b"heard")])
    assert await payloads(store) == [b"a"]
    assert await eventually(lambda: ears.messages) == [("topic", b"heard")]


async def test_an_unreachable_server_is_one_line_without_the_password(connect):
    port = free_port()
    with pytest.raises(StoreError, match=f"Can't use Redis at 127.0.0.1:{port}") as refusal:
        await connect(f"redis://:hunter2@127.0.0.1:{port}")
    assert "hunter2" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


async def test_a_password_is_needed_and_checked(connect, tmp_path):
    with RedisServer(tmp_path, "--requirepass", "p@ss/word") as server:
        for login, cause in [("", "(?i)authenticat"), (":hunter2@", "invalid username-password")]:
            with pytest.raises(StoreError, match=cause) as refusal:
                await connect(f"redis://{login}127.0.0.1:{server.port}")
            assert "hunter2" not in str(refusal.value)
        await assert_works(connect, f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}")


async def test_a_user_confined_to_the_prefix_is_enough(connect, own_redis, prefix):
    rights = (f"~{prefix}:*", f"&{prefix}:*", "+@all", "-@dangerous")
    own_redis.command("ACL", "SETUSER", "talkway", "on", ">secret", *rights)
    await assert_works(connect, f"redis://talkway:secret@127.0.0.1:{own_redis.port}")


async def test_tls_checks_the_server_and_shows_the_clients_certificate(connect, tmp_path):
    authority, port = trustme.CA(), free_port()
    ca, pem = tmp_path / "ca.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    files = ("--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", ca)
    with RedisServer(tmp_path, "--tls-port", port, *files):
        with pytest.raises(StoreError, match="certificate verify failed"):
            await connect(f"rediss://127.0.0.1:{port}?ssl_certfile={pem}")
        with pytest.raises(StoreError, match=r"(?i)hostname mismatch"):
            await connect(f"rediss://localhost:{port}?ssl_ca_certs={ca}&ssl_certfile={pem}")
        with pytest.raises(StoreError, match="Can't use Redis"):
            await connect(f"rediss://127.0.0.1:{port}?ssl_ca_certs={ca}")
        await assert_works(
            connect, f"rediss://127.0.0.1:{port}?ssl_ca_certs={ca}&ssl_certfile={pem}"
        )
        ca.write_text("not a certificate")
        with pytest.raises(StoreError, match="no certificate"):
            await connect(f"rediss://127.0.0.1:{port}?ssl_ca_certs={ca}")


async def test_each_weak_setting_gets_a_warning(own_redis):
    for settings, expected in [
        (("appendfsync", "everysec"), ["appendfsync everysec"]),
        (("appendfsync", "always", "maxmemory-policy", "allkeys-lru"), []),
        (("maxmemory", "1gb"), ["maxmemory-policy allkeys-lru"]),
        (("appendonly", "no"), ["appendonly no", "maxmemory-policy allkeys-lru"]),
        (("maxmemory-policy", "volatile-lru"), ["appendonly no"]),
    ]:
        own_redis.command("CONFIG", "SET", *settings)
        warnings = await warnings_of(own_redis.url)
        assert [warning.partition(",")[0] for warning in warnings] == [
            f"Redis has {setting}" for setting in expected
        ]


async def test_durability_is_unknown_where_config_is_blocked(tmp_path):
    with RedisServer(tmp_path, "--rename-command", "CONFIG", "") as server:
        [warning] = await warnings_of(server.url)
    assert "unknown" in warning


async def test_another_shard_count_or_format_is_refused(connect, redis, prefix):
    await connect(redis.url, shards=4)
    with pytest.raises(StoreError, match="created with 4 shards, not 16"):
        await connect(redis.url)
    redis.command("SET", f"{prefix}:{{0}}:format", "3 whatever it holds then")
    with pytest.raises(StoreError, match="format version 3"):
        await connect(redis.url, shards=4)


async def test_a_url_of_the_wrong_kind_says_what_to_change(connect, redis, sentinel, cluster):
    for url, advice in [
        (cluster.nodes[0].url, "start its URL with redis[+]cluster://"),
        (sentinel.sentinel.url, "start its URL with redis[+]sentinel://"),
        (sentinel.replica.url, "name its primary"),
        (sentinel.url + "s", "no service named mains"),
        (redis.url.replace("redis", "redis+cluster"), "cluster support disabled"),
    ]:
        with pytest.raises(StoreError, match=advice):
            await connect(url)


async def test_an_informant_that_is_down_is_passed_over(connect, sentinel, cluster):
    for url in (sentinel.url, cluster.url):
        await assert_works(connect, url.replace("://", f"://127.0.0.1:{free_port()},"))


async def test_database_numbers_share_no_messages(connect, redis, ears):
    ours, theirs = await connect(redis.url, ears), await connect(redis.url[:-1] + "1")
    await ours.listen("topic")
    await grow(theirs, announcements=[("topic", b"theirs")])
    await ours.publish("topic", b"ours")
    assert await eventually(lambda: ears.messages) == [("topic", b"ours")]
    assert await payloads(ours) == []
