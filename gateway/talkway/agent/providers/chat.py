"""Chat Completions, as OpenAI and the many compatible servers speak it.

A turn's `provider_state` holds what such servers want back: `reasoning_field` names the field that
its reasoning came in, and `extra_content` has one entry for each call, such as Gemini's signature.
"""

from collections.abc import Iterator

from talkway.agent.providers import failures
from talkway.agent.providers.calls import CallAssembler, new_call
from talkway.agent.providers.dialect import Dialect, Reader, bearer, complete_body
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
from talkway.agent.providers.untrusted import (
    child,
    children,
    optional,
    parse,
    string,
    token_count,
    usage_of,
)
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, ReasoningPart, TextPart, text_of
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, UserTurn

AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
REASONING_FIELDS = ("reasoning_content", "reasoning")
OPENAI_HOSTS = ("api.openai.com", ".azure.com")


def body(config: ModelConfig, request: ModelRequest) -> JsonObject:
    tools = [{"type": "function", "function": tool.model_dump()} for tool in request.input.tools]
    schema = {"name": "answer", "schema": request.response_schema}
    response_format = {"type": "json_schema", "json_schema": schema}
    # OpenAI's newer models refuse the old name, and many other servers don't know the new one.
    is_openai = (config.base_url.host or "").endswith(OPENAI_HOSTS)
    return complete_body(
        config,
        messages=list(_messages(config, request)),
        tools=tools or None,
        response_format=response_format if request.response_schema else None,
        reasoning_effort=config.reasoning_effort,
        stream_options={"include_usage": True},
        max_completion_tokens=config.max_output_tokens if is_openai else None,
        max_tokens=None if is_openai else config.max_output_tokens,
    )


def _messages(config: ModelConfig, request: ModelRequest) -> Iterator[JsonObject]:
    calls = sent_calls(request.input)
    if request.input.instructions.strip():
        yield {"role": "system", "content": request.input.instructions}
    for turn in request.input.messages:
        match turn:
            case UserTurn():
                yield {"role": "user", "content": _user_content(config, request, turn)}
            case AssistantTurn() if turn.calls or text_of(turn.content).strip():
                yield _assistant(turn, calls, own_state(config, turn.provider_state))
            case ToolTurn():
                yield {"role": "tool", "tool_call_id": calls[turn.call].id, "content": turn.text}
            case OpaqueTurn():
                raise failures.hosted_unsupported()


def _user_content(
    config: ModelConfig, request: ModelRequest, turn: UserTurn
) -> str | list[JsonObject]:
    parts = [
        _text(part.text) if isinstance(part, TextPart) else _file(config, request, part)
        for part in sent_parts(turn)
    ]
    if all(part["type"] == "text" for part in parts):  # some servers take no list
        return "\n\n".join(part["text"] for part in parts)
    return parts


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _file(config: ModelConfig, request: ModelRequest, part: FilePart) -> JsonObject:
    if config.accepts_images and (data := encoded(request, part, IMAGE_TYPES)):
        return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{data}"}}
    if config.accepts_audio and (data := encoded(request, part, AUDIO_FORMATS)):
        audio = {"data": data, "format": AUDIO_FORMATS[part.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return _text(placeholder(part))


def _assistant(turn: AssistantTurn, calls: dict[str, SentCall], state: JsonObject) -> JsonObject:
    text = text_of(turn.content)
    message: JsonObject = {"role": "assistant", "content": text if text.strip() else None}
    if not turn.calls:
        return message
    message["tool_calls"] = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments_json},
        }
        for call in (calls[stored.id] for stored in turn.calls)
    ]
    for call, extra in zip(message["tool_calls"], state.get("extra_content", ()), strict=False):
        if extra:
            call["extra_content"] = extra
    if state.get("reasoning_field") in REASONING_FIELDS:
        thoughts = (part.text for part in turn.content if isinstance(part, ReasoningPart))
        message[state["reasoning_field"]] = "".join(thoughts)
    return message


class ChatReader(Reader):
    def __init__(self, config: ModelConfig, request: ModelRequest) -> None:
        super().__init__(config, request)
        self._assembler = CallAssembler()
        self._finish_reason = ""
        self._reasoning_field = ""
        self._usage: JsonObject = {}

    def feed(self, data: str) -> Iterator[Token]:
        if data == "[DONE]":
            self.ended = True
            return
        chunk = parse(data)
        if chunk.get("error"):
            raise failures.from_event(chunk["error"])
        self._usage = child(chunk, "usage") or self._usage
        for choice in children(chunk, "choices")[:1]:
            self._finish_reason = self._finish_reason or string(choice, "finish_reason")
            delta = child(choice, "delta")
            yield from self._tokens(delta)
            if fragments := children(delta, "tool_calls"):
                self._keep(len(data))
                for fragment in fragments:
                    self._add(fragment)

    def _tokens(self, delta: JsonObject) -> Iterator[Token]:
        for field in REASONING_FIELDS:
            if thought := string(delta, field):
                self._reasoning_field = field
                yield Token("reasoning", thought)
                break  # some servers send the same text in both
        if text := string(delta, "content") + string(delta, "refusal"):
            yield Token("text", text)

    def _add(self, fragment: JsonObject) -> None:
        function = child(fragment, "function")
        call = self._assembler.add(
            optional(fragment, "index", int),
            string(fragment, "id"),
            string(function, "name"),
            string(function, "arguments"),
        )
        call.extra_content |= child(fragment, "extra_content")

    def finish(self) -> Finished:
        usage = usage_of(
            token_count(self._usage, "prompt_tokens"), token_count(self._usage, "completion_tokens")
        )
        calls = self._assembler.calls()
        match self._finish_reason:
            case "length" | "model_length":
                return Finished(truncated=True, usage=usage)
            case "content_filter":
                raise failures.filtered()
            case "error" | "abort" | "insufficient_system_resource":
                raise failures.from_event({"finish_reason": self._finish_reason})
            case "" if not self.ended or not all(call.is_whole() for call in calls):
                raise failures.broken("it ended early")
        extras = [call.extra_content for call in calls]
        return Finished(
            calls=[new_call(call.name, call.arguments, call.id) for call in calls],
            usage=usage,
            provider_state=tagged(
                self.config,
                reasoning_field=self._reasoning_field if calls else None,
                extra_content=extras if any(extras) else None,
            ),
        )


DIALECT = Dialect(path="chat/completions", headers=bearer, body=body, reader=ChatReader)
