"""Puts tool calls together from a stream's fragments: the right calls, or an error."""

import json
from dataclasses import dataclass, field

from pydantic import ValidationError

from talkway.agent.providers.failures import broken
from talkway.base.unicode import mend
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import MAX_CALLS, NewCall

MAX_ID_CHARS = 128

_DECODER = json.JSONDecoder()


def after_object(arguments: str) -> str | None:
    """What follows the JSON object that `arguments` starts with, or None if there is none yet."""
    text = arguments.strip()
    try:
        value, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        return None
    return text[end:].lstrip() if isinstance(value, dict) else None


def new_call(name: str, arguments: str, external_id: str) -> NewCall:
    """Arguments that the model got wrong stay wrong, so that it can be told."""
    if (after_object(arguments) or "").startswith("{"):
        raise broken("two tool calls run into each other")
    try:
        return NewCall(
            name=mend(name),
            arguments_json=mend(arguments) if arguments.strip() else "{}",
            external_id=mend(external_id) if 0 < len(external_id) <= MAX_ID_CHARS else None,
        )
    except ValidationError:
        raise broken("a tool call has no usable name") from None


def check_call_count(count: int) -> None:
    if count > MAX_CALLS:
        raise broken(f"it has more than {MAX_CALLS} tool calls")


@dataclass(slots=True)
class PartialCall:
    index: int | None
    id: str
    name: str
    fragments: list[str] = field(default_factory=list)
    extra_content: JsonObject = field(default_factory=dict)
    closed: bool = False
    """Its arguments were whole when a later call began."""
    is_echo: bool = False
    """It has the id and name of a whole call, so it is a call only if arguments come."""
    repeats_header: bool = False
    """Its header came again in mid-call. Unless every fragment has it, that was a second call."""

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)

    def is_whole(self) -> bool:
        may_be = bool(self.fragments) and self.fragments[-1].rstrip()[-1:] in "}"
        return may_be and after_object(self.arguments) is not None


class CallAssembler:
    """Chat Completions servers repeat or omit indexes, ids and names, so no one of them decides.

    A name begins a call, unless it repeats the header of an unfinished one. A fragment without a
    name goes to the only unfinished call that its index and id allow.
    """

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []

    def add(self, index: int | None, call_id: str, name: str, fragment: str) -> PartialCall:
        lane = [call for call in self._calls if index is None or call.index in (index, None)]
        if name:
            call = self._named(lane, PartialCall(index, call_id, name))
        elif lane:
            call = self._continued(lane, call_id, fragment)
        else:
            call = self._begin(PartialCall(index, call_id, name))
        if fragment:
            call.fragments.append(fragment)
        return call

    def calls(self) -> list[PartialCall]:
        return [call for call in self._calls if call.fragments or not call.is_echo]

    def _named(self, lane: list[PartialCall], header: PartialCall) -> PartialCall:
        for call in reversed(lane):
            if not call.name and (call.id == header.id or not (call.id and header.id)):
                call.name, call.id = header.name, call.id or header.id
                return call
            if (call.id, call.name) != (header.id, header.name):
                continue
            if call.is_whole():
                header.is_echo = bool(header.id)
                break
            if not header.id:
                raise broken("its tool calls cannot be told apart")
            call.repeats_header = True
            return call
        return self._begin(header)

    def _continued(self, lane: list[PartialCall], call_id: str, fragment: str) -> PartialCall:
        lane = [call for call in lane if call_id and call.id == call_id] or lane
        unfinished = [call for call in lane if not call.closed]
        if len(unfinished) == 1 and not any(call.repeats_header for call in lane):
            return unfinished[0]
        if not fragment or (not unfinished and fragment.isspace()):
            return lane[-1]
        raise broken("its tool calls cannot be told apart")

    def _begin(self, call: PartialCall) -> PartialCall:
        for earlier in self._calls:
            earlier.closed = earlier.closed or earlier.is_whole()
        self._calls.append(call)
        check_call_count(len(self._calls))
        return call
