"""Reshapes an input for a server whose chat template is stricter than its API."""

import hashlib
from dataclasses import replace

from talkway.agent.providers.interface import ModelRequest
from talkway_protocol.content import TextPart
from talkway_protocol.model_input import AssistantTurn, ModelInput, Turn, UserTurn

OPENING = "[The conversation so far follows.]"
_GO_ON = "[Go on.]"
_NO_ANSWER = "[No answer was given.]"
_SHORT_ID_CHARS = 9  # Mistral takes no other length


def reshaped(request: ModelRequest) -> ModelRequest:
    model_input = request.input
    if not request.allows("system_role") and model_input.instructions.strip():
        turns = [_user(model_input.instructions), *model_input.messages]
        model_input = model_input.model_copy(update={"instructions": "", "messages": turns})
    if not request.allows("repeated_roles"):
        model_input = alternating(model_input)
    if not request.allows("long_call_ids"):
        turns = [_with_short_ids(turn) for turn in model_input.messages]
        model_input = model_input.model_copy(update={"messages": turns})
    return replace(request, input=model_input)


def alternating(model_input: ModelInput) -> ModelInput:
    """The user speaks first, nobody twice in a row, and only the assistant after a result."""
    turns: list[Turn] = []
    for turn in model_input.messages:
        last = turns[-1] if turns else None
        if isinstance(last, UserTurn) and isinstance(turn, UserTurn):
            turns[-1] = UserTurn(content=[*last.content, *turn.content])
            continue
        match last and last.role, turn.role:
            case None, "assistant":
                turns.append(_user(OPENING))
            case "assistant", "assistant":
                turns.append(_user(_GO_ON))
            case "tool", "user":
                turns.append(AssistantTurn(content=[TextPart(text=_NO_ANSWER)]))
        turns.append(turn)
    return model_input.model_copy(update={"messages": turns})


def _user(text: str) -> UserTurn:
    return UserTurn(content=[TextPart(text=text)])


def _with_short_ids(turn: Turn) -> Turn:
    if not isinstance(turn, AssistantTurn):
        return turn
    ids = (hashlib.sha256(call.id.encode()).hexdigest()[:_SHORT_ID_CHARS] for call in turn.calls)
    calls = [call.model_copy(update={"external_id": next(ids)}) for call in turn.calls]
    return turn.model_copy(update={"calls": calls})
