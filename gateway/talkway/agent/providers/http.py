"""Sends a dialect's requests, with bounds on every wait and on all that is read."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar, cast

import aiohttp
import httpx
import structlog
from httpx_aiohttp import HttpxAiohttpClient
from httpx_sse import EventSource, ServerSentEvent, SSEError

from talkway.agent.providers import failures, responses
from talkway.agent.providers.dialect import Dialect, Reader
from talkway.agent.providers.failures import PassingError
from talkway.agent.providers.interface import Finished, ModelRequest, ProviderError, Token
from talkway.agent.providers.recovery import recover
from talkway.agent.providers.retries import asked_wait_s, delay_s
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject

CONNECT_TIMEOUT_S = 10
DRAIN_TIMEOUT_S = 0.25
MAX_EVENT_BYTES = 16 * 1024 * 1024

log = structlog.get_logger()

_T = TypeVar("_T")


class HttpProvider:
    def __init__(self, config: ModelConfig, dialect: Dialect) -> None:
        self._config = config
        self._dialect = dialect
        self._api_key = config.api_key.get_secret_value() if config.api_key else None
        # Reading a token is most of its cost, and aiohttp does that for less than httpx's own.
        self._client = HttpxAiohttpClient(
            headers={"content-type": "application/json", "accept-encoding": "identity"}
            | dialect.headers(self._api_key),
            timeout=httpx.Timeout(None, connect=min(config.timeout_s, CONNECT_TIMEOUT_S)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Token | Finished, None]:
        reader, first, rest = await self._retried(self._begin, request)
        async with aclosing(rest):
            if first:
                yield first
            async for token in rest:
                yield token
        yield reader.finish()

    async def compact(self, request: ModelRequest) -> Finished:
        if self._dialect is not responses.DIALECT:
            raise failures.hosted_unsupported()
        return await self._retried(self._compact, request)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _retried(
        self, attempt: Callable[[ModelRequest], Awaitable[_T]], request: ModelRequest
    ) -> _T:
        retries = 0
        while True:
            try:
                return await attempt(request)
            except _TrySimpler as simpler:
                request = simpler.request
                log.warning("provider_state_refused", model=self._config.name)
            except PassingError as error:
                wait_s = delay_s(retries, error.retry_after_s)
                if wait_s is None or retries >= self._config.max_retries:
                    raise
                retries += 1
                log.info(
                    "provider_retry", model=self._config.name, why=error.message, wait_s=wait_s
                )
                await asyncio.sleep(wait_s)

    async def _begin(
        self, request: ModelRequest
    ) -> tuple[Reader, Token | None, AsyncGenerator[Token, None]]:
        """Reads up to the first token. An answer that has begun isn't asked for again."""
        body = self._dialect.body(self._config, request)
        reader = self._dialect.reader(self._config, request)
        tokens = self._tokens(body, reader)
        try:
            return reader, await anext(tokens, None), tokens
        except ProviderError as error:
            if reader.kept_chars:  # It began with a tool call, so the error may not pass.
                raise ProviderError(error.code, error.message, error.detail) from None
            if isinstance(error, PassingError):
                raise
            raise _TrySimpler(recover(request, body, error)) from None

    async def _compact(self, request: ModelRequest) -> Finished:
        body = responses.compact_body(self._config, request)
        try:
            async with self._post(responses.COMPACT_PATH, body) as (response, _):
                return responses.read_compacted(self._config, await response.aread())
        except ProviderError as error:
            if failures.is_about_content(error):
                raise failures.hosted_unsupported(error.detail) from None
            raise

    async def _tokens(self, body: JsonObject, reader: Reader) -> AsyncGenerator[Token, None]:
        async with (
            self._post(self._dialect.path, body) as (response, meter),
            aclosing(EventSource(response).aiter_sse()) as events,
        ):
            async for event in events:
                meter.reset()
                for token in reader.feed(event.data) if event.data else ():
                    yield token
                if reader.ended:
                    await _drain(events)
                    return

    @asynccontextmanager
    async def _post(
        self, path: str, body: JsonObject
    ) -> AsyncIterator[tuple[httpx.Response, "_Meter"]]:
        """Gives a 200. Any other reply, and any trouble while reading it, is a `ProviderError`."""
        url = _url(str(self._config.base_url), path)
        request = self._client.build_request("POST", url, content=json.dumps(body))
        response, timeout_s = None, self._config.timeout_s
        try:
            async with asyncio.timeout(timeout_s):  # aiohttp doesn't time a write.
                response = await self._client.send(request, stream=True)
            async with aclosing(response):
                meter = _Meter(cast(httpx.AsyncByteStream, response.stream), timeout_s)
                response.stream = meter
                response.encoding = "utf-8"
                if response.status_code != 200:
                    raise await self._failure(response)
                yield response, meter
        except SSEError:
            raise failures.broken("it is not an event stream") from None
        except TimeoutError:
            message = f"The model provider was silent for {timeout_s:g} s."
            raise ProviderError("provider_unavailable", message) from None
        # The last is httpx-aiohttp's, for a status line that isn't UTF-8.
        except (httpx.HTTPError, aiohttp.ClientError, UnicodeEncodeError) as error:
            if response is not None:
                raise failures.broken("the connection was lost", type(error).__name__) from None
            message = "The model provider cannot be reached."
            raise PassingError("provider_unavailable", message, repr(error)) from None

    async def _failure(self, response: httpx.Response) -> ProviderError:
        text = ""
        with suppress(TimeoutError, httpx.HTTPError, ProviderError):  # the status says enough
            await response.aread()
            text = response.text.replace(self._api_key, "***") if self._api_key else response.text
        asked_s = asked_wait_s(response.headers, datetime.now(UTC))
        advice = response.headers.get("x-should-retry", "")
        return failures.from_response(response.status_code, text, asked_s, advice)


class _TrySimpler(Exception):
    def __init__(self, request: ModelRequest) -> None:
        self.request = request


def _url(base_url: str, path: str) -> httpx.URL:
    """Keeps the query. Anthropic's SDKs leave `/v1` out of a base URL, and OpenAI's put it in."""
    base = httpx.URL(base_url)
    root = base.path.rstrip("/")
    if path.startswith("v1/"):
        root = root.removesuffix("/v1")
    return base.copy_with(path=f"{root}/{path}")


async def _drain(events: AsyncIterator[ServerSentEvent]) -> None:
    """Only a response that was read to its end leaves its connection fit for the next request."""
    with suppress(TimeoutError, httpx.HTTPError, ProviderError):
        async with asyncio.timeout(DRAIN_TIMEOUT_S):
            await anext(events, None)


class _Meter(httpx.AsyncByteStream):
    """Ends a body that runs on too long between resets, as the SSE parser would buffer it all.

    It also times each read: after a malformed chunk, aiohttp drops its timer and wakes no reader.
    """

    def __init__(self, stream: httpx.AsyncByteStream, timeout_s: float) -> None:
        self._stream = stream
        self._timeout_s = timeout_s
        self._bytes = 0

    def reset(self) -> None:
        self._bytes = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while True:
            async with asyncio.timeout(self._timeout_s):
                if (chunk := await anext(chunks, None)) is None:
                    return
            self._bytes += len(chunk)
            if self._bytes > MAX_EVENT_BYTES:
                raise failures.broken("it is too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
