"""What a redaction leaves of a log. The store and the clients erase alike."""

from functools import cache
from typing import Any, TypeVar, get_origin

from pydantic.fields import FieldInfo

from talkway_protocol.base import Classified
from talkway_protocol.context import CompactionFields, CompactionStatus
from talkway_protocol.privacy import Policy, models_in, policies
from talkway_protocol.records import (
    AssistantMessage,
    CompactionCompleted,
    Correction,
    Handover,
    Record,
    Redaction,
    ToolResult,
)

_C = TypeVar("_C", bound=Classified)
_R = TypeVar("_R", bound=Record)


def scrubbed(record: _R, redaction: Redaction) -> _R:
    """`record` after `redaction`. It is the same object if it had nothing to lose."""
    if redaction.record == record.id or redaction.record in quoted_by(record):
        return erased(record)
    if isinstance(record, AssistantMessage) and redaction.record in cited_by(record):
        content = [part for part in record.content if part.type != "source"]
        record = record.model_copy(update={"content": content})
    if isinstance(record, CompactionCompleted) and is_spared(record, redaction):
        return record
    return without_derived(record) if record.seq >= redaction.record_seq else record


def is_spared(compaction: CompactionFields, redaction: Redaction) -> bool:
    """Whether it can't repeat what is erased. A failure doesn't say how far its work had read."""
    has_failed = compaction.status is CompactionStatus.FAILED
    return not has_failed and spares(redaction, compaction.seen_seq)


def spares(redaction: Redaction, seen_seq: int | None) -> bool:
    """The first release wrote neither number, so what it wrote spares nothing and isn't spared."""
    return bool(seen_seq and redaction.spares_seq and seen_seq <= redaction.spares_seq)


def quoted_by(record: Record) -> list[str]:
    """The ids of the records whose words the hub has put into this one.

    A result repeats the reason or the value of a decision, and a refusal may repeat bad arguments.
    A correction and a model's handover repeat their call's arguments.
    """
    if isinstance(record, Correction | Handover):
        return [record.call] if record.call else []
    if not isinstance(record, ToolResult):
        return []
    is_refusal = record.author.role == "system" and record.status == "error"
    return [cause for cause in record.causes if cause != record.call or is_refusal]


def cited_by(record: Record) -> list[str]:
    """The ids of the results whose sources the hub has put into this answer."""
    is_answer = isinstance(record, AssistantMessage)
    return record.causes[1:] if is_answer else []


def erased(model: _C) -> _C:
    """Without what anyone wrote in it. A record's place, author and links stay."""
    fields = type(model).model_fields
    changes: dict[str, Any] = {"redacted": True} if "redacted" in fields else {}
    for name, policy in policies(type(model)).items():
        if policy.erased != "never":
            changes[name] = blank_of(fields[name])
        elif isinstance(value := getattr(model, name), Classified):
            changes[name] = erased(value)
    return model.model_copy(update=changes)


def without_derived(model: _C) -> _C:
    """Without what may repeat an earlier record. It is the same object if it had none."""
    changes = {}
    for name, policy in _derived_fields(type(model)):
        if (value := getattr(model, name)) is not None:
            left = without_derived(value) if policy.erased == "never" else policy.remnant
            if left != value:
                changes[name] = left
    return model.model_copy(update=changes) if changes else model


def has_derived(record: Record) -> bool:
    return without_derived(record) is not record


def blank_of(field: FieldInfo) -> Any:
    """What an erased or hidden field holds. One that clients rely on is empty, not absent."""
    kind: Any = get_origin(field.annotation) or field.annotation
    return kind() if field.is_required() else field.get_default()


@cache
def _derived_fields(model: type[Classified]) -> list[tuple[str, Policy]]:
    """Those that are derived, or whose model has such fields."""

    def holds_derived(name: str) -> bool:
        inner = models_in(model.model_fields[name].annotation)
        return any(issubclass(each, Classified) and _derived_fields(each) for each in inner)

    return [
        (name, policy)
        for name, policy in policies(model).items()
        if policy.erased == "with-any-earlier" or (policy.erased == "never" and holds_derived(name))
    ]
