"""Posts to a provider's server, with bounds on every wait and on all that is read.

It uses aiohttp, since reading a token is most of that token's cost, and httpx takes far longer.
"""

import asyncio
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from functools import cached_property

import aiohttp
from pydantic import HttpUrl, SecretStr
from pydantic_core import to_json
from yarl import URL

from talkway.agent.providers import failures
from talkway.agent.providers.failures import PassingError
from talkway.agent.providers.interface import Pacing, ProviderError, ProviderTimeout
from talkway.agent.providers.retries import asked_wait_s
from talkway.base.requests import tls_context
from talkway.base.streams import read_at_most
from talkway.base.traces import trace_headers
from talkway.base.unicode import mend
from talkway_protocol.base import JsonObject

CONNECT_TIMEOUT_S = 10
DRAIN_TIMEOUT_S = 0.25
MAX_BODY_BYTES = 16 * 1024 * 1024

_NO_EVENT_STREAM = "it is not an event stream. Check the base URL and the API"
_KEEP_ALIVE_S = 5
"""A POST isn't sent twice, so an idle connection must be dropped before its server drops it."""


class Endpoint:
    """A provider's server, with its key."""

    def __init__(
        self,
        base_url: HttpUrl,
        api_key: SecretStr | None,
        headers: Callable[[str | None], dict[str, str]],
        timeout_s: float,
    ) -> None:
        self._base_url = URL(str(base_url), encoded=True)
        self._proxy = proxy_for(self._base_url)
        self._timeout_s = timeout_s
        self._api_key = api_key.get_secret_value() if api_key else None
        self._headers = {"content-type": "application/json", "accept-encoding": "identity"}
        # As in other clients, a login in the URL takes the place of the key's header.
        own = headers(self._api_key).items()
        has_login = self._base_url.raw_user or self._base_url.raw_password
        self._headers |= {k: v for k, v in own if not (has_login and k == "authorization")}

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @asynccontextmanager
    async def post(
        self, path: str, body: JsonObject, *, events: bool = False
    ) -> AsyncIterator["Reply"]:
        """Gives a 200. Any other reply, and any trouble while reading it, is a `ProviderError`."""
        response = None
        try:
            async with asyncio.timeout(self._timeout_s):
                response = await self._session.post(
                    self._url(path),
                    data=to_json(body),
                    # Not the session's, since aiohttp sends those to a proxy too, in the clear.
                    headers=self._headers | trace_headers(),
                    proxy=self._proxy,
                    allow_redirects=False,
                )
            async with response:
                with closing(Reply(response, self._timeout_s)) as reply:
                    if response.status != 200:
                        raise await self._failure(response, reply)
                    if events and response.content_type != "text/event-stream":
                        raise failures.broken(_NO_EVENT_STREAM)
                    yield reply
        except aiohttp.ClientError as error:
            if response is not None:
                raise failures.broken("the connection was lost", type(error).__name__) from None
            message = "The model provider cannot be reached."
            raise PassingError("provider_unavailable", message, _cause(error)) from None
        except TimeoutError:
            raise ProviderTimeout(self._timeout_s) from None

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        is_secure = self._base_url.scheme == "https"
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=_KEEP_ALIVE_S,
                ssl=tls_context() if is_secure else True,
            ),
            timeout=aiohttp.ClientTimeout(connect=min(self._timeout_s, CONNECT_TIMEOUT_S)),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _url(self, path: str) -> URL:
        """Keeps the query. Anthropic's SDKs leave `/v1` out of a base URL, and OpenAI's don't."""
        root = self._base_url.raw_path.rstrip("/")
        if path.startswith("v1/"):
            root = root.removesuffix("/v1")
        return self._base_url.with_path(f"{root}/{path}", encoded=True, keep_query=True)

    async def _failure(self, response: aiohttp.ClientResponse, reply: "Reply") -> ProviderError:
        text = ""
        with suppress(TimeoutError, aiohttp.ClientError, ProviderError):  # The status says enough.
            text = (await reply.read()).decode(errors="replace")
        if self._api_key:
            text = text.replace(self._api_key, "***")
        asked_s = asked_wait_s(response.headers, datetime.now(UTC))
        advice = response.headers.get("x-should-retry", "")
        return failures.from_response(response.status, text, asked_s, advice)


class Reply:
    """A body whose reads raise `TimeoutError` after a silence.

    One timer serves all reads. aiohttp's own is set anew for each, and lost after a bad chunk.
    """

    def __init__(self, response: aiohttp.ClientResponse, timeout_s: float) -> None:
        self._response = response
        self._paced = ExitStack()
        self._content = response.content
        self._timeout_s = timeout_s
        self._loop = asyncio.get_running_loop()
        self._asked_at = self._loop.time()
        self._timer = self._loop.call_later(timeout_s, self._check_silence)

    def close(self) -> None:
        self._timer.cancel()
        self._paced.close()

    def pace(self, pacing: Pacing | None) -> None:
        connection = self._response.connection  # None once all of the reply has come.
        if pacing and connection and connection.transport:
            self._paced.enter_context(pacing(connection.transport))

    def next_chunk(self) -> Awaitable[bytes]:
        """Empty at the end."""
        self._asked_at = self._loop.time()
        return self._content.readany()

    async def read(self) -> bytes:
        if (body := await read_at_most(self._chunks(), MAX_BODY_BYTES)) is None:
            raise failures.broken("it is too large")
        return body

    async def _chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self.next_chunk():
            yield chunk

    async def drain(self) -> None:
        """Only a reply that was read to its end leaves its connection fit for the next request."""
        self._paced.close()
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(DRAIN_TIMEOUT_S):
                await self._content.wait_eof()

    def _check_silence(self) -> None:
        left_s = self._asked_at + self._timeout_s - self._loop.time()
        if left_s > 0:
            self._timer = self._loop.call_later(left_s, self._check_silence)
        else:
            self._content.set_exception(TimeoutError())


def proxy_for(url: URL) -> str | None:
    """From `HTTPS_PROXY` and the like. aiohttp would look them up in a thread for each request."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    # `NO_PROXY` may have a host with its port or its scheme, and `::1` without brackets.
    host = url.host_port_subcomponent or ""
    names = (host, f"{url.scheme}://{host}", url.raw_host or "")
    if not proxy or any(map(urllib.request.proxy_bypass, names)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _cause(error: aiohttp.ClientError) -> str:
    """Without the request's headers and its URL's query, since either may hold a key."""
    said = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
    # A malformed reply is quoted, and may not be UTF-8.
    return mend(f"{type(error).__name__}: {said.partition('?')[0]}")
