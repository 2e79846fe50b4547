"""Chat Completions, as OpenAI and the many compatible servers speak it.

A turn's `provider_state` holds what such servers want back: `reasoning_field` names the field that
its reasoning came in, `reasoning_details` is OpenRouter's, and `extra_content` has one entry for
each call, such as Gemini's signature.
"""

from collections.abc import Iterator

from talkway.agent.providers import failures
from talkway.agent.providers.chat_reader import REASONING_FIELDS, ChatReader
from talkway.agent.providers.dialect import Dialect, bearer, complete_body, effort_of, json_mode
from talkway.agent.providers.history import (
    IMAGE_TYPES,
    SentCall,
    cache_mark,
    encoded,
    own_state,
    placeholder,
    sent_calls,
    sent_parts,
)
from talkway.agent.providers.interface import ModelRequest
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, ReasoningPart, TextPart, text_of
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, UserTurn

AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
OPENAI_HOSTS = ("api.openai.com", ".azure.com")


def body(config: ModelConfig, request: ModelRequest) -> JsonObject:
    tools = [{"type": "function", "function": tool.model_dump()} for tool in request.input.tools]
    effort = effort_of(config, request)
    if tools and not request.allows("reasoning_with_tools"):
        effort = effort or "none"
    return complete_body(
        config,
        request,
        messages=list(_messages(config, request)),
        tools=tools or None,
        response_format=_response_format(request),
        reasoning_effort=effort,
        stream_options={"include_usage": True} if request.allows("stream_options") else None,
        **{_name_of_the_limit(config, request): request.output_limit(config)},
    )


def _name_of_the_limit(config: ModelConfig, request: ModelRequest) -> str:
    """OpenAI's newer models refuse the old name, and many other servers don't know the new one."""
    if (config.base_url.host or "").endswith(OPENAI_HOSTS):
        is_new = request.allows("max_completion_tokens")
    else:
        is_new = not request.allows("max_tokens")
    return "max_completion_tokens" if is_new else "max_tokens"


def _response_format(request: ModelRequest) -> JsonObject | None:
    if request.response_schema and request.allows("json_schema"):
        schema = {"name": "answer", "schema": request.response_schema}
        return {"type": "json_schema", "json_schema": schema}
    return json_mode(request)


def _messages(config: ModelConfig, request: ModelRequest) -> Iterator[JsonObject]:
    calls, mark = sent_calls(request.input), cache_mark(config, request)
    if request.input.instructions.strip():
        yield {"role": "system", "content": request.input.instructions}
    for turn in request.input.messages:
        match turn:
            case UserTurn():
                yield {"role": "user", "content": _user_content(config, request, turn, mark)}
            case AssistantTurn() if turn.calls or text_of(turn.content).strip():
                yield _assistant(config, request, turn, calls)
            case ToolTurn():
                yield {"role": "tool", "tool_call_id": calls[turn.call].id, "content": turn.text}
            case OpaqueTurn():
                raise failures.hosted_unsupported()


def _user_content(
    config: ModelConfig, request: ModelRequest, turn: UserTurn, mark: JsonObject
) -> str | list[JsonObject]:
    parts = [
        _text(part.text) if isinstance(part, TextPart) else _file(config, request, part)
        for part in sent_parts(turn)
    ]
    if not mark and all(part["type"] == "text" for part in parts):  # some servers take no list
        return "\n\n".join(part["text"] for part in parts)
    return [*parts[:-1], parts[-1] | mark]


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _file(config: ModelConfig, request: ModelRequest, part: FilePart) -> JsonObject:
    if config.accepts_images and (file := encoded(request, part, IMAGE_TYPES)):
        return {"type": "image_url", "image_url": {"url": file.url}}
    if config.accepts_audio and (file := encoded(request, part, AUDIO_FORMATS)):
        audio = {"data": file.base64, "format": AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return _text(placeholder(part))


def _assistant(
    config: ModelConfig, request: ModelRequest, turn: AssistantTurn, calls: dict[str, SentCall]
) -> JsonObject:
    state = own_state(config, turn.provider_state) if request.allows("returned_reasoning") else {}
    text = text_of(turn.content)
    message: JsonObject = {"role": "assistant", "content": text if text.strip() else None}
    if details := state.get("reasoning_details"):
        message["reasoning_details"] = details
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
    if not request.allows("calls_without_reasoning"):
        message["reasoning_content"] = message.get("reasoning_content") or " "
    return message


DIALECT = Dialect(path="chat/completions", headers=bearer, body=body, reader=ChatReader)
