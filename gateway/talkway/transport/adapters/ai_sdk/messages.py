"""History as UI messages. An answer is built from its own chunks, so it equals what streamed."""

from collections.abc import Callable, Iterable
from functools import partial

import orjson

from talkway.base.json_text import Steps
from talkway.transport.adapters.ai_sdk.chunks import Chunks, answer_id
from talkway.transport.adapters.ai_sdk.posts import ui_message
from talkway.transport.adapters.attachments import data_url, url_of
from talkway.transport.adapters.following import OF_A_RUN, tell
from talkway.transport.adapters.visit import Visit
from talkway_protocol import records as r
from talkway_protocol.base import JsonObject

_INLINE_BYTES = 8 * 1024 * 1024
_STATES = {
    "tool-input-available": "input-available",
    "tool-approval-request": "approval-requested",
    "tool-approval-response": "approval-responded",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}


def ui_messages(visit: Visit, records: Iterable[r.Record]) -> Steps[list[JsonObject]]:
    """`records` are in reading order."""
    conversation = visit.live.key.conversation
    messages: list[JsonObject] = []
    answers: dict[str, _Answer] = {}
    answer: _Answer | None = None
    for record in records:
        if isinstance(record, r.Posted):
            messages.append(ui_message(conversation, record))
        elif isinstance(record, r.RunStarted | r.RunSteered | OF_A_RUN | r.RunEnded):
            run = record.id if isinstance(record, r.RunStarted) else record.run
            steered = record if isinstance(record, r.RunSteered) else None
            if steered or run not in answers:
                answers[run] = _Answer(conversation, answer_id(steered) if steered else run)
                messages.append(answers[run].message)
            answer = answers[run]
        if answer and isinstance(record, r.RunEnded):
            error = {"error": record.error.to_wire()} if record.error else {}
            answer.message["metadata"] = {"outcome": record.outcome, **error}
        elif answer:
            tell(answer.chunks, record, visit.actor, visit.live.state)
        yield
    return messages


async def inline_images(visit: Visit, records: list[r.Record], messages: list[JsonObject]) -> None:
    """An `<img>` can't send a token, so the newest images come as data URLs."""
    key, room = visit.live.key, _INLINE_BYTES
    urls: dict[str, str] = {}
    for record in reversed(records):
        for part in getattr(record, "content", ()):
            if part.type == "image" and part.size <= room:
                room -= part.size
                if data := await visit.services.files.data(key, part.file_id):
                    visit.throttle.charge_transfer(len(data))
                    url = await visit.throttle.run(partial(data_url, part, data))
                    urls[url_of(key.conversation, part)] = url
    for message in messages:
        for part in message["parts"]:
            if part["type"] == "file":
                part["url"] = urls.get(part["url"], part["url"])


class _Unsent(Chunks):
    """Hands its chunks over as objects, in which stored JSON is still text and is never parsed."""

    def __init__(self, take: Callable[[JsonObject], None], conversation: str) -> None:
        super().__init__(lambda token: take(orjson.loads(token)), conversation)
        self._take = take

    def _send(self, event: JsonObject) -> None:
        self._take(event)


class _Answer:
    """Does with a run's chunks what the client would."""

    def __init__(self, conversation: str, message: str) -> None:
        self._parts: list[JsonObject] = []
        self._by_id: dict[str, JsonObject] = {}
        self._by_approval: dict[str, JsonObject] = {}
        self.message: JsonObject = {"id": message, "role": "assistant", "parts": self._parts}
        self.chunks = _Unsent(self._apply, conversation)

    def _apply(self, chunk: JsonObject) -> None:
        match chunk["type"].split("-"):
            case ["start", "step"]:
                self._parts.append({"type": "step-start"})
            case ["text" | "reasoning" as kind, "delta"]:
                self._parts.append({"type": kind, "text": chunk["delta"], "state": "done"})
            case ["tool", *_]:
                self._apply_to_tool(chunk)
            case ["data", *_] if "id" in chunk:
                self._part_of(chunk["id"]).update(chunk)
            case ["data" | "source" | "file", *_]:
                self._parts.append(chunk)

    def _apply_to_tool(self, chunk: JsonObject) -> None:
        state = _STATES[chunk.pop("type")]
        if approval := chunk.pop("approvalId", None):
            if call := chunk.pop("toolCallId", None):
                self._by_approval[approval] = self._by_id[call]
            part = self._by_approval[approval]
            part["approval"] = {"id": approval, **chunk}
        else:
            part = self._part_of(chunk["toolCallId"])
            if name := chunk.pop("toolName", None):
                part["type"] = f"tool-{name}"
                part.pop("approval", None)
            part.update(chunk)
        part["state"] = state

    def _part_of(self, part_id: str) -> JsonObject:
        if part_id not in self._by_id:
            self._parts.append(self._by_id.setdefault(part_id, {}))
        return self._by_id[part_id]
