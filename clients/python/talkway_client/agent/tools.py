"""Calling a Python function as a tool, so that every outcome is one that a model can read."""

import asyncio
import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, validate_call
from pydantic_core import to_json

from talkway_client.wire import log
from talkway_protocol.acks import UnfinishedCall
from talkway_protocol.base import JsonObject
from talkway_protocol.numbers import with_digits
from talkway_protocol.reporting import Progress, Sources

Tool = Callable[..., Any]


class Call(UnfinishedCall):
    """A tool call as the gateway has stored it, with the arguments that its approvers agreed to."""

    @property
    def arguments(self) -> JsonObject:
        arguments: JsonObject = json.loads(self.arguments_json)
        return arguments


class Running(NamedTuple):
    progress: Progress
    sources: Sources


running: ContextVar[Running] = ContextVar("running")
"""The call whose tool this task or thread is in. A run's tools run side by side."""


async def invoke(
    tool: Tool, call: Call, timeout: float, given: dict[type, object]
) -> tuple[Literal["ok", "error"], Any]:
    """A parameter annotated with a type in `given` gets that value, whatever the model wrote."""
    try:
        async with asyncio.timeout(timeout) as limit:
            parameters = inspect.signature(tool, eval_str=True).parameters.values()
            injected = {
                p.name: v for p in parameters for t, v in given.items() if p.annotation is t
            }
            checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(tool)
            arguments = with_digits(call.arguments_json) | injected
            if inspect.iscoroutinefunction(tool):
                return "ok", await checked(**arguments)
            value = await asyncio.to_thread(checked, **arguments)
            return "ok", await value if inspect.isawaitable(value) else value
    except Exception as error:
        if limit.expired():
            return (
                "error",
                f"{call.name} gave no result in {timeout:g} s. It may still take effect.",
            )
        log.warning("Tool %s failed", call.name, exc_info=True)
        return "error", f"{type(error).__name__}: {error}"


def as_json(value: Any) -> str:
    try:
        return to_json(value, inf_nan_mode="strings", bytes_mode="base64", fallback=str).decode()
    except ValueError:
        return json.dumps(ascii(value))
