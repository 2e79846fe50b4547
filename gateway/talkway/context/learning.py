"""What to change after a provider's refusal, and what to suspect where it doesn't say."""

from dataclasses import replace

from talkway.context.lookback import last_answered
from talkway.context.selection import SelectedInput
from talkway.context.spec import Learned
from talkway.context.withholding import items_of
from talkway_protocol.context import InputItem

_SHRINK_TO = 0.6
_SHED_TO = 0.75


def with_fewer_tokens(selected: SelectedInput, refused_tokens: int) -> Learned:
    """Only history can shrink, and not the instructions or the tools."""
    history = max(refused_tokens - selected.fixed, 0)
    return replace(selected.spec.learned, shrunk_to=selected.fixed + int(history * _SHRINK_TO))


def with_less_media(learned: Learned, refused_bytes: int) -> Learned:
    return replace(learned, media_bytes=int(refused_bytes * _SHED_TO) + 1)


def suspects_in(selected: SelectedInput) -> list[list[InputItem]]:
    """All but the request's own words, in batches, and in the order in which to put them back.

    What the provider has accepted before comes first. Within a batch the newest does, so that old
    pictures give way to new ones; and a result follows its answer, without which it isn't sent.
    """
    request = selected.dialogue.request[-1:]
    asked = {item for group in request for item in items_of(group) if item.kind == "text"}
    exempt = selected.spec.learned.withheld | asked
    items = [item for item in reversed(selected.items) if item not in exempt]
    answered = last_answered(selected.records)

    def batch_of(item: InputItem) -> str:
        if item.kind in ("media", "signature"):
            return item.kind
        return "old" if answered and 0 < item.seq < answered.seq else "new"

    batches: dict[str, list[InputItem]] = {"old": [], "new": [], "media": [], "signature": []}
    for item in sorted(items, key=lambda item: item.kind == "result"):
        batches[batch_of(item)].append(item)
    return [batch for batch in batches.values() if batch]
