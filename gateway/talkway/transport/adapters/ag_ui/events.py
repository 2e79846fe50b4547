"""Runs as AG-UI events. One request is one AG-UI run, whichever of Talkway's it tells of."""

from collections.abc import Iterable, Sequence

from pydantic_core import to_json

from talkway.transport.adapters.ag_ui.messages import (
    NOTICE,
    ag_messages,
    arguments_of,
    content_of,
    metadata_of,
    notice_of,
)
from talkway.transport.adapters.history import read_page
from talkway.transport.adapters.narrator import Emit, Narrator, exact
from talkway.transport.adapters.visit import Visit
from talkway_protocol import records as r
from talkway_protocol.base import JsonObject
from talkway_protocol.content import DraftPartType, ReasoningPart, TextPart, text_of
from talkway_protocol.errors import TalkwayError

_CONSENT = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
# Without this, the client keeps the notices that a snapshot lacks.
_OWNS_NOTICES = {"@ag-ui/client": {"authoritativeActivityTypes": [NOTICE]}}


def error_event(error: TalkwayError) -> JsonObject:
    return {"type": "RUN_ERROR", "code": error.code, "message": error.message}


class Events(Narrator):
    def __init__(self, emit: Emit, visit: Visit, run: str) -> None:
        super().__init__(emit)
        self._visit = visit
        self._thread = visit.live.key.conversation
        self._ids = {"threadId": self._thread, "runId": run}
        self._has_ended = False
        self._run: str | None = None
        self._without_result: set[str] = set()
        self._unsaid_metadata: JsonObject | None = None
        self._say("RUN_STARTED", **self._ids)

    def expect_results(self, calls: Iterable[str]) -> None:
        self._without_result.update(calls)

    def snapshot(self, history: Sequence[r.Record], held: Sequence[str] | None) -> None:
        """`held` are the ids of the client's messages but its notices, if they are known."""
        self.expect_results(record.id for record in history if isinstance(record, r.ToolCall))
        with self._visit.throttle.timed():
            messages = ag_messages(self._thread, history)
            ids = [message["id"] for message in messages]
            kept = list(filter(set(ids).__contains__, held or ()))
            is_known = held is not None and not any(isinstance(h, r.Notice) for h in history)
            # The client leaves what it has in place, and puts the rest after it.
            if not is_known or kept != ids[: len(kept)]:
                self._say("MESSAGES_SNAPSHOT", messages=[], metadata=_OWNS_NOTICES)
            self._say("MESSAGES_SNAPSHOT", messages=messages, metadata=_OWNS_NOTICES)

    async def catch_up(self, seq: int) -> None:
        """Each run of a client works on its own copy of the messages, made when it began."""
        async with self._visit.throttle.job():
            page = await read_page(self._visit, before=seq + 1)
        if not self._has_ended:
            self.snapshot(page.records, None)

    def run_started(self, run: str) -> None:
        if run != self._run:
            self._run = run
            self._say("CUSTOM", name="talkway.run", value={"run": run})

    def run_steered(self, steered: r.RunSteered, news: Sequence[r.UserMessage]) -> None:
        self.run_started(steered.run)
        value = {"run": steered.run, "messageIds": steered.causes}
        self._say("CUSTOM", name="talkway.steered", value=value)

    def notice_posted(self, notice: r.Notice) -> None:
        content = notice_of(self._thread, notice)
        self._say("ACTIVITY_SNAPSHOT", messageId=notice.id, activityType=NOTICE, content=content)

    def message_finished(self, record: r.AssistantMessage) -> None:
        self._turn_to(record.id)
        self._unsaid_metadata = metadata_of(record) if text_of(record.content) else None
        super().message_finished(record)
        if self._unsaid_metadata:  # Reasoning came last, so the text had ended already.
            self._text_started(record.id, 0, "text")
            self._text_ended(record.id, 0, "text")

    def tool_called(self, call: r.ToolCall) -> None:
        if call.id in self._without_result:
            return
        self._without_result.add(call.id)
        parent = next(iter(call.causes), None)
        about = {"toolCallId": call.id}
        self._say("TOOL_CALL_START", **about, toolCallName=call.name, parentMessageId=parent)
        self._say("TOOL_CALL_ARGS", **about, delta=arguments_of(call))
        self._say("TOOL_CALL_END", **about)

    def tool_answered(self, result: r.ToolResult) -> None:
        if result.call in self._without_result:
            content = content_of(result)
            self._say(
                "TOOL_CALL_RESULT", messageId=result.id, toolCallId=result.call, content=content
            )

    def wait_opened(self, wait: r.Wait, call: r.ToolCall | None, *, asked: bool) -> None:
        self._say("CUSTOM", name="talkway.wait", value=exact(wait.to_wire()))

    def wait_ended(self, resume: r.Resume) -> None:
        self._say("CUSTOM", name="talkway.resume", value=exact(resume.to_wire()))

    def pause(self, questions: Sequence[r.Wait]) -> None:
        # A front end runs its own tools after a plain finish, and must answer any interrupt first.
        if interrupts := [_interrupt(w) for w in questions if w.reason != "client-tool"]:
            self._finish({"type": "interrupt", "interrupts": interrupts})
        else:
            self._finish({"type": "success", "pendingToolCallIds": [w.call for w in questions]})

    def finish(self, ended: r.RunEnded | None) -> None:
        if ended and ended.error:
            self.fail_run(ended.error)
        elif ended and ended.outcome == "cancelled":
            self.finish_cancelled()
        else:
            self._finish({"type": "success"})

    def finish_cancelled(self) -> None:
        self._finish({"type": "cancelled"})

    def fail(self, error: TalkwayError) -> None:
        self._has_ended = True
        self._emit(to_json(error_event(error)))

    def _finish(self, outcome: JsonObject) -> None:
        self._say("RUN_FINISHED", **self._ids, outcome=exact(outcome))

    def _show_progress(self, call: str, text: str) -> None:
        self._say("CUSTOM", name="talkway.progress", value={"toolCallId": call, "text": text})

    def _text_started(self, message: str, block: int, part_type: DraftPartType) -> dict[str, str]:
        if part_type == "text":
            self._say("TEXT_MESSAGE_START", messageId=message, role="assistant")
            return {"type": "TEXT_MESSAGE_CONTENT", "messageId": message}
        thought = f"{message}.{block}"
        self._say("REASONING_START", messageId=thought)
        self._say("REASONING_MESSAGE_START", messageId=thought, role="reasoning")
        return {"type": "REASONING_MESSAGE_CONTENT", "messageId": thought}

    def _text_ended(self, message: str, block: int, part_type: DraftPartType) -> None:
        if part_type == "text":
            self._say("TEXT_MESSAGE_END", messageId=message, metadata=self._unsaid_metadata)
            self._unsaid_metadata = None
        else:
            self._say("REASONING_MESSAGE_END", messageId=f"{message}.{block}")
            self._say("REASONING_END", messageId=f"{message}.{block}")

    def _message_ended(self, record: r.AssistantMessage) -> None:
        for part in record.content:
            if not isinstance(part, TextPart | ReasoningPart):
                value = {"messageId": record.id, "part": exact(part.to_wire())}
                self._say("CUSTOM", name="talkway.part", value=value)


def _interrupt(wait: r.Wait) -> JsonObject:
    is_approval = wait.reason == "approval"
    reason = "tool_call" if wait.call else "confirmation" if is_approval else "input_required"
    fields = {
        "id": wait.id,
        "reason": reason,
        "message": wait.prompt,
        "toolCallId": wait.call,
        "responseSchema": _CONSENT if is_approval else wait.answer_schema,
        "expiresAt": wait.expires_at,
    }
    return {name: value for name, value in fields.items() if value is not None}
