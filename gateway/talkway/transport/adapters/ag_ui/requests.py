"""What an AG-UI run's input asks for: answers to waits, a new user message, or to catch up."""

import json
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import Field

from talkway.base.json_text import Pack, Steps
from talkway.conversation.published import settings_of
from talkway.transport.adapters import attachments
from talkway.transport.adapters.following import StreamPlan
from talkway.transport.adapters.history import read_page
from talkway.transport.adapters.parsing import (
    MOST_ITEMS,
    Foreign,
    ForeignId,
    parse_fields,
    read,
    read_messages,
)
from talkway.transport.adapters.visit import MOST_PARTS, ClientPart, Message, Visit
from talkway.transport.decoding import require_small
from talkway_protocol.base import Id, JsonObject
from talkway_protocol.content import TextPart
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record, Wait
from talkway_protocol.settings import WhenBusy


class _Call(Foreign):
    id: str


class AgMessage(Foreign):
    id: ForeignId
    role: Literal["developer", "system", "assistant", "user", "tool", "activity", "reasoning"]
    content: Any = None
    tool_calls: list[_Call] | None = Field(default=None, max_length=MOST_ITEMS)
    tool_call_id: str | None = None
    error: str | None = None


class _ResumeEntry(Foreign):
    interrupt_id: Id
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Context(Foreign):
    description: str
    value: str


class _RunFields(Foreign):
    thread_id: Id
    run_id: str = Field(min_length=1, max_length=256)
    messages: list[Pack]
    context: list[_Context] = Field(default=[], max_length=MOST_ITEMS)
    forwarded_props: Any = None
    resume: list[_ResumeEntry] | None = Field(default=None, max_length=MOST_PARTS)


class AgUiRun(_RunFields):
    """What Talkway reads of AG-UI's `RunAgentInput`."""

    messages: list[AgMessage]  # type: ignore[assignment]


class _Props(Foreign):
    when_busy: WhenBusy | None = None


@dataclass(slots=True)
class RunInput:
    """Its fields, and what counts of its history."""

    fields: _RunFields
    ids: list[str] = field(default_factory=list)
    unanswered: set[str] = field(default_factory=set)
    """The calls of which the client has no result."""
    results: deque[AgMessage] = field(default_factory=lambda: deque(maxlen=MOST_PARTS))
    last: AgMessage | None = None
    """The last message of the user or the assistant."""


class _Source(Foreign):
    type: Literal["data", "url", "file"]
    value: str = Field(min_length=1)
    mime_type: str = Field(default="", max_length=256)


class _Part(Foreign):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str | None = Field(default=None, min_length=0)
    source: _Source | None = None
    metadata: Any = None


class _UserContent(Foreign):
    content: list[_Part] = Field(max_length=MOST_PARTS)


class _Consent(Foreign):
    approved: bool
    reason: str | None = None
    edited_args: Any = None
    """They correct the call, or are refused. Ignoring them would run the wrong ones."""


class Outcome(NamedTuple):
    plan: StreamPlan
    history: list[Record] | None = None
    """For a client that brought nothing new, and so is behind."""


def parse_input(body: bytes) -> Steps[RunInput]:
    given = RunInput(read(_RunFields, (yield from parse_fields(body, _RunFields))))
    for message in read_messages(AgMessage, given.fields.messages):
        given.ids.append(message.id)
        given.unanswered.update(call.id for call in message.tool_calls or ())
        given.unanswered.discard(message.tool_call_id)
        if message.role == "tool":
            given.results.append(message)
        elif message.role in ("user", "assistant"):
            given.last = message
        yield
    return given


async def carry_out(visit: Visit, request: RunInput) -> Outcome:
    # A steering message cancels the calls that are approved and haven't started, so it goes first.
    steers = _would_steer(visit, request)
    sent = await _send(visit, request) if steers else None
    answered = [await _resume(visit, entry) for entry in request.fields.resume or ()]
    answered += [await _report(visit, m) for m in request.results]
    asked = [wait for wait in answered if wait]
    going_on = await visit.going_on_from(asked) if asked else None
    sent = sent if steers else await _send(visit, request)
    plan = going_on | sent if going_on and sent else going_on or sent
    return Outcome(plan) if plan else await _catch_up(visit)


