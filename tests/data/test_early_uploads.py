"""A file can come before its conversation's first record, and must not be forgotten there."""

import base64

import pytest

from talkway.data.erasing import Retention
from talkway_store import StoreUnavailable
from tests.adapters.raw import ENDPOINTS, Refused, events_of, request

SECRET = b"ZX-4111-QQ"
TWO_DAYS_MS = 2 * 86_400_000


def with_files(endpoint, *files, **fields):
    """A first message. Each file is its media type and its bytes."""
    encoded = [(kind, base64.b64encode(data).decode()) for kind, data in files]
    if endpoint == "ag-ui":
        sources = [{"type": "data", "value": data, "mimeType": kind} for kind, data in encoded]
        body = {"content": [{"type": "document", "source": source} for source in sources]}
    else:
        body = {"parts": [{"type": "file", "url": f"data:{k};base64,{d}"} for k, d in encoded]}
    return request(endpoint, {"id": "m", "role": "user"} | body, **fields)


async def erase(node, monkeypatch):
    async with node.http("shop", "app") as http:
        assert (await http.delete("/v1/owners/ada")).json()["conversations"] == 1


async def expire(node, monkeypatch):
    gateway, now = node.gateway, node.gateway.store.now()
    monkeypatch.setattr(gateway.store, "now", lambda: now + TWO_DAYS_MS)
    await Retention(gateway.hub, gateway.store, None).sweep()


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@pytest.mark.parametrize("second", [("image/png", b"No picture"), ("text/plain", b"\xff\xfe")])
async def test_a_refused_file_leaves_no_other_of_its_message(redis, start_on, endpoint, second):
    node = await start_on(redis)
    with pytest.raises(Refused, match="invalid"):
        await events_of(node.url, endpoint, with_files(endpoint, ("text/plain", SECRET), second))
    assert SECRET not in redis.bytes()

    both = with_files(endpoint, ("text/plain", b"One"), ("text/plain", b"Three"))
    await events_of(node.url, endpoint, both)
    assert [part["size"] for part in (await node.records())[1]["content"]] == [3, 5]


async def test_a_refused_message_leaves_no_file(store, start_on):
    node = await start_on(store)
    body = with_files("ai-sdk/chat", ("text/plain", SECRET), context={"page": "x" * 300_000})
    with pytest.raises(Refused, match="too_large"):
        await events_of(node.url, "ai-sdk/chat", body)
    assert SECRET not in store.bytes()


@pytest.mark.parametrize("remove", [erase, expire])
async def test_the_files_of_a_message_lost_in_an_outage_are_found(
    store, start_on, monkeypatch, remove
):
    async def outage(key, change):
        raise StoreUnavailable("Down.")

    node = await start_on(store)
    monkeypatch.setattr(node.gateway.store, "append", outage)
    async with node.http("ada") as http:
        body = with_files("ai-sdk/chat", ("text/plain", SECRET))
        assert (await http.post("/v1/ai-sdk/chat", json=body)).status_code == 503
    assert SECRET in store.bytes()
    await remove(node, monkeypatch)
    assert SECRET not in store.bytes()


async def test_a_later_uploader_does_not_hide_an_earlier_one(store, start_on, monkeypatch):
    node = await start_on(store)
    for sub, data in (("ada", SECRET), ("bob", b"Other")):
        async with node.http(sub) as http:
            (await http.post("/v1/conversations/c/files", content=data)).raise_for_status()
    await erase(node, monkeypatch)
    assert SECRET not in store.bytes()
