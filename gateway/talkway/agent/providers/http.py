"""Sends a dialect's requests, with bounds on every wait and on all that is read."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import cast

import aiohttp
import httpx
import structlog
from httpx_aiohttp import HttpxAiohttpClient
from httpx_sse import EventSource, ServerSentEvent, SSEError
from pydantic import HttpUrl, SecretStr

from talkway.agent.providers import failures, responses
from talkway.agent.providers.dialect import Dialect, Reader
from talkway.agent.providers.failures import PassingError
from talkway.agent.providers.interface import Finished, ModelRequest, ProviderError, Quirks, Token
from talkway.agent.providers.recovery import alternatives
from talkway.agent.providers.responses_input import of_type
from talkway.agent.providers.retries import asked_wait_s, delay_s
from talkway.agent.providers.templates import reshaped
from talkway.base.clock import monotonic
from talkway.base.traces import trace_headers
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject

CONNECT_TIMEOUT_S = 10
DRAIN_TIMEOUT_S = 0.25
MAX_EVENT_BYTES = 16 * 1024 * 1024
QUIRKS_COUNT_S = 3600
"""A server may be upgraded, and a proxy may lead to another model."""

log = structlog.get_logger()


class HttpProvider:
    def __init__(self, config: ModelConfig, dialect: Dialect) -> None:
        self._config = config
        self._dialect = dialect
        self._quirks, self._quirks_until = Quirks(), 0.0
        self._endpoint = Endpoint(
            config.base_url, config.api_key, dialect.headers, config.timeout_s
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Token | Finished, None]:
        request, retries = replace(request, quirks=self._known_quirks()), 0
        while True:
            sent = reshaped(request)
            body = self._dialect.body(self._config, sent)
            reader = self._dialect.reader(self._config, sent)
            passed_on: set[str] = set()
            try:
                async with aclosing(self._events(body, reader)) as events:
                    async for event in events:
                        if not passed_on:
                            self._remember(request.quirks)
                        passed_on.add(event.part_type if isinstance(event, Token) else "end")
                        yield event
                return
            except ProviderError as error:
                # An answer that has begun isn't asked for again, unless it has only been thought.
                harmless = {"reasoning"} if isinstance(error, failures.BadCall) else set()
                if not passed_on <= harmless or (reader.has_calls and not harmless):
                    raise
                if await self._waited(error, retries):
                    retries += 1
                else:
                    request = self._reworded(request, body, error)

    async def compact(self, request: ModelRequest) -> Finished:
        if self._dialect is not responses.DIALECT:
            raise failures.hosted_unsupported()
        body = responses.compact_body(self._config, request)
        retries = 0
        while True:
            try:
                async with self._endpoint.post(responses.COMPACT_PATH, body) as (response, _):
                    return responses.read_compacted(self._config, await response.aread())
            except ProviderError as error:
                if error.blame == "content":
                    raise failures.hosted_unsupported(error.detail) from None
                if not await self._waited(error, retries):
                    raise
                retries += 1

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _waited(self, error: ProviderError, retries: int) -> bool:
        """False if the same request isn't worth sending again."""
        if not isinstance(error, PassingError) or retries >= self._config.max_retries:
            return False
        if (wait_s := delay_s(retries, error.retry_after_s)) is None:
            return False
        log.info("provider_retry", model=self._config.name, why=error.message, wait_s=wait_s)
        await asyncio.sleep(wait_s)
        return True

    def _reworded(
        self, request: ModelRequest, body: JsonObject, error: ProviderError
    ) -> ModelRequest:
        """Raises if there is no other way to put it."""
        for other in alternatives(self._config, request, error):
            if self._dialect.body(self._config, reshaped(other)) != body:
                return other
        if failures.may_quote(error, body):
            error.blame = "content"
        # A route without compaction need not name it: llama.cpp "cannot determine type of 'item'".
        is_hosted = "context_management" in body or of_type(body.get("input", ()), "compaction")
        is_refusal = error.blame == "content" and error.code != "context_too_long"
        raise failures.hosted_unsupported(error.detail) if is_refusal and is_hosted else error

    def _known_quirks(self) -> Quirks:
        if monotonic() > self._quirks_until:
            self._quirks = Quirks()
        return self._quirks

    def _remember(self, quirks: Quirks) -> None:
        """Only what has led to an answer, since a refusal may quote anything that a user wrote."""
        if (both := self._quirks | quirks) != self._quirks:
            self._quirks, self._quirks_until = both, monotonic() + QUIRKS_COUNT_S
            learned = asdict(both) | {"refused": sorted(both.refused)}
            log.warning("provider_quirks", model=self._config.name, **learned)

    async def _events(
        self, body: JsonObject, reader: Reader
    ) -> AsyncGenerator[Token | Finished, None]:
        async with (
            self._endpoint.post(self._dialect.path, body) as (response, meter),
            aclosing(EventSource(response).aiter_sse()) as events,
        ):
            async for event in events:
                meter.reset()
                for token in reader.feed(event.data) if event.data else ():
                    yield token
                if reader.ended:
                    await _drain(events)
                    break
        yield reader.finish()


class Endpoint:
    """A provider's server, with its key."""

    def __init__(
        self,
        base_url: HttpUrl,
        api_key: SecretStr | None,
        headers: Callable[[str | None], dict[str, str]],
        timeout_s: float,
    ) -> None:
        self._base_url = base_url
        self._timeout_s = timeout_s
        self._api_key = api_key.get_secret_value() if api_key else None
        # Reading a token is most of its cost, and aiohttp does that for less than httpx's own.
        self._client = HttpxAiohttpClient(
            headers={"content-type": "application/json", "accept-encoding": "identity"}
            | headers(self._api_key),
            timeout=httpx.Timeout(None, connect=min(timeout_s, CONNECT_TIMEOUT_S)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def post(
        self, path: str, body: JsonObject
    ) -> AsyncIterator[tuple[httpx.Response, "_Meter"]]:
        """Gives a 200. Any other reply, and any trouble while reading it, is a `ProviderError`."""
        url = _url(str(self._base_url), path)
        request = self._client.build_request(
            "POST", url, content=json.dumps(body), headers=trace_headers()
        )
        response, timeout_s = None, self._timeout_s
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
            raise failures.broken(
                "it is not an event stream. Check the base URL and the API"
            ) from None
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
