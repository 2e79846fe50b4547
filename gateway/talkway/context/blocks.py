"""Adds to a `model-call` what the model got that is in no record, such as memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic_core import to_json

from talkway.context.carrying import carried_text
from talkway.context.clipping import fair_share
from talkway.context.differences import as_difference
from talkway.context.labels import Kind, data_in, is_labelled
from talkway.conversation.rules import RECORD_OVERHEAD
from talkway_protocol.content import TextPart
from talkway_protocol.context import Carried, InputAccount, InputBlock
from talkway_protocol.model_input import ModelInput, OpaqueTurn, UserTurn
from talkway_protocol.records import ModelCall, Record

_KINDS: Sequence[Kind] = (
    "memory",
    "summary",
    "carried",
    "client-context",
    "replaced-answer",
    "notice",
)


def with_blocks(
    account: InputAccount, sent: ModelInput, records: Sequence[Record], record_bytes: int
) -> InputAccount:
    """A text is stored once: while a call among `records` has it, later ones refer to that."""
    whole = _texts(sent)
    sizes = [len(to_json(text)) for text in whole.values()]
    share = fair_share(sizes, record_bytes // 2)
    # The settings' instructions would be copied into every conversation, so they are only named.
    blocks = [InputBlock(kind="instructions")] if sent.instructions else []
    if any(isinstance(turn, OpaqueTurn) for turn in sent.messages):
        blocks.append(InputBlock(kind="hosted-compaction"))
    texts = {}
    for kind, text in whole.items():
        if kind == "carried" and text == carried_text(account.carried):
            blocks.append(InputBlock(kind=kind))
            continue
        start = _start_of(text, share)
        holder = _holder(reversed(records), kind, start)
        blocks.append(InputBlock(kind=kind, text_seq=holder, shortened=start != text or None))
        if holder is None:
            texts[kind] = start
    carried = account.carried and as_difference(account.carried, records)
    if texts:
        carried = (carried or Carried()).model_copy(update={"texts": texts})
    full = account.model_copy(update={"blocks": blocks, "carried": carried})
    return full if len(full.to_json()) + RECORD_OVERHEAD <= record_bytes else account


def _texts(sent: ModelInput) -> Mapping[str, str]:
    found: dict[str, list[str]] = defaultdict(list)
    for tool in sent.tools:
        found["tools"].append(tool.name)
    parts = (part for turn in sent.messages if isinstance(turn, UserTurn) for part in turn.content)
    for part in parts:
        if isinstance(part, TextPart) and is_labelled(part):
            for kind in (kind for kind in _KINDS if is_labelled(part, kind)):
                found[kind].append(data_in(part))
    return {kind: "\n".join(texts) for kind, texts in found.items()}


def _start_of(text: str, most_bytes: int) -> str:
    while text and (size := len(to_json(text))) > most_bytes:
        text = text[: len(text) * most_bytes // size * 9 // 10]
    return text


def _holder(records: Iterable[Record], kind: str, text: str) -> int | None:
    calls = (record for record in records if isinstance(record, ModelCall))
    held = ((call.seq, call.carried and call.carried.texts) for call in calls)
    return next((seq for seq, texts in held if texts and texts.get(kind) == text), None)
