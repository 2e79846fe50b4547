"""Sends a dialect's requests, and asks again or in other words where that may help."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from dataclasses import asdict, replace

import structlog

from talkway.agent.providers import failures, responses
from talkway.agent.providers.dialect import Dialect, Reader
from talkway.agent.providers.endpoint import Endpoint
from talkway.agent.providers.failures import PassingError
from talkway.agent.providers.interface import (
    Finished,
    ModelRequest,
    Pacing,
    ProviderError,
    Quirks,
    Token,
)
from talkway.agent.providers.recovery import alternatives
from talkway.agent.providers.responses_input import of_type
from talkway.agent.providers.retries import delay_s
from talkway.agent.providers.sse import EventParser
from talkway.agent.providers.templates import reshaped
from talkway.base.clock import monotonic
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject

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

    async def stream(
        self, request: ModelRequest, pacing: Pacing | None = None
    ) -> AsyncGenerator[Token | Finished, None]:
        request, retries = replace(request, quirks=self._known_quirks()), 0
        while True:
            sent = reshaped(request)
            body = self._dialect.body(self._config, sent)
            reader, parser = self._dialect.reader(self._config, sent), EventParser()
            passed_on: set[str] = set()
            try:
                async with self._endpoint.post(self._dialect.path, body, events=True) as reply:
                    while not reader.ended and (chunk := await reply.next_chunk()):
                        for token in _tokens(reader, parser.feed(chunk)):
                            if not passed_on:
                                self._remember(request.quirks)
                                reply.pace(pacing)
                            passed_on.add(token.part_type)
                            yield token
                    await reply.drain()
                finished = reader.finish()
                if not passed_on:
                    self._remember(request.quirks)
                yield finished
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
                async with self._endpoint.post(responses.COMPACT_PATH, body) as reply:
                    return responses.read_compacted(self._config, await reply.read())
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


def _tokens(reader: Reader, events: list[str]) -> Iterable[Token]:
    """Lazily, so that the tokens before an error are passed on."""
    if len(events) == 1:
        return reader.feed(events[0])
    return (token for data in events if not reader.ended for token in reader.feed(data))