def _when_busy(request: RunInput) -> WhenBusy | None:
    props = request.fields.forwarded_props
    return read(_Props, props, "forwardedProps").when_busy if isinstance(props, dict) else None


def _would_steer(visit: Visit, request: RunInput) -> bool:
    settings = settings_of(visit.live.state, visit.live.rules)
    return (_when_busy(request) or settings.when_busy) == "steer"


async def _resume(visit: Visit, entry: _ResumeEntry) -> Wait | None:
    """The wait, if this has answered it."""
    wait, decision = visit.open_wait(entry.interrupt_id), "deny"
    fields: JsonObject = {}
    if wait and entry.status == "resolved" and wait.reason == "approval":
        payload = {"approved": entry.payload} if isinstance(entry.payload, bool) else entry.payload
        consent = read(_Consent, payload or {}, "resume: payload")
        decision = "approve" if consent.approved else "deny"
        fields = {"reason": consent.reason, "value": consent.edited_args}
    elif wait and entry.status == "resolved":
        decision, fields = "answer", {"value": entry.payload}
    return wait if await visit.resume(entry.interrupt_id, decision, **fields) else None


async def _report(visit: Visit, message: AgMessage) -> Wait | None:
    """A tool's message counts only while Talkway is waiting for the page to run that call."""
    wait = visit.open_wait(message.tool_call_id or "")
    if not wait or wait.reason != "client-tool":
        return None
    if message.error is not None:
        return wait if await visit.refuse(wait.id, message.error) else None
    require_small(message.content, visit.services.limits.record_bytes)
    value = await visit.throttle.run(lambda: _json_or_text(message.content))
    return wait if await visit.resume(wait.id, "answer", value=value) else None


def _json_or_text(content: Any) -> Any:
    try:
        return json.loads(content) if isinstance(content, str) else content
    except (ValueError, RecursionError):
        return content


async def _send(visit: Visit, request: RunInput) -> StreamPlan | None:
    last, fields = request.last, request.fields
    if last is None or last.role != "user":
        return None
    context = {item.description: item.value for item in fields.context}
    parts = await visit.throttle.finish(_parts_of(last.content))
    message = Message(last.id, parts, context or None, _when_busy(request))
    stored = await visit.stored(message)
    if not stored or not await visit.says_the_same(message, stored):
        return await visit.send(message, replacing=stored)
    match fields.forwarded_props:
        case {"regenerate": True} if run := visit.latest_run_for(stored):
            return await visit.regenerate(run, key=fields.run_id)
        case {"regenerate": True}:
            raise TalkwayError("not_latest", "Only the latest run can be regenerated.")
    return None


async def _catch_up(visit: Visit) -> Outcome:
    state = visit.live.state
    async with visit.throttle.job():
        page = await read_page(visit, before=state.seq + 1)
    own = (request.id for request in state.queue if request.principal.id == visit.actor.id)
    runs = frozenset([state.run.id] if state.run else [])
    return Outcome(StreamPlan(after=state.seq, runs=runs, requests=frozenset(own)), page.records)


def _parts_of(content: Any) -> Steps[list[ClientPart]]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    decoded = []
    for part in read(_UserContent, {"content": parts}).content:
        decoded.append((yield from _part_of(part)))
    return decoded


def _part_of(part: _Part) -> Steps[ClientPart]:
    if part.type == "text" and part.text is not None:
        return TextPart(text=part.text)
    if part.source is None:
        raise TalkwayError("invalid", "content: a part needs its text or its source.")
    match part.metadata:
        case {"filename": str(name)}:
            name = name.encode(errors="replace").decode()
        case _:
            name = ""
    source = part.source
    if source.type == "data":
        return (yield from attachments.from_base64(source.value, source.mime_type, name))
    if source.type == "url":
        return (yield from attachments.from_url(source.value, source.mime_type, name))
    return attachments.StoredFile(source.value)
