"""A run as UI message chunks: one message with the run's id, and a step for each generation.

What follows a steering message is a further message, wherever the client can begin one.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
from pydantic_core import from_json

from talkway.transport.adapters.ai_sdk.posts import ui_message
from talkway.transport.adapters.attachments import url_of
from talkway.transport.adapters.narrator import Emit, Narrator, exact
from talkway_protocol import records as r
from talkway_protocol.base import JsonObject
from talkway_protocol.content import DataPart, DraftPartType, FilePart, SourcePart
from talkway_protocol.errors import TalkwayError

QUESTION_TOOL = "talkway-question"
"""The protocol can only ask about a tool call, so a wait without one poses as a call of this."""

_FAULTS = {
    "denied": "The call was not approved.",
    "cancelled": "The call was cancelled.",
    "unknown": "The tool was cut short.",
    "error": "The tool failed.",
}


@dataclass(slots=True, kw_only=True)
class Held:
    """What the client has of the message. It throws on a chunk about a call that it lacks."""

    message: str | None = None
    resumes: bool = False
    """Only in a resumed stream does another id begin an empty message, and not a copy."""
    calls: set[str] = field(default_factory=set)
    given_to_page: set[str] = field(default_factory=set)
    """The calls that the page was given to run."""
    approvals: dict[str, str] = field(default_factory=dict)
    """The waits that it shows as approvals, and their calls."""
    others: set[str] = field(default_factory=set)
    """The waits that it shows as somebody else's."""
    owes_results: set[str] = field(default_factory=set)
    """The calls that it has answered, and would answer again until they have a result."""


def answer_id(steered: r.RunSteered) -> str:
    """No id has a tilde, so a page can tell the run from it."""
    return f"{steered.run}~{steered.seq}"


def run_of(answer: str) -> str:
    return answer.partition("~")[0]


def is_tool(part: JsonObject) -> bool:
    kind = part.get("type")
    return isinstance(kind, str) and (kind.startswith("tool-") or kind == "dynamic-tool")


def error_text(error: TalkwayError) -> str:
    return f"{error.code}: {error.message}"


