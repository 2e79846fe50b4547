"""Corrects our own count by what the provider last reported."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from talkway.context.counting import Counter
from talkway.context.labels import as_json
from talkway.context.spec import InputSpec
from talkway_protocol.context import Estimate
from talkway_protocol.records import AssistantMessage, ModelCall, Record


@dataclass(frozen=True, slots=True)
class Estimator:
    counter: Counter
    basis: str
    reported: int = 0
    """The latest usage that still counts, or 0."""
    counted_then: int = 0
    """Our own count of the input that `reported` is about."""

    def tokens(self, counted: int) -> int:
        """The reported usage and all that is newer; or its share, if the input has shrunk."""
        if not self.reported:
            return counted
        if counted >= self.counted_then:
            return self.reported + counted - self.counted_then
        return self.reported * counted // self.counted_then

    def countable(self, tokens: int) -> int:
        """The largest count whose estimate is within `tokens`."""
        if not self.reported:
            return tokens
        if tokens >= self.reported:
            return self.counted_then + tokens - self.reported
        return tokens * self.counted_then // self.reported

    def estimate(self, counted: int) -> Estimate:
        method = f"usage+{self.counter.name}" if self.reported else self.counter.name
        return Estimate.model_validate(
            {
                "tokens": self.tokens(counted),
                "method": method,
                "counted": counted,
                "basis": self.basis,
            }
        )


def estimator_for(records: Sequence[Record], spec: InputSpec, counter: Counter) -> Estimator:
    basis = _basis(spec, counter)
    message = None
    for record in reversed(records):
        if isinstance(record, AssistantMessage):
            if message:
                break
            if record.usage and record.usage.prompt_tokens > 0:
                message = record
        elif isinstance(record, ModelCall) and message and message.usage:
            then = record.estimate
            # After a refusal, the estimate that led to it is no guide.
            if then and then.counted and then.basis == basis and not spec.learned.shrunk_to:
                return Estimator(counter, basis, message.usage.prompt_tokens, then.counted)
            break
    return Estimator(counter, basis)


def _basis(spec: InputSpec, counter: Counter) -> str:
    parts = [
        spec.model,
        spec.instructions,
        [tool.to_wire() for tool in spec.tools],
        spec.settings.to_wire(),
        spec.base and spec.base.id,
        counter.name,
    ]
    return hashlib.blake2s(as_json(parts).encode(errors="replace"), digest_size=4).hexdigest()
