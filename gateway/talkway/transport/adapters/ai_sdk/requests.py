"""What an AI SDK request asks for. Of its history, one message counts: the user's or an answer."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field

from talkway.base.json_text import Pack, Steps
from talkway.conversation.edits import editable
from talkway.transport.adapters import attachments
from talkway.transport.adapters.ai_sdk.chunks import Held, is_tool, run_of
from talkway.transport.adapters.following import StreamPlan
from talkway.transport.adapters.parsing import MOST_ITEMS, Foreign, ForeignId, read, read_messages
from talkway.transport.adapters.visit import MOST_PARTS, ClientPart, Message, Visit
from talkway.transport.decoding import require_small
from talkway_protocol.base import Id, JsonObject
from talkway_protocol.content import TextPart
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ToolCall, UserMessage, Wait
from talkway_protocol.settings import WhenBusy


class UiMessage(Foreign):
    id: ForeignId
    role: Literal["system", "user", "assistant"]
    parts: list[JsonObject] = Field(max_length=MOST_ITEMS)


class ChatFields(Foreign):
    id: Id
    messages: list[Pack] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(default=None, max_length=4096)
    context: JsonObject | None = None
    when_busy: WhenBusy | None = None


class ChatRequest(NamedTuple):
    fields: ChatFields
    last: UiMessage | None
    """The last message of the user or the assistant."""
    named: UiMessage | None
    """The message that `messageId` names."""
    notice: str | None
    """The id of the very last, if that is a system message. It may be a notice from the history."""


class _Text(Foreign):
    text: str = Field(min_length=0)


class _File(Foreign):
    url: str = Field(min_length=1)
    media_type: str = Field(default="", max_length=256)
    filename: str | None = Field(default=None, min_length=0)


class _Approval(Foreign):
    id: ForeignId
    approved: bool | None = None
    reason: Any = None


class _ToolPart(Foreign):
    tool_call_id: ForeignId
    state: str
    provider_executed: bool | None = None
    input: Any = None
    output: Any = None
    error_text: str = ""
    approval: _Approval | None = None

    @property
    def has_output(self) -> bool:
        return self.state.startswith("output-")


def read_request(given: JsonObject) -> Steps[ChatRequest]:
    fields, last, named, notice = read(ChatFields, given), None, None, None
    for message in read_messages(UiMessage, fields.messages):
        notice = message.id if message.role == "system" else None
        if message.role != "system":
            last, named = message, message if message.id == fields.message_id else named
        yield
    return ChatRequest(fields, last, named, notice)


async def carry_out(visit: Visit, request: ChatRequest) -> tuple[StreamPlan, Held]:
    """Returns what to stream, and what the client has of that already."""
    fields, last, named, notice = request
    if fields.trigger == "regenerate-message":
        return await _regenerate(visit, request), Held()
    if last is None:
        raise TalkwayError(
            "invalid", "messages: a system message is not read, and there's no other."
        )
    latest = named if named and named.role == "assistant" else last
    if latest.role == "assistant":
        plan, held = await _answer_waits(visit, latest)
        # After a notice, the client begins a new message unless the request names another.
        return plan, Held() if notice and not named else held
    message = await visit.throttle.finish(_message_of(latest, request))
    return await _submit(visit, message, is_edit=latest is named), Held()


def resumed(visit: Visit) -> tuple[StreamPlan | None, Held]:
    """What a resume streams: the whole answer, since the client starts it afresh."""
    if not (run := visit.live.state.run):
        return None, Held()
    plan = StreamPlan(after=run.seq - 1, runs=frozenset({run.id}), requests=visit.steering())
    return plan, Held(resumes=True)


async def _submit(visit: Visit, message: Message, *, is_edit: bool) -> StreamPlan:
    stored = await visit.stored(message)
    if stored and await visit.says_the_same(message, stored):
        # Saving an older message unchanged is still an edit: the client has dropped what followed.
        is_waiting = _is_waiting(visit, stored)
        is_newest = visit.latest_run_for(stored) or is_waiting
        is_hurried = message.when_busy == "steer" and is_waiting and not stored.steers
        if (is_newest and not is_hurried) or not is_edit or stored.redacted:
            return _answer_to(visit, stored)
    return await visit.send(message, replacing=stored)


async def _regenerate(visit: Visit, request: ChatRequest) -> StreamPlan:
    fields, last, _, notice = request
    latest_run = visit.live.state.run or visit.live.state.last_run
    if latest_run and (fields.message_id == latest_run.id or notice in latest_run.requests):
        return await visit.regenerate(latest_run.id)
    if last is None or last.role != "user":
        if not latest_run:
            raise TalkwayError("invalid", "There is no message to answer again.")
        return await visit.regenerate(run_of(fields.message_id or latest_run.id))
    message = await visit.throttle.finish(_message_of(last, request))
    stored = await visit.stored(message)
    if stored and await visit.says_the_same(message, stored):
        if (run := visit.latest_run_for(stored)) and not _can_go_back_to(visit, stored):
            return await visit.regenerate(run)
        if _is_waiting(visit, stored) or stored.redacted:
            return _answer_to(visit, stored)
    # It is also how a client retries a message, and how it goes back to an older one.
    return await visit.send(message, replacing=stored)


def _can_go_back_to(visit: Visit, message: UserMessage) -> bool:
    """Whether it is the last message that steered the latest run, and may be edited.

    An edit of it then stands for the regeneration, since the client keeps what came before it.
    """
    state = visit.live.state
    run = state.run or state.last_run
    if not (run and run.id == message.during and list(run.requests)[-1] == message.id):
        return False
    may_edit = editable(state).allows_edit(visit.actor.author, message)
    return may_edit and not message.redacted and not state.queue


def _is_waiting(visit: Visit, message: UserMessage) -> bool:
    return any(request.id == message.id for request in visit.live.state.queue)


def _answer_to(visit: Visit, message: UserMessage) -> StreamPlan:
    if (run := visit.latest_run_for(message)) and run != message.during:
        return StreamPlan(after=message.seq, runs=frozenset({run}))
    return StreamPlan(after=message.seq, requests=frozenset({message.id}))


async def _answer_waits(visit: Visit, message: UiMessage) -> tuple[StreamPlan, Held]:
    tools = filter(is_tool, message.parts)
    parts = await visit.throttle.gather(read(_ToolPart, part, "a tool part") for part in tools)
    asked: list[Wait | ToolCall] = []
    for part in [part for part in parts if _is_answer(part)][-MOST_PARTS:]:
        if question := await _answer(visit, part):
            asked.append(question)
    if not asked:
        raise TalkwayError("invalid", "There is no new user message, and no answer to a wait.")
    held = Held(
        message=message.id,
        calls={part.tool_call_id for part in parts},
        given_to_page={part.tool_call_id for part in parts if not part.provider_executed},
        approvals={part.approval.id: part.tool_call_id for part in parts if part.approval},
        others=set(_ids_of_data_parts(message)),
        owes_results={part.tool_call_id for part in parts if _is_answer(part)},
    )
    return await visit.going_on_from(asked), held


def _is_answer(part: _ToolPart) -> bool:
    """Talkway marks each result that it has stored as `providerExecuted`."""
    return part.state == "approval-responded" or (part.has_output and not part.provider_executed)


async def _answer(visit: Visit, part: _ToolPart) -> Wait | ToolCall | None:
    """Returns the question, also if another has answered it. None if there never was one."""
    if part.has_output:
        wait = visit.open_wait(part.tool_call_id)
        if wait and wait.reason == "approval":
            return None
        if wait and part.state == "output-available":
            await visit.resume(wait.id, "answer", value=part.output)
        elif wait:
            await visit.refuse(wait.id, part.error_text)
        question = wait or await visit.live.log.find(part.tool_call_id)
    elif part.approval and part.approval.approved is not None:
        decision = "approve" if part.approval.approved else "deny"
        other_arguments = await visit.throttle.run(lambda: _other_arguments(visit, part))
        fields = {"reason": part.approval.reason, "value": other_arguments}
        await visit.resume(part.approval.id, decision, **fields)
        question = await visit.live.log.find(part.approval.id)
    else:
        raise TalkwayError("invalid", "a tool part: approval.approved: is required")
    return question if isinstance(question, Wait | ToolCall) else None


def _other_arguments(visit: Visit, part: _ToolPart) -> Any:
    """Those that the page has put in place of the call's. They correct it, or are refused."""
    call = visit.live.state.calls.get(part.tool_call_id)
    # Arguments that nest too deep were shown as text.
    if not (call and part.input) or part.input == call.record.arguments_json:
        return None
    require_small(part.input, visit.services.limits.record_bytes)
    # JavaScript has read every number as a float.
    sent, shown = (
        json.loads(text, parse_int=float)
        for text in (json.dumps(part.input), call.record.arguments_json or "{}")
    )
    return None if sent == shown else part.input


def _ids_of_data_parts(message: UiMessage) -> Iterator[str]:
    return (part["id"] for part in message.parts if isinstance(part.get("id"), str))


def _message_of(message: UiMessage, request: ChatRequest) -> Steps[Message]:
    if len(message.parts) > MOST_PARTS:
        raise TalkwayError("invalid", f"A message may have {MOST_PARTS} parts.")
    parts: list[ClientPart] = []
    for part in message.parts:
        if part.get("type") == "text":
            parts.append(TextPart(text=read(_Text, part, "a text part").text))
        elif part.get("type") == "file":
            file = read(_File, part, "a file part")
            name = file.filename or ""
            parts.append((yield from attachments.from_url(file.url, file.media_type, name)))
    return Message(message.id, parts, request.fields.context, request.fields.when_busy)
