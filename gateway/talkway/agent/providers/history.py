"""Makes stored turns acceptable to an API, whichever model or agent wrote them."""

import base64
import hashlib
import json
import re
from collections.abc import Container
from dataclasses import dataclass

import orjson

from talkway.agent.providers.interface import ModelRequest
from talkway.agent.providers.untrusted import is_storable
from talkway.config.model import ModelConfig
from talkway.context.labels import is_labelled
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, PersonPart, TextPart
from talkway_protocol.model_input import AssistantTurn, ModelInput, UserTurn

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
BLANK = "[This message is blank.]"
MAX_ARGUMENT_DEPTH = 64

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_CACHES_AT_MARKS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SentFile:
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True, slots=True)
class SentCall:
    id: str
    name: str
    arguments_json: str
    """Always a JSON object."""


def sent_calls(model_input: ModelInput) -> dict[str, SentCall]:
    """Each call as all three APIs accept it, by Talkway's id.

    A call keeps the provider's own id where that is valid and still free. Nothing depends on later
    turns, so a growing conversation keeps its cached prefix.
    """
    offered = {tool.name for tool in model_input.tools}
    taken: set[str] = set()
    sent = {}
    for turn in model_input.messages:
        for call in turn.calls if isinstance(turn, AssistantTurn) else ():
            call_id = call.external_id or call.id
            while call_id in taken or not _CALL_ID.fullmatch(call_id):
                call_id = "call_" + hashlib.sha256((call.id + call_id).encode()).hexdigest()[:24]
            taken.add(call_id)
            name = call.name if call.name in offered else _NOT_IN_NAME.sub("_", call.name)[:64]
            sent[call.id] = SentCall(call_id, name, _as_object(call.arguments_json))
    return sent


def _as_object(arguments_json: str) -> str:
    try:
        value = orjson.loads(arguments_json)
    except orjson.JSONDecodeError:
        value = None
    if isinstance(value, dict) and _is_shallow(value, MAX_ARGUMENT_DEPTH):
        return arguments_json
    return json.dumps({"invalid_arguments": arguments_json}, ensure_ascii=False)


def _is_shallow(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_shallow(item, depth - 1) for item in items)


def sent_parts(turn: UserTurn) -> list[PersonPart]:
    """An API refuses a blank text, and a message with no parts."""
    parts = [part for part in turn.content if isinstance(part, FilePart) or part.text.strip()]
    return parts or [TextPart(text=BLANK)]


def encoded(request: ModelRequest, part: FilePart, media_types: Container[str]) -> SentFile | None:
    """None unless the file is at hand and of a type that the API takes."""
    copy = request.files.get(part.file_id)
    if not copy or copy.media_type not in media_types:
        return None
    return SentFile(copy.media_type, base64.b64encode(copy.data).decode())


def cache_mark(config: ModelConfig, request: ModelRequest) -> JsonObject:
    """What ends each user's turn, if it needs marking as a place to reuse a cached prompt from.

    GPT-5.6 and later cache only up to a mark, and set theirs at the request's end. Client context
    and what is recalled come before that, and the next request may not have them.
    """
    if not (_CACHES_AT_MARKS.search(config.name) and request.allows("prompt_cache_breakpoint")):
        return {}
    turns = (turn for turn in request.input.messages if isinstance(turn, UserTurn))
    parts = (part for turn in turns for part in turn.content)
    is_needed = any(is_labelled(p, "client-context") or is_labelled(p, "recalled") for p in parts)
    return {"prompt_cache_breakpoint": {"mode": "explicit"}} if is_needed else {}


def placeholder(part: FilePart) -> str:
    """Stands for a file that isn't sent, so that the model doesn't make up what it holds."""
    name = json.dumps(part.name or part.file_id, ensure_ascii=False)
    return f"[The attached {part.type} {name} ({part.media_type}) cannot be shown to you.]"


def tagged(config: ModelConfig, **state: object) -> JsonObject | None:
    """A `provider_state`, unless it is empty or storing would change it and void its signatures."""
    state = {key: value for key, value in state.items() if value}
    if not state or not is_storable(state):
        return None
    return {"api": config.api, "model": config.name, **state}


def own_state(config: ModelConfig, state: JsonObject | None) -> JsonObject:
    """Empty unless this API and this model wrote it."""
    if state and (state.get("api"), state.get("model")) == (config.api, config.name):
        return state
    return {}
