"""All that an input depends on beside the newest records, and the budgets that follow from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from talkway_protocol.context import Carried, Compaction, InputItem, SeqRange
from talkway_protocol.model_input import ToolSpec
from talkway_protocol.records import Record
from talkway_protocol.settings import ContextStrategy, ConversationSettings

_ASSUMED_WINDOW_TOKENS = 128_000
_DEFAULT_THRESHOLD_PERCENT = 80
_LEAST_CARRY_TOKENS = 150
_MOST_CHARACTERS_A_TOKEN = 8
_LEAST_STRETCH_BYTES = 128 * 1024


def window_of(configured: int | None) -> int:
    return configured if configured and configured > 0 else _ASSUMED_WINDOW_TOKENS


@dataclass(frozen=True, slots=True, kw_only=True)
class Learned:
    """What a provider's refusals have shown about one conversation's inputs."""

    shrunk_to: int | None = None
    """A smaller number of tokens to aim for."""
    media_bytes: int | None = None
    withheld: frozenset[InputItem] = frozenset()

    def without(self, items: Iterable[InputItem]) -> "Learned":
        return replace(self, withheld=self.withheld.union(items))


class Gathered(NamedTuple):
    """What is carried of all the records before a `seq`."""

    carried: Carried
    until: int


@dataclass(frozen=True, slots=True, kw_only=True)
class InputSpec:
    settings: ConversationSettings = field(default_factory=ConversationSettings)
    instructions: str = ""
    """The configured ones, then the conversation's."""
    instructions_seq: int | None = None
    """Of the `system-instructions` record that counts."""
    tools: Sequence[ToolSpec] = ()
    model: str | None = None
    context_window: int | None = None
    output_tokens: int = 0
    """Always kept free for the answer and its reasoning."""
    reserved_tokens: int = 0
    """Kept free for them as far as leaving history out can."""
    carry_tokens: int = 1000
    recall_tokens: int = 0
    learned: Learned = Learned()
    """If it is empty, `select` takes what the log remembers."""

    run: str | None = None
    """The run being answered."""
    waiting: frozenset[str] = frozenset()
    """The ids of the messages that wait for a later run."""
    compaction: Compaction | None = None
    """The newest completed compaction that may stand in for what it covers."""
    memory: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Notes by scope and name."""
    file_texts: Mapping[str, str] = field(default_factory=dict)
    older: Mapping[str, Record] = field(default_factory=dict)
    """Single records from before the stretch that was read, by id."""
    skipped: Sequence[SeqRange] = ()
    """Within the stretch, what edits and regenerations have replaced, and so wasn't read."""
    old_requests: Sequence[Record] = ()
    """Oldest first. They count as part of the stretch, though what came between wasn't read."""
    gathered: Gathered | None = None
    """For a window whose last `model-call` can't be built on."""
    stretch_end: int | None = None
    """Set if the records are an older stretch, which is read only to be compacted or carried."""

    @property
    def strategy(self) -> ContextStrategy:
        return self.settings.context_strategy

    @property
    def base(self) -> Compaction | None:
        """The compaction in force. Other strategies ignore one that a default left behind."""
        return self.compaction if self.strategy is ContextStrategy.COMPACTION else None

    @property
    def first_uncovered(self) -> int:
        return self.base.read_from_seq if self.base else 1

    @property
    def window(self) -> int:
        return window_of(self.context_window)

    @property
    def most_characters(self) -> int:
        """No longer text could ever be shown whole."""
        return self.window * _MOST_CHARACTERS_A_TOKEN

    @property
    def stretch_bytes(self) -> int:
        """How much of the log to read at a time. More text would not fit a window anyway."""
        return max(self.most_characters, _LEAST_STRETCH_BYTES)

    @property
    def room(self) -> int:
        """The most that an input may take."""
        return self.window - self.output_tokens

    @property
    def aim(self) -> int:
        """What history is cut down to. Only what can't be left out may take more."""
        if self.strategy is ContextStrategy.NONE:
            return self.room
        aim = min(self.room, self.window - self.reserved_tokens)
        return min(aim, self.learned.shrunk_to or aim)

    @property
    def threshold(self) -> int | None:
        if self.strategy is not ContextStrategy.COMPACTION:
            return None
        config = self.settings.compaction_config
        percent = config.threshold_percent or _DEFAULT_THRESHOLD_PERCENT
        return max(1, min(config.threshold_tokens or int(self.window * percent / 100), self.aim))

    @property
    def carry_budget(self) -> int:
        share = (self.threshold or self.room) // 8
        return min(self.carry_tokens, max(share, _LEAST_CARRY_TOKENS))

    @property
    def recall_budget(self) -> int:
        """Under compaction, it must leave a summary and the recent messages below the threshold."""
        return (
            min(self.recall_tokens, self.threshold // 4) if self.threshold else self.recall_tokens
        )

    def covers(self, seq: int) -> bool:
        """Whether the compaction in force stands in for the message at `seq`."""
        base = self.base
        if base is None or seq > base.through_seq:
            return False
        return not any(first <= seq <= last for first, last in base.uncovered or ())
