"""The official SDKs' types, as a check of our requests and of the mock that we didn't write."""

import json
from collections.abc import Iterator

import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import CompactedResponse, ResponseStreamEvent
from openai.types.responses.response_compact_params import ResponseCompactParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from harness import model as mock
from harness.model import Call, Compact, Length, Say, Think, build_body, model_config
from talkway.agent.providers import responses
from talkway.files import ModelCopy
from talkway_protocol.content import FilePart
from talkway_protocol.context import Summary
from tests.providers.scenes import changed, played, request, user

REQUESTS = {
    "chat-completions": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "anthropic": MessageCreateParamsStreaming,
}
EVENTS = {
    "chat-completions": ChatCompletionChunk,
    "responses": ResponseStreamEvent,
    "anthropic": RawMessageStreamEvent,
}
SIGNED = (Compact(), Think("Hm."), Say("Hi"), Call("rollback", {"service": "api"}))


def forced(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: forced(item) for key, item in value.items()}
    return [forced(item) for item in value] if isinstance(value, list | Iterator) else value


def assert_is_a(params, body):
    adapter = TypeAdapter(params)  # it must outlive its lazy iterators
    assert forced(adapter.validate_python(body)) == body  # an unknown key would be missing


def conversation(config):
    image = FilePart(type="image", file_id="i", media_type="image/png")
    audio = FilePart(type="audio", file_id="a", media_type="audio/mpeg")
    # Signatures on Chat Completions are other vendors' extensions.
    steps = SIGNED[2:] if config.api == "chat-completions" else SIGNED
    plain, result = played(config, *steps, name="b")
    return request(
        user("See", image, audio),
        *played(config, *steps),
        changed(plain, provider_state=None),
        changed(result, status="error"),
        user(),
        files={"i": ModelCopy("image/png", b"png"), "a": ModelCopy("audio/mpeg", b"mp3")},
        response_schema=Summary.model_json_schema(),
        compact_threshold=9000,
    )


def test_a_request_with_everything_in_it_has_the_sdks_type(api):
    temperature = None if api == "anthropic" else 0.5  # its SDK no longer has the field
    config = model_config(api, temperature=temperature, reasoning_effort="low", accepts_audio=True)
    assert_is_a(REQUESTS[api], build_body(config, conversation(config)))


def test_the_mocks_events_have_the_sdks_types(config):
    adapter = TypeAdapter(EVENTS[config.api])
    events = [*mock.events_of(config, *SIGNED), *mock.events_of(config, Say("Hi"), Length())]
    parsed = [adapter.validate_json(data, strict=True) for data in events if data != "[DONE]"]
    assert len(parsed) > 10


@pytest.mark.parametrize("config", [model_config("responses")])
def test_the_compact_endpoint_has_the_sdks_types(config):
    body = responses.compact_body(config, conversation(config))
    assert_is_a(ResponseCompactParams, body)
    reply = mock.responses.compacted(mock.offline.new_reply([], mock.check(config.api, body)))
    assert CompactedResponse.model_validate_json(json.dumps(reply)).output[0].type == "compaction"
