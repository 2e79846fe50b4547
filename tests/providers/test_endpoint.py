import asyncio
import base64
import socket
from contextlib import aclosing, asynccontextmanager

import pytest
from pydantic import HttpUrl, SecretStr
from yarl import URL

from talkway.agent.providers import ProviderError
from talkway.agent.providers.dialect import bearer
from talkway.agent.providers.endpoint import Endpoint, proxy_for

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}"
REFUSED = b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n"


@asynccontextmanager
async def listening(reply=OK):
    """Gives its address, and the heads of the requests that it got."""
    heads = []

    async def answer(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        await reader.readexactly(2 if heads[-1].startswith("POST") else 0)
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


async def post(url, headers=bearer):
    endpoint = Endpoint(HttpUrl(url), SecretStr("the-key"), headers, 60)
    async with aclosing(endpoint), endpoint.post("embeddings", {}) as reply:
        return await reply.read()


@pytest.mark.parametrize(("exempt", "is_proxied"), [("other.example", True), ("127.0.0.1", False)])
async def test_the_usual_variables_name_a_proxy(monkeypatch, exempt, is_proxied):
    async with listening() as (proxy, proxied), listening() as (provider, direct):
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        monkeypatch.setenv("no_proxy", exempt)
        assert await post(f"http://{provider}/v1") == b"{}"
    [head] = proxied if is_proxied else direct
    assert head.startswith(f"POST {f'http://{provider}' * is_proxied}/v1/embeddings ")
    assert not (direct if is_proxied else proxied)


async def test_a_proxy_that_tunnels_gets_its_own_login_and_not_the_key(monkeypatch):
    async with listening(REFUSED) as (proxy, heads):
        monkeypatch.setenv("https_proxy", f"http://ada:safe@{proxy}")
        monkeypatch.setenv("no_proxy", "other.example")
        with pytest.raises(ProviderError):
            await post(f"https://{proxy}/v1", lambda key: bearer(key) | {"x-api-key": key})
    assert heads[0].startswith("CONNECT ")
    assert f"Basic {base64.b64encode(b'ada:safe').decode()}" in heads[0]
    assert "the-key" not in heads[0]


@pytest.mark.parametrize("exempt", ["::1", "[::1]:8000", "http://[::1]:8000"])
def test_an_address_is_exempt_from_the_proxy_however_it_is_written(monkeypatch, exempt):
    monkeypatch.setenv("http_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", f"other.example, {exempt}")
    assert proxy_for(URL("http://[::1]:8000/v1")) is None
    assert proxy_for(URL("http://[::2]:8000/v1")) == "http://proxy.example:3128"


async def test_a_login_in_the_url_takes_the_place_of_the_key():
    async with listening() as (provider, heads):
        await post(f"http://ada:s%40fe@{provider}/v1")
    assert f"Basic {base64.b64encode(b'ada:s@fe').decode()}" in heads[0]
    assert "the-key" not in heads[0]


async def test_the_cause_of_a_failure_has_no_secret():
    async with listening(b"not HTTP\r\n\r\n") as (provider, _):
        with pytest.raises(ProviderError) as raised:
            await post(f"http://{provider}/v1?key=in-the-query")
    assert raised.value.code == "provider_unavailable"
    assert "the-key" not in raised.value.detail
    assert "in-the-query" not in raised.value.detail


async def test_a_connection_that_times_out_does_not_quote_the_query(monkeypatch):
    monkeypatch.setattr("talkway.agent.providers.endpoint.CONNECT_TIMEOUT_S", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(ProviderError) as raised:
        await post(f"https://127.0.0.1:{mute.getsockname()[1]}/v1?key=in-the-query")
    assert "Timeout" in raised.value.detail
    assert "in-the-query" not in raised.value.detail
