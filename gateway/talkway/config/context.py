from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from talkway.config.section import AnyCase, Seconds, Section
from talkway_protocol.settings import (
    MOST_RECALL_TOKENS,
    CompactionConfig,
    CompactionMethod,
    CompactionMode,
    ContextStrategy,
    ConversationSettings,
    SelectiveExclusionConfig,
    WhenBusy,
    WindowingConfig,
)

Tokenizer = Literal["o200k_base", "cl100k_base", "bytes"]
_Strategy = Literal["windowing", "compaction", "none"] | ContextStrategy
_Mode = Literal["sync", "async"] | CompactionMode


def _long_name(prefix: str, spellings: object) -> BeforeValidator:
    return BeforeValidator(
        lambda name: prefix + str(name).strip().upper().removeprefix(prefix),
        json_schema_input_type=spellings,
    )


class ContextDefaults(Section):
    """An agent's `context`: what each of its conversations begins with."""

    strategy: Annotated[ContextStrategy, _long_name("CONTEXT_STRATEGY_", _Strategy)] = (
        ContextStrategy.WINDOWING
    )
    max_messages: int = Field(default=100, ge=1)
    mode: Annotated[CompactionMode, _long_name("COMPACTION_MODE_", _Mode)] = CompactionMode.SYNC
    method: Annotated[CompactionMethod, AnyCase] = "summary"
    threshold_percent: float = Field(default=80, gt=0, le=100)
    threshold_tokens: int | None = Field(default=None, ge=1)
    """Counts instead of `threshold_percent`."""
    keep_recent: int = Field(default=6, ge=0)
    exclude_images: bool = False
    exclude_files: bool = False
    exclude_tool_results: bool = False
    exclude_reasoning: bool = False
    except_current_run: bool = False
    when_busy: Annotated[WhenBusy, AnyCase] = "queue"
    recall_tokens: int = Field(default=0, ge=0, le=MOST_RECALL_TOKENS)
    recall_tool: bool = False

    def over(self, inherited: "ContextDefaults") -> "ContextDefaults":
        is_percent = "threshold_percent" in self.model_fields_set
        cleared = {"threshold_tokens": None} if is_percent else {}
        return inherited.model_copy(update=cleared | self.given())

    def defaults(self) -> ConversationSettings:
        exclusions = self.model_dump(include=set(SelectiveExclusionConfig.model_fields))
        return ConversationSettings(
            context_strategy=self.strategy,
            windowing_config=WindowingConfig(max_messages=self.max_messages),
            compaction_config=CompactionConfig(
                mode=self.mode,
                method=self.method,
                threshold_percent=None if self.threshold_tokens else self.threshold_percent,
                threshold_tokens=self.threshold_tokens,
                keep_recent=self.keep_recent,
            ),
            selective_exclusion_config=SelectiveExclusionConfig(**exclusions),
            when_busy=self.when_busy,
            recall_tokens=self.recall_tokens,
            recall_tool=self.recall_tool,
        )


class ContextConfig(ContextDefaults):
    """`[context]`: the defaults of every agent, and what holds for all of them."""

    stale_after_s: Seconds = 600
    carry_tokens: int = Field(default=1000, ge=0, le=16_000)
    """The most that carried decisions and identifiers take of an input."""
    cache_bytes: int = Field(default=128 * 1024 * 1024, ge=0)
    """The memory in which a process keeps recent records, so that a turn reads only what is new."""
    tokenizer: Annotated[Tokenizer | None, AnyCase] = None
    """Unset, it is `o200k_base` where `TIKTOKEN_CACHE_DIR` is set, and else `bytes`."""
    store_opaque: bool = True
    """False forbids storing a hosted compaction's opaque item, so `summary` is used."""
    drop_before_compaction: bool = False
    """Whether `hosted-inline` stops sending the items before its newest compaction."""
