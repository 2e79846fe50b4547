"""Who sees what. Every path to a client goes through `seen_by` or `compaction_seen_by`."""

from collections.abc import Iterable
from typing import Any, TypeVar

from talkway.conversation.actor import Audience
from talkway_protocol import records as r
from talkway_protocol.base import Principal
from talkway_protocol.content import Part, ReasoningPart
from talkway_protocol.context import CompactionFields

_R = TypeVar("_R", bound=r.Record)
_C = TypeVar("_C", bound=CompactionFields)

_HIDDEN_KINDS: dict[Audience, frozenset[str]] = {
    "user": frozenset({"system-instructions", "note", "model-call"}),
    "agent": frozenset({"note"}),
    "operator": frozenset(),
}

_NEVER_FOR_USERS: dict[type, tuple[str, ...]] = {
    r.UserMessage: ("context", "claims"),
    r.RunReleased: ("checkpoint",),
    r.ToolCall: ("external_id",),
    r.Wait: ("external_id", "groups"),
}

_FOR_USERS_IF_VISIBLE: dict[type, tuple[str, ...]] = {
    r.ToolCall: ("arguments_json",),
    r.ToolResult: ("result_json",),
    r.Wait: ("prompt", "answer_schema"),
    r.Vote: ("reason",),
    r.Resume: ("value", "reason"),
}


def seen_by(audience: Audience, record: _R) -> _R | None:
    if record.kind in _HIDDEN_KINDS[audience]:
        return None
    changes = _hidden_from_users(record) if audience == "user" else {}
    if isinstance(record, r.AssistantMessage):
        changes["provider_state"] = None
    elif isinstance(record, r.CompactionRecord):
        changes |= _hidden_of_compaction(audience, record)
    return record.model_copy(update=changes) if changes else record  # type: ignore[return-value]


def all_seen_by(audience: Audience, records: Iterable[_R]) -> list[_R]:
    return [seen for record in records if (seen := seen_by(audience, record))]


def compaction_seen_by(audience: Audience, compaction: _C) -> _C:
    return compaction.model_copy(update=_hidden_of_compaction(audience, compaction))


def content_seen_by(audience: Audience, content: Iterable[Part]) -> list[Part]:
    return [part for part in content if sees_reasoning(audience) or not _is_reasoning(part)]


def principal_seen_by(audience: Audience, principal: Principal) -> Principal:
    return principal.model_copy(update={"claims": None}) if audience == "user" else principal


def sees_reasoning(audience: Audience) -> bool:
    return audience != "user"


def _is_reasoning(part: Part) -> bool:
    return isinstance(part, ReasoningPart)


def _hidden_from_users(record: r.Record) -> dict[str, Any]:
    hidden = ["metadata", *_NEVER_FOR_USERS.get(type(record), ())]
    if not getattr(record, "visible", False):
        hidden += _FOR_USERS_IF_VISIBLE.get(type(record), ())
    changes: dict[str, Any] = dict.fromkeys(hidden)
    match record:
        case r.AssistantMessage():
            changes["content"] = content_seen_by("user", record.content)
        case r.RunStarted():
            changes["principal"] = principal_seen_by("user", record.principal)
        case r.RunEnded():
            changes["error"] = record.error and record.error.without_detail()
    return changes


def _hidden_of_compaction(audience: Audience, compaction: CompactionFields) -> dict[str, Any]:
    if audience != "user":
        return {"provider_state": None}
    hidden = dict.fromkeys(("provider_state", "summary", "carried"))
    return hidden | {"error": compaction.error and compaction.error.without_detail()}
