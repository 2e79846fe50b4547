"""A conversation's settings. `configure` sends the fields to change; `state` has them all."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from talkway_protocol.base import Id, JsonObject, WireModel


class ContextStrategy(StrEnum):
    WINDOWING = "CONTEXT_STRATEGY_WINDOWING"
    COMPACTION = "CONTEXT_STRATEGY_COMPACTION"
    NONE = "CONTEXT_STRATEGY_NONE"


class CompactionMode(StrEnum):
    SYNC = "COMPACTION_MODE_SYNC"
    ASYNC = "COMPACTION_MODE_ASYNC"


CompactionMethod = Literal["summary", "hosted-inline", "hosted-endpoint"]
WhenBusy = Literal["queue", "reject", "interrupt", "steer"]

MOST_RECALL_TOKENS = 32_000


class WindowingConfig(WireModel):
    max_messages: int = Field(default=100, ge=1)
    """Counts user and assistant messages."""


class CompactionConfig(WireModel):
    mode: CompactionMode = CompactionMode.SYNC
    threshold_percent: float | None = Field(default=None, gt=0, le=100)
    """Of the model's window. Setting either threshold clears the other."""
    threshold_tokens: int | None = Field(default=None, ge=1)
    keep_recent: int = Field(default=6, ge=0)
    """Messages that stay verbatim, where they fit."""
    method: CompactionMethod = "summary"

    @model_validator(mode="after")
    def _has_one_threshold(self) -> Self:
        if self.threshold_percent is not None and self.threshold_tokens is not None:
            raise ValueError("give a threshold in percent or in tokens, not both")
        return self


class SelectiveExclusionConfig(WireModel):
    exclude_images: bool = False
    exclude_files: bool = False
    exclude_tool_results: bool = False
    exclude_reasoning: bool = False
    except_current_run: bool = False


class ConversationSettings(WireModel):
    context_strategy: ContextStrategy = ContextStrategy.WINDOWING
    windowing_config: WindowingConfig = WindowingConfig()
    compaction_config: CompactionConfig = CompactionConfig()
    selective_exclusion_config: SelectiveExclusionConfig = SelectiveExclusionConfig()
    when_busy: WhenBusy = "queue"
    memory_scopes: list[Id] = Field(default=[], max_length=16)
    recall_tokens: int = Field(default=0, ge=0, le=MOST_RECALL_TOKENS)
    """How much each input gets back of what has left it, by how well that matches the request."""
    recall_tool: bool = False
    """Whether the model gets the tool `search_history`."""


_THRESHOLDS = {"thresholdPercent", "thresholdTokens"}


def merged(settings: JsonObject, changes: JsonObject) -> JsonObject:
    """`settings` after a `settings` record, both in their wire form."""
    replaced = _THRESHOLDS if _THRESHOLDS & changes.keys() else set()
    result = {name: value for name, value in settings.items() if name not in replaced}
    for name, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], value) if both_tables else value
    return result
