"""Anthropic Messages.

A turn's `provider_state` holds its `blocks` in order, if it has signed thinking: each thinking
block whole, and only the `type` of the others, whose content is in the turn itself.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from talkway.agent.providers import failures
from talkway.agent.providers.calls import check_call_count, new_call
from talkway.agent.providers.dialect import Dialect, Reader, complete_body, effort_of
from talkway.agent.providers.history import (
    IMAGE_TYPES,
    SentCall,
    encoded,
    own_state,
    placeholder,
    sent_calls,
    sent_parts,
    tagged,
)
from talkway.agent.providers.interface import Finished, ModelRequest, Token
from talkway.agent.providers.templates import OPENING
from talkway.agent.providers.untrusted import (
    child,
    children,
    optional,
    parse,
    string,
    token_count,
    usage_of,
)
from talkway.base.unicode import mend
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import NewCall
from talkway_protocol.content import FilePart, TextPart
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, Turn, UserTurn

API_VERSION = "2023-06-01"
THINKING = ("thinking", "redacted_thinking")
PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
ASK_FOR_JSON = "Answer with one JSON object and nothing else. It must match this JSON Schema: "
CUT_OFF = ("max_tokens", "model_context_window_exceeded", "pause_turn")


def headers(api_key: str | None) -> dict[str, str]:
    return {"anthropic-version": API_VERSION} | ({"x-api-key": api_key} if api_key else {})


def body(config: ModelConfig, request: ModelRequest) -> JsonObject:
    system = [_text(request.input.instructions)] if request.input.instructions.strip() else []
    if request.response_schema:  # `output_config.format` refuses older models and many schemas
        system.append(_text(ASK_FOR_JSON + json.dumps(request.response_schema)))
    messages = _messages(config, request)
    # The newest answer is marked too, since what follows it, such as client context, may not last.
    for blocks in (system, *(message["content"] for message in messages[-2:])):
        if blocks and blocks[-1]["type"] not in THINKING:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in request.input.tools
    ]
    effort = effort_of(config, request)
    return complete_body(
        config,
        request,
        system=system or None,
        messages=messages,
        tools=tools or None,
        max_tokens=request.output_limit(config),
        thinking={"type": "adaptive", "display": "summarized"} if effort else None,
        output_config={"effort": effort} if effort else None,
    )


def _messages(config: ModelConfig, request: ModelRequest) -> list[JsonObject]:
    calls = sent_calls(request.input)
    messages: list[JsonObject] = []
    loop_start = _tool_loop_start(request.input.messages)
    for position, turn in enumerate(request.input.messages):
        match turn:
            case UserTurn():
                role, blocks = "user", _user(config, request, turn)
            case AssistantTurn():
                # Thinking may be refused once what precedes it has changed, but a loop needs it.
                is_stale = turn.rebased and position < loop_start
                state = {} if is_stale else own_state(config, turn.provider_state)
                role, blocks = "assistant", _assistant(turn, calls, state)
            case ToolTurn():
                role, blocks = "user", [_result(turn, calls[turn.call])]
            case OpaqueTurn():
                raise failures.hosted_unsupported()
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    if messages and messages[0]["role"] == "assistant":
        messages.insert(0, {"role": "user", "content": [_text(OPENING)]})
    return messages


def _tool_loop_start(turns: list[Turn]) -> int:
    """The position from which there are only calls and results."""
    for position in range(len(turns), 0, -1):
        turn = turns[position - 1]
        if not (isinstance(turn, ToolTurn) or (isinstance(turn, AssistantTurn) and turn.calls)):
            return position
    return 0


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _user(config: ModelConfig, request: ModelRequest, turn: UserTurn) -> list[JsonObject]:
    return [
        _text(part.text) if isinstance(part, TextPart) else _file(config, request, part)
        for part in sent_parts(turn)
    ]


def _file(config: ModelConfig, request: ModelRequest, part: FilePart) -> JsonObject:
    if config.accepts_images and (file := encoded(request, part, IMAGE_TYPES)):
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
        return {"type": "image", "source": source}
    return _text(placeholder(part))


def _assistant(
    turn: AssistantTurn, calls: dict[str, SentCall], state: JsonObject
) -> list[JsonObject]:
    texts = [part.text for part in turn.content if isinstance(part, TextPart)]
    unplaced = {
        "text": (_text(text) for text in texts if text.strip()),
        "tool_use": (_use(calls[call.id]) for call in turn.calls),
    }
    placed = [
        block if block["type"] in THINKING else next(unplaced[block["type"]], None)
        for block in state.get("blocks", ())
    ]
    blocks = [*filter(None, placed), *unplaced["text"], *unplaced["tool_use"]]
    while blocks and blocks[-1]["type"] in THINKING:  # the API lets no message end in thinking
        blocks.pop()
    return blocks


def _use(call: SentCall) -> JsonObject:
    arguments = json.loads(call.arguments_json)
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _result(turn: ToolTurn, call: SentCall) -> JsonObject:
    block: JsonObject = {"type": "tool_result", "tool_use_id": call.id, "content": turn.text}
    return block | {"is_error": True} if turn.status == "error" else block


@dataclass(slots=True)
class _Block:
    type: str
    start: JsonObject
    fragments: list[str] = field(default_factory=list)
    """Of its thinking, or its arguments."""
    signature: list[str] = field(default_factory=list)

    def as_call(self) -> NewCall:
        try:
            whole = json.dumps(child(self.start, "input"), ensure_ascii=False)
        except RecursionError:
            raise failures.broken("a call's arguments are nested too deeply") from None
        arguments = "".join(self.fragments) or whole
        return new_call(string(self.start, "name"), arguments, string(self.start, "id"))

    def as_state(self) -> JsonObject | None:
        if self.type in ("text", "tool_use"):
            return {"type": self.type}
        if self.type == "redacted_thinking":
            return {"type": self.type, "data": string(self.start, "data")}
        signature = "".join(self.signature) or string(self.start, "signature")
        thinking = "".join(self.fragments)
        mended = mend(thinking)  # rejoining a pair keeps the signature good; replacing doesn't
        if self.type == "thinking" and signature and json.dumps(mended) == json.dumps(thinking):
            return {"type": self.type, "thinking": mended, "signature": signature}
        return None


class MessagesReader(Reader):
    def __init__(self, config: ModelConfig, request: ModelRequest) -> None:
        super().__init__(config, request)
        self._blocks: list[_Block] = []
        self._open: dict[int | None, _Block] = {}
        self._stop_reason = ""
        self._counts = dict.fromkeys((*PROMPT_COUNTS, "output_tokens"), 0)

    def feed(self, data: str) -> Iterator[Token]:
        event = parse(data)
        index = optional(event, "index", int)
        match event.get("type"):
            case "message_start":
                self._keep(len(data))
                yield from self._begin(child(event, "message"))
            case "content_block_start":
                self._keep(len(data))
                yield from self._start(index, child(event, "content_block"))
            case "content_block_delta":
                yield from self._extend(index, child(event, "delta"))
            case "content_block_stop":
                self._open.pop(index, None)
            case "message_delta":
                reason = string(child(event, "delta"), "stop_reason")
                self._stop_reason = self._stop_reason or reason
                self._count(child(event, "usage"))
            case "message_stop":
                self.ended = True
            case _ if event.get("type") == "error" or event.get("error"):
                raise failures.from_event(event)

    def _begin(self, message: JsonObject) -> Iterator[Token]:
        """A message may come whole in its first event."""
        if self._blocks:
            raise failures.broken("a second message runs into it")
        self._count(child(message, "usage"))
        self._stop_reason = string(message, "stop_reason")
        for index, block in enumerate(children(message, "content")):
            yield from self._start(index, block)
            del self._open[index]

    def _count(self, usage: JsonObject) -> None:
        for key, count in self._counts.items():
            self._counts[key] = token_count(usage, key) or count

    def _start(self, index: int | None, start: JsonObject) -> Iterator[Token]:
        if index in self._open:
            raise failures.broken("its blocks cannot be told apart")
        self._open[index] = block = _Block(string(start, "type"), start)
        self._blocks.append(block)
        self.has_calls |= block.type == "tool_use"
        yield from self._extend(index, start | {"type": f"{block.type}_delta"})

    def _extend(self, index: int | None, delta: JsonObject) -> Iterator[Token]:
        if (block := self._open.get(index)) is None:
            raise failures.broken("a delta belongs to no block")
        match block.type, delta.get("type"):
            case "text", "text_delta" if text := string(delta, "text"):
                yield Token("text", text)
            case "thinking", "thinking_delta" if thought := string(delta, "thinking"):
                self._append(block.fragments, thought)
                yield Token("reasoning", thought)
            case "thinking", "signature_delta":
                self._append(block.signature, string(delta, "signature"))
            case "tool_use", "input_json_delta":
                self._append(block.fragments, string(delta, "partial_json"))
            case "text" | "thinking", "input_json_delta":
                raise failures.broken("arguments belong to no call")

    def _append(self, fragments: list[str], text: str) -> None:
        if text:
            self._keep(len(text))
            fragments.append(text)

    def finish(self) -> Finished:
        if self._stop_reason == "refusal":
            raise failures.filtered()
        if self._stop_reason == "schema_enforcement_failed":  # Its calls must not run.
            raise failures.broken("it doesn't match its schema")
        truncated = self._stop_reason in CUT_OFF
        uses = [] if truncated else [block for block in self._blocks if block.type == "tool_use"]
        has_open_call = any(block.type == "tool_use" for block in self._open.values())
        if not self.ended or not self._stop_reason or (uses and has_open_call):
            raise failures.broken("it ended early")
        check_call_count(len(uses))
        blocks = [state for block in self._blocks if (state := block.as_state())]
        is_signed = any(block["type"] in THINKING for block in blocks)
        prompt_tokens = sum(self._counts[key] for key in PROMPT_COUNTS)
        return Finished(
            truncated=truncated,
            calls=[block.as_call() for block in uses],
            usage=usage_of(
                prompt_tokens,
                self._counts["output_tokens"],
                self._counts["cache_read_input_tokens"],
            ),
            provider_state=tagged(self.config, blocks=blocks) if is_signed else None,
        )


DIALECT = Dialect(path="v1/messages", headers=headers, body=body, reader=MessagesReader)
