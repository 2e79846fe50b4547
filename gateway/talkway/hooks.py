"""Asks your own code about a text before it is stored: over HTTP, or as a Python function."""

import asyncio
import inspect
import json
import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Self

import httpx
import orjson
import structlog
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from talkway.base.errors import describe, first_fault
from talkway.base.requests import http_client, signed_headers
from talkway.base.streams import read_at_most
from talkway.base.threads import Threads
from talkway.base.unicode import mend
from talkway.config.hooks import HookConfig
from talkway.config.loading import SettingsError
from talkway.conversation.screening import HookEvent
from talkway.tracing import Tracer, hook_span
from talkway_protocol.base import Author, JsonObject
from talkway_protocol.errors import TalkwayError
from talkway_protocol.traces import Trace
from talkway_store import Key

log = structlog.get_logger()

_REPLY_BYTES = 2 * 1024 * 1024
_LONGEST_REFUSAL = 1000
_LONGEST_KEY = 20


class HookFailed(Exception):
    """The message never quotes the text, so it may be logged."""


class _Reply(BaseModel):
    # A misspelt key must not pass for consent.
    model_config = ConfigDict(extra="forbid", strict=True)

    text: str | None = None
    refuse: str | None = Field(default=None, pattern=r"\S")


class Hook:
    def __init__(self, name: str, config: HookConfig, client: httpx.AsyncClient | None) -> None:
        self.name = name
        self.config = config
        self._ask: Callable[[JsonObject], Awaitable[Any]] = (
            partial(_call, _imported(name, config.function), Threads())
            if config.function
            else partial(_post, client, config)
        )

    async def ask(self, question: JsonObject) -> _Reply:
        """Raises `HookFailed`."""
        try:
            async with asyncio.timeout(self.config.timeout_s):
                reply = await self._ask(question)
            return _Reply.model_validate({} if reply is None and self.config.function else reply)
        except TimeoutError:
            raise HookFailed(f"no reply within {self.config.timeout_s:g} s") from None
        except ValidationError as error:
            raise HookFailed(f"bad reply: {_fault_of(error)}") from None


class Hooks:
    """Enter it first: that imports the functions."""

    def __init__(self, configs: Sequence[HookConfig], tracer: Tracer | None = None) -> None:
        self.all: list[Hook] = []
        self._configs = configs
        self._tracer = tracer or Tracer()
        self._events = {config.on for config in configs}
        self._client: httpx.AsyncClient | None = None

    async def __aenter__(self) -> Self:
        self._client = http_client() if any(config.url for config in self._configs) else None
        self.all = [Hook(f"hooks.{n}", each, self._client) for n, each in enumerate(self._configs)]
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._client:
            await self._client.aclose()

    def check(self, event: HookEvent) -> bool:
        return event in self._events

    async def run(
        self, event: HookEvent, key: Key, agent: str, author: Author, text: str, trace: Trace | None
    ) -> str:
        """In the order of the tables. Each gets the text as the one before has left it."""
        for hook in (each for each in self.all if each.config.on == event):
            try:
                reply = await self._ask(hook, key, question_for(key, agent, author, text), trace)
            except HookFailed as failure:
                about = {"hook": hook.name, "on": event, "conversation": key.conversation}
                log.warning("hook_failed", **about, problem=str(failure), then=hook.config.on_error)
                if hook.config.on_error == "allow":
                    continue
                message = "This couldn't be checked just now. Please try again."
                raise TalkwayError("refused", message, hook=hook.name) from None
            if reply.refuse is not None:
                raise TalkwayError("refused", mend(reply.refuse)[:_LONGEST_REFUSAL])
            text = text if reply.text is None else mend(reply.text)
        return text

    async def _ask(self, hook: Hook, key: Key, question: JsonObject, trace: Trace | None) -> _Reply:
        span = hook_span(hook.name, hook.config.on, is_remote=bool(hook.config.url))
        with self._tracer.timing(key, trace, span):
            reply = await hook.ask(question)
            outcome = "passed" if reply.text in (None, question["text"]) else "changed"
            span.attributes["talkway.outcome"] = "refused" if reply.refuse else outcome
        return reply


def question_for(key: Key, agent: str, author: Author, text: str) -> JsonObject:
    return {**key._asdict(), "agent": agent, "author": author.to_wire(), "text": text}


def _imported(name: str, reference: str) -> Callable[[JsonObject], Any]:
    try:
        function: Callable[[JsonObject], Any] = pkgutil.resolve_name(reference)
        inspect.signature(function).bind({})
    except Exception as error:
        raise SettingsError(f"{name}.function: can't use {reference}: {describe(error)}") from None
    return function


async def _call(function: Callable[[JsonObject], Any], threads: Threads, given: JsonObject) -> Any:
    call = partial(function, given)
    try:
        reply = call() if inspect.iscoroutinefunction(call) else await threads.run(call)
        return await reply if inspect.isawaitable(reply) else reply
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # The timeout, or the node's end: not the function's own doing.
        raise HookFailed(f"it raised {type(error).__name__}") from None


async def _post(client: httpx.AsyncClient | None, config: HookConfig, given: JsonObject) -> Any:
    assert client
    body = orjson.dumps(given)
    claims = {"aud": config.on, "tenant": given["tenant"], "conversation": given["conversation"]}
    headers = signed_headers(config.headers, config.signing_secret, claims, body)
    try:
        async with client.stream("POST", str(config.url), content=body, headers=headers) as reply:
            if not reply.is_success:
                raise HookFailed(f"HTTP {reply.status_code}")
            data = await read_at_most(reply.aiter_bytes(), _REPLY_BYTES)
    except httpx.HTTPError as error:
        raise HookFailed(f"no reply ({type(error).__name__})") from None
    if data is None:
        raise HookFailed(f"bad reply: over {_REPLY_BYTES} bytes")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise HookFailed("bad reply: not JSON") from None


def _fault_of(error: ValidationError) -> str:
    """An unknown key is named only if it is a short word, as it could be the text itself."""
    fault = error.errors(include_input=False)[0]
    if fault["type"] == "model_type":
        return "not an object"
    key = str(fault["loc"][0]) if fault["loc"] else ""
    is_safe = error.error_count() == 1 and key.isalpha() and len(key) <= _LONGEST_KEY
    return first_fault(error) if is_safe else "its only keys are text and refuse, each a string"
