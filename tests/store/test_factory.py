import pytest

from talkway_store import StoreError, create_store
from talkway_store.redis.url import parse_url


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("", "must start with"),
        ("talkway.db", "must start with"),
        ("postgres://ann:hunter2@db/talkway", "must start with"),
        ("sqlite://talkway.db", "names a file"),
        ("sqlite:///:memory:", "names a file"),
        ("redis://", "must look like redis://"),
        ("redis://:hunter2@host:port", "must look like redis://"),
        ("redis://:hunter2/3@host", "percent-encoded"),
        ("redis://:hunter2#3@host", "percent-encoded"),
        ("redis://one,two", "must look like redis://"),
        ("redis://host/first", "must look like redis://"),
        ("redis+sentinel://:hunter2@host", "/service"),
        ("redis+cluster://host/1", "must look like redis[+]cluster://"),
        ("redis://host?password=hunter2", "unknown option"),
        ("redis://host?ssl_ca_certs=ca.pem", "A rediss URL takes"),
        ("rediss://host?ssl_ca_certs=missing.pem", "ssl_ca_certs names"),
    ],
)
def test_a_bad_url_gets_advice_without_its_password(url, advice):
    with pytest.raises(StoreError, match=advice) as refusal:
        create_store(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("option", [{"prefix": "a{b}"}, {"prefix": ""}, {"shards": 0}])
def test_a_bad_option_is_named(option):
    with pytest.raises(StoreError, match=r"prefix|shard count"):
        create_store("redis://127.0.0.1", **option)


def test_every_part_of_a_url_is_read():
    url = parse_url("REDISS+Sentinel://ann:p%40ss+@one,[::1]:7/my%20set/3?sentinel_password=a+b")
    assert (url.mode, url.service, url.db, url.tls) == ("sentinel", "my set", 3, {})
    assert url.addresses == (("one", 26379), ("::1", 7))
    assert (url.login, url.sentinel_login) == (("ann", "p@ss+"), (None, "a+b"))
    assert "p@ss" not in repr(url)