class Chunks(Narrator):
    # The stock check for sending an answer wants every call of the step to be settled.
    asks_last = True

    def __init__(self, emit: Emit, conversation: str, held: Held | None = None) -> None:
        super().__init__(emit)
        self._conversation = conversation
        self._held = held or Held()
        self._refused: set[str] = set()
        self._in_step = False
        self._truncated = False
        if self._held.message:
            self._say("start", messageId=self._held.message)

    def run_started(self, run: str) -> None:
        self._begin(run)

    def run_steered(self, steered: r.RunSteered, news: Sequence[r.UserMessage]) -> None:
        if not self._begin(answer_id(steered)):
            for message in news:
                parts = ui_message(self._conversation, message)["parts"]
                self._say("steering-message", id=message.id, parts=parts)

    def notice_posted(self, notice: r.Notice) -> None:
        message = ui_message(self._conversation, notice)
        self._say("data-talkway-notice", id=notice.id, data=message, transient=True)

    def tool_called(self, call: r.ToolCall) -> None:
        if call.id not in self._held.calls:
            self._show_call(call.id, call.name, _parsed(call.arguments_json), for_page=False)

    def tool_answered(self, result: r.ToolResult) -> None:
        if result.call in self._held.calls:
            self._show_result(result.call, _parsed(result.result_json), _fault_of(result))

    def wait_opened(self, wait: r.Wait, call: r.ToolCall | None, *, asked: bool) -> None:
        held, call_id = self._held, wait.call or wait.id
        if wait.id in held.approvals or wait.id in held.others or call_id in held.given_to_page:
            return
        if wait.call and wait.call not in held.calls:
            return
        if not asked:
            if wait.reason != "client-tool":
                self._show_others_wait(wait.id, None)
            return
        for_page = wait.reason != "approval"
        if not wait.call:
            question = {"prompt": wait.prompt, "schema": exact(wait.answer_schema)}
            self._show_call(wait.id, QUESTION_TOOL, question, for_page=for_page)
        elif call and for_page:
            self._show_call(call.id, call.name, _parsed(call.arguments_json), for_page=True)
        if not for_page:
            held.approvals[wait.id] = call_id
            self._say("tool-approval-request", approvalId=wait.id, toolCallId=call_id)

    def wait_ended(self, resume: r.Resume) -> None:
        wait, granted = resume.wait, resume.decision in ("approve", "answer")
        if wait in self._held.others:
            self._show_others_wait(wait, resume.decision)
        if call := self._held.approvals.get(wait):
            self._say(
                "tool-approval-response", approvalId=wait, approved=granted, reason=resume.reason
            )
            self._held.owes_results.add(call)
            if not granted:
                self._refused.add(call)
        if wait in self._held.calls:
            fault = None if granted else f"The question ended without an answer: {resume.decision}."
            self._show_result(wait, exact(resume.value), fault)

    def pause(self, questions: Sequence[r.Wait]) -> None:
        self._finish("tool-calls")

    def finish(self, ended: r.RunEnded | None) -> None:
        if ended and ended.error:
            self.fail_run(ended.error)
        elif self._held.owes_results or (ended and ended.outcome == "cancelled"):
            self.finish_cancelled()
        else:
            self._finish("length" if self._truncated else "stop")

    def finish_cancelled(self) -> None:
        self._finish("interrupted")  # After this, a client sends nothing by itself.

    def fail(self, error: TalkwayError) -> None:
        self._say("error", errorText=error_text(error))

    def _begin(self, message: str) -> bool:
        """False if the stream has to go on in the message that it has."""
        if self._held.message and not self._held.resumes:
            return False
        self._end_step()
        self._in_step = False
        self._held = Held(message=message, resumes=self._held.resumes)
        self._say("start", messageId=message)
        return True

    def _finish(self, reason: str) -> None:
        self._end_step()
        self._say("finish", finishReason=reason)

    def _end_step(self) -> None:
        if self._in_step:
            self._say("finish-step")

    def _message_started(self) -> None:
        self._end_step()
        self._in_step = True
        self._say("start-step")

    def _show_progress(self, call: str, text: str) -> None:
        if call in self._held.calls:
            data = {"toolCallId": call, "text": text}
            self._say("data-talkway-progress", id=call, data=data, transient=True)

    def _retract(self) -> bool:
        self._say("reset-step")
        return True

    def _text_started(self, message: str, block: int, part_type: DraftPartType) -> dict[str, str]:
        self._say(f"{part_type}-start", id=str(block))
        return {"type": f"{part_type}-delta", "id": str(block)}

    def _text_ended(self, message: str, block: int, part_type: DraftPartType) -> None:
        self._say(f"{part_type}-end", id=str(block))

    def _message_ended(self, record: r.AssistantMessage) -> None:
        self._truncated = record.status == "truncated"
        for number, part in enumerate(record.content):
            match part:
                case FilePart():
                    url = url_of(self._conversation, part)
                    self._say("file", url=url, mediaType=part.media_type)
                case SourcePart():
                    self._show_source(f"{record.id}.{number}", part)
                case DataPart():
                    kind = f"data-{part.name or 'agent'}"
                    self._say(kind, data=exact(part.data))
        # A stream has one message, so a retry is its next step, and this part stands between them.
        if record.status == "interrupted":
            self._say("data-talkway-interrupted", data={})

    def _show_source(self, source: str, part: SourcePart) -> None:
        """A page makes a link of any `source-url`, and a tool may cite any scheme."""
        if part.url.lower().startswith(("http://", "https://")):
            self._say("source-url", sourceId=source, url=part.url, title=part.title)
        else:
            self._say(
                "source-document",
                sourceId=source,
                mediaType="application/octet-stream",
                title=part.title or part.url,
                providerMetadata={"talkway": {"url": part.url}},
            )

    def _show_call(self, call: str, name: str, arguments: Any, *, for_page: bool) -> None:
        """A call that isn't `providerExecuted` goes to the page's `onToolCall`."""
        self._held.calls.add(call)
        self._say(
            "tool-input-available",
            toolCallId=call,
            toolName=name,
            input=arguments,
            providerExecuted=not for_page,
        )

    def _show_result(self, call: str, output: Any, fault: str | None) -> None:
        self._held.owes_results.discard(call)
        about = {"toolCallId": call, "providerExecuted": True}
        if call in self._refused:
            self._say("tool-output-denied", toolCallId=call)
        elif fault is not None:
            self._say("tool-output-error", **about, errorText=fault)
        else:
            self._say("tool-output-available", **about, output=output)

    def _show_others_wait(self, wait: str, decision: str | None) -> None:
        self._held.others.add(wait)
        self._say("data-talkway-wait", id=wait, data={"decision": decision})


def _parsed(text: str | None) -> Any:
    """What the reader may not see is an empty object.

    It stays text if it isn't JSON, or nests over 200 deep: the client will send it back to us.
    """
    try:
        from_json(text := text or "{}", allow_inf_nan=False)
    except ValueError:
        return text
    # With its exact digits, and on one line, since a line's end would end the event.
    return orjson.Fragment(text.replace("\n", " ").replace("\r", " "))


def _fault_of(result: r.ToolResult) -> str | None:
    if result.status == "ok":
        return None
    with suppress(orjson.JSONDecodeError):
        match orjson.loads(result.result_json or "{}"):
            case {"error": str(words)}:
                return words
    return _FAULTS[result.status]
