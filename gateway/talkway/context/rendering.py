"""Puts the selected turns in order, and checks that they fit."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from talkway.context.accounting import account_for
from talkway.context.recalling import request_of
from talkway.context.selection import SelectedInput
from talkway.context.withholding import cleared_data
from talkway_protocol.base import JsonObject
from talkway_protocol.context import InputAccount
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import AssistantTurn, ModelInput, Turn
from talkway_protocol.records import AssistantMessage
from talkway_protocol.settings import ContextStrategy

_DIGEST_KEY = "talkwayInput"


@dataclass(frozen=True, slots=True)
class RenderedInput:
    input: ModelInput
    account: InputAccount
    digest: str

    def stamp(self, provider_state: JsonObject | None) -> JsonObject | None:
        """Ties an answer's signatures and chain to this input, so that a change is noticed."""
        return provider_state and provider_state | {_DIGEST_KEY: self.digest}

    def without_provider_state(self) -> ModelInput:
        """The input for anyone but a provider."""
        turns = [
            turn.model_copy(update={"provider_state": {} if turn.role == "opaque" else None})
            if turn.role in ("assistant", "opaque")
            else turn
            for turn in self.input.messages
        ]
        return self.input.model_copy(update={"messages": turns})


def render(selected: SelectedInput) -> RenderedInput:
    """Raises `context_too_long` if what may not be left out doesn't fit."""
    spec, counter = selected.spec, selected.counter
    tools = list(spec.tools)
    digest = hashlib.blake2s(digest_size=8)
    digest.update(
        ModelInput(instructions=selected.instructions, messages=[], tools=tools).to_json()
    )
    turns = []
    for turn, in_progress in _in_order(selected):
        if isinstance(turn, AssistantTurn) and turn.provider_state:
            turn = _unstamped(turn, turn.provider_state, digest.hexdigest())
            # A provider is sent such a turn's signature now, and not once its run is over.
            digest.update(b"!" if turn.rebased and in_progress else b"")
        digest.update(turn.model_dump_json(exclude={"provider_state"}).encode())
        turns.append(turn)

    preamble = counter.preamble(selected.instructions, tools)
    counted = preamble + counter.turns(turns)
    # Reported usage alone never fails a run: only a new call could correct a wrong report.
    if min(counted, selected.estimator.tokens(counted)) > spec.room or _is_cut_short(selected):
        raise _too_long(selected, preamble, counted - preamble)
    model_input = ModelInput(instructions=selected.instructions, messages=turns, tools=tools)
    return RenderedInput(model_input, account_for(selected, counted), digest.hexdigest())


def _in_order(selected: SelectedInput) -> Iterator[tuple[Turn, bool]]:
    """Each turn, and whether the active run wrote it. What changes least comes first."""
    spec = selected.spec
    context = [] if selected.context_item in spec.learned.withheld else selected.client_context
    place = selected.place_of_context
    yield from ((turn, False) for turn in cleared_data(selected.opening, spec))
    if place is None:
        yield from ((turn, False) for turn in context)
    request = request_of(selected)[:1] if selected.recall.turns else []
    for group in selected.shown:
        record = group.record
        if record is place:
            yield from ((turn, False) for turn in context)
        if group in request:
            yield from ((turn, False) for turn in cleared_data(selected.recall.turns, spec))
        in_progress = isinstance(record, AssistantMessage) and record.run == spec.run
        yield from ((turn, in_progress) for turn in group.turns)
    yield from ((turn, False) for turn in selected.closing)


def _unstamped(turn: AssistantTurn, state: JsonObject, digest: str) -> AssistantTurn:
    rest = {key: value for key, value in state.items() if key != _DIGEST_KEY}
    rebased = state.get(_DIGEST_KEY, digest) != digest
    return turn.model_copy(update={"provider_state": rest, "rebased": rebased})


def _is_cut_short(selected: SelectedInput) -> bool:
    """Whether everything must be sent, and reading stopped because it was too much already."""
    is_partial = bool(selected.records) and selected.records[0].seq > 1
    return is_partial and selected.spec.strategy is ContextStrategy.NONE


def _too_long(selected: SelectedInput, preamble: int, rest: int) -> TalkwayError:
    spec = selected.spec
    if spec.strategy is ContextStrategy.NONE:
        what = f"the conversation, which this strategy sends whole, {rest:,} or more"
    else:
        what = f"the request, with what can't be left out, {rest:,}"
    return TalkwayError(
        "context_too_long",
        f"The input doesn't fit the model's window of {spec.window:,} tokens. "
        f"The answer is allowed {spec.output_tokens:,}, "
        f"instructions and tools take {preamble:,}, and {what}.",
    )
