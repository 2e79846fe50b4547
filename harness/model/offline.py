"""The mock's checks and streams as plain functions, for tests that need no socket."""

import itertools
import json

from harness.model import anthropic, chat, responses
from harness.model.prompt import Prompt, Rejected, check_prompt, require
from harness.model.steps import Eof, Hold, Pause, Raw, Reply, StreamError
from talkway.agent.providers import DIALECTS, ModelRequest
from talkway.config.model import ModelConfig
from talkway_protocol.model_input import ModelInput

ROUTES = {"chat-completions": chat, "responses": responses, "anthropic": anthropic}

_numbers = itertools.count(1)


def model_config(api="chat-completions", **settings):
    return ModelConfig(**{"api": api, "base_url": "http://127.0.0.1/v1", "name": "mock"} | settings)


def build_body(config, request):
    """What Talkway would send for a `ModelRequest` or a bare `ModelInput`."""
    if isinstance(request, ModelInput):
        request = ModelRequest(input=request)
    return DIALECTS[config.api].body(config, request)


def check(api, body, context_window=None, signed_calls=None):
    """Returns the request's `Prompt`, or raises `Rejected` where a real provider answers 400."""
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        require(body["model"], "no model")
        prompt = ROUTES[api].read(body)
        check_prompt(prompt, context_window, signed_calls or {}, generates="stream" in body)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Rejected(f"malformed request: {error!r}") from error
    return prompt


def new_reply(steps, prompt):
    return Reply(steps, prompt, next(_numbers))


def stream_of(reply):
    """A reply's events as dicts or bytes, with its `Hold` and `Pause` steps in their places."""
    route = ROUTES[reply.prompt.api]
    for event in route.events(reply):
        match event:
            case Eof():
                return
            case StreamError():
                yield route.stream_error(event.message, passing=event.passing)
                return
            case Raw():
                yield event.event
            case dict() | bytes() | Hold() | Pause():
                yield event


def events_of(config, *steps):
    """The data of each event of a reply."""
    body = {"model": config.name, "stream_options": {"include_usage": True}}
    for event in stream_of(new_reply(steps, Prompt(config.api, body, "", [], [], False))):
        if isinstance(event, dict):
            yield json.dumps(event)
        elif isinstance(event, bytes):
            yield event.decode().removeprefix("data:").strip()


def read_events(config, events, request=None):
    request = request or ModelRequest(input=ModelInput(instructions="", messages=[]))
    reader = DIALECTS[config.api].reader(config, request)
    tokens = [token for data in events if not reader.ended for token in reader.feed(data)]
    return tokens, reader.finish()


def play(config, *steps, request=None):
    """What Talkway makes of a reply: its tokens and its `Finished`."""
    return read_events(config, events_of(config, *steps), request)
