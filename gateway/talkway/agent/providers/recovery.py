"""Stale provider state or a broken image would be refused on every later turn. This sheds it."""

import re
from dataclasses import replace

from talkway.agent.providers import failures
from talkway.agent.providers.interface import ModelRequest, ProviderError
from talkway.agent.providers.responses_input import of_type
from talkway_protocol.base import JsonObject
from talkway_protocol.model_input import AssistantTurn

_STALE_STATE = re.compile("signature|thinking|reasoning|encrypted|item with id", re.IGNORECASE)
_BAD_FILE = re.compile("image|audio", re.IGNORECASE)


def recover(request: ModelRequest, body: JsonObject, error: ProviderError) -> ModelRequest:
    """A request with less state, to send in place of the one that failed. Raises if none helps."""
    detail = error.detail or ""
    is_refusal = failures.is_about_content(error)
    if is_refusal and request.files and _BAD_FILE.search(detail):
        simpler = replace(request, files={})
    elif "previous_response_id" in body and (is_refusal or "previous_response" in detail):
        simpler = _without(request, "chain")
    elif is_refusal and _STALE_STATE.search(detail):
        simpler = _without(request, "output", "blocks", "extra_content", "reasoning_field")
    else:
        simpler = request
    if simpler != request:
        return simpler
    # A route without compaction need not name it: llama.cpp "cannot determine type of 'item'".
    is_hosted = "context_management" in body or of_type(body.get("input", ()), "compaction")
    raise failures.hosted_unsupported(detail) if is_refusal and is_hosted else error


def _without(request: ModelRequest, *keys: str) -> ModelRequest:
    messages = list(request.input.messages)
    for position, turn in enumerate(messages):
        if isinstance(turn, AssistantTurn) and turn.provider_state:
            state = {key: value for key, value in turn.provider_state.items() if key not in keys}
            messages[position] = turn.model_copy(update={"provider_state": state})
    return replace(request, input=request.input.model_copy(update={"messages": messages}))
