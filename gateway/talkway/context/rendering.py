"""Puts the selected turns in order, and checks that they fit."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from talkway.context.accounting import account_for
from talkway.context.groups import Group
from talkway.context.recalling import request_of
from talkway.context.selection import SelectedInput
from talkway.context.withholding import cleared_data
from talkway_protocol.base import JsonObject
from talkway_protocol.context import InputAccount
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import AssistantTurn, ModelInput, Turn
from talkway_protocol.settings import ContextStrategy

_DIGEST_KEY = "talkwayInput"


class _Digest:
    """Hashes an input only as far as it is asked to, since most providers keep no state."""

    def __init__(self, preamble: ModelInput) -> None:
        self._hash = hashlib.blake2s(preamble.to_json(), digest_size=8)
        self._hashed = 0

    def of(self, turns: Sequence[Turn]) -> str:
        """`turns` begin with those that it was last given."""
        for turn in turns[self._hashed :]:
            self._hash.update(turn.model_dump_json(exclude={"provider_state"}).encode())
        self._hashed = len(turns)
        return self._hash.hexdigest()

    def mark(self) -> None:
        self._hash.update(b"!")


@dataclass(frozen=True, slots=True)
class RenderedInput:
    input: ModelInput
    account: InputAccount
    digest: _Digest = field(compare=False)

    def stamp(self, provider_state: JsonObject | None) -> JsonObject | None:
        """Ties an answer's signatures and chain to this input, so that a change is noticed."""
        return provider_state and provider_state | {
            _DIGEST_KEY: self.digest.of(self.input.messages)
        }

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
    digest = _Digest(ModelInput(instructions=selected.instructions, messages=[], tools=tools))
    turns: list[Turn] = []
    counted = preamble = counter.preamble(selected.instructions, tools)
    for group, own in _in_order(selected):
        counted += group.tokens(counter) if group else counter.turns(own)
        for turn in own:
            if group and isinstance(turn, AssistantTurn) and turn.provider_state:
                turn = _unstamped(turn, turn.provider_state, digest.of(turns))
                # A provider is sent such a turn's signature now, and not once its run is over.
                if turn.rebased and getattr(group.record, "run", None) == spec.run:
                    digest.mark()
            turns.append(turn)

    # Reported usage alone never fails a run: only a new call could correct a wrong report.
    if min(counted, selected.estimator.tokens(counted)) > spec.room or _is_cut_short(selected):
        raise _too_long(selected, preamble, counted - preamble)
    model_input = ModelInput(instructions=selected.instructions, messages=turns, tools=tools)
    return RenderedInput(model_input, account_for(selected, counted), digest)


def _in_order(selected: SelectedInput) -> Iterator[tuple[Group | None, Sequence[Turn]]]:
    """The turns, with the group that they are of. What changes least comes first."""
    spec = selected.spec
    context = [] if selected.context_item in spec.learned.withheld else selected.client_context
    place = selected.place_of_context
    yield None, cleared_data(selected.opening, spec)
    if place is None:
        yield None, context
    request = request_of(selected)[:1] if selected.recall.turns else []
    for group in selected.shown:
        if group.record is place:
            yield None, context
        if group in request:
            yield None, cleared_data(selected.recall.turns, spec)
        yield group, group.turns
    yield None, selected.closing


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
