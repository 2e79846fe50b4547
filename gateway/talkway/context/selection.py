"""Applies the strategy: which groups stay, which leave, and what stands before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from talkway.context import windowing
from talkway.context.carrying import carried_turns, carry, without
from talkway.context.clipping import clip_group, clip_turn
from talkway.context.counting import Counter
from talkway.context.differences import carried_by
from talkway.context.estimating import Estimator, estimator_for
from talkway.context.groups import Dialogue, Group
from talkway.context.incremental import Memo, read_again
from talkway.context.labels import GUIDANCE, as_json, data_turn, summary_turn
from talkway.context.lookback import (
    anchor_of,
    has_originals,
    has_whole_runs,
    left_the_window,
    remembered,
)
from talkway.context.spec import InputSpec, Learned
from talkway.context.withholding import cleared, data_item, items_of
from talkway_protocol.context import Carried, Compaction, InputItem, SeqRange
from talkway_protocol.model_input import OpaqueTurn, Turn
from talkway_protocol.records import AssistantMessage, Handover, Record, UserMessage, Wait
from talkway_protocol.settings import ContextStrategy

_NOTHING_TO_SHOW = data_turn("notice", "Nothing newer can be shown. Go on from here.")
_CARRIED_LABEL = carried_turns(Carried(identifiers=[""]))
_MEMORY_SHARE = 4


@dataclass(frozen=True, slots=True)
class Recall:
    """What comes back of the records that an input leaves out."""

    turns: Sequence[Turn] = ()
    seqs: Sequence[int] = ()
    in_part: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class SelectedInput:
    records: Sequence[Record]
    spec: InputSpec
    estimator: Estimator
    dialogue: Dialogue
    memo: Memo
    """For the next input."""
    uncovered: list[Group]
    """The groups that no compaction stands in for, before any clipping."""
    pinned: frozenset[str]
    """The record ids of the groups that never leave: the request and the newest step."""
    fixed: int
    """Our count of what is sent however short the history: instructions, tools, memory, context."""
    demand: int
    """Our count of the input before anything left it for lack of room."""
    kept: list[Group]
    """What is withheld still has its place in these, so that it never moves the window."""
    dropped: list[Group]
    carried: Carried | None
    summary: list[Turn]
    """As it is in `opening`. Empty if there is none, or no room for it."""
    opening: list[Turn]
    """Memory, the summary and what is carried."""
    client_context: list[Turn]
    closing: list[Turn]
    recall_room: int
    """The tokens that are kept free for `recall`."""
    recall: Recall = Recall()

    @property
    def counter(self) -> Counter:
        return self.estimator.counter

    @property
    def newest_records(self) -> Sequence[Record]:
        """The end of `records` that is as the log has it, with nothing skipped or changed."""
        if not self.spec.skipped:
            return self.records
        end = max(last for _, last in self.spec.skipped)
        # The first after a skipped range no longer names what it replaces.
        return [record for record in self.records if record.seq > end][1:]

    @cached_property
    def shown(self) -> list[Group]:
        return cleared(self.kept, self.spec)

    @cached_property
    def place_of_context(self) -> UserMessage | None:
        """The first of the newest messages that all sent it, so that it moves only on a change."""
        latest, place = self.dialogue.latest_message, None
        for record in (group.record for group in reversed(self.kept)):
            if latest and isinstance(record, UserMessage) and (place or record is latest):
                if record.context != latest.context:
                    break
                place = record
        return place

    @property
    def context_item(self) -> InputItem:
        sender = self.place_of_context or self.dialogue.latest_message
        return InputItem(kind="context", seq=sender.seq if sender else 0)

    @property
    def items(self) -> list[InputItem]:
        data = [
            *map(data_item, [*self.opening, *self.recall.turns]),
            *([self.context_item] if self.client_context else []),
        ]
        return [*dict.fromkeys(data), *(item for group in self.kept for item in items_of(group))]

    @property
    def instructions(self) -> str:
        return _instructions(self.spec, guided=bool(self.opening or self.spec.recall_tokens))

    @property
    def has_backlog(self) -> bool:
        """Whether there are records before `records` that no compaction covers."""
        compacts = self.spec.strategy is ContextStrategy.COMPACTION
        return compacts and bool(self.records) and self.records[0].seq > self.spec.first_uncovered

    @property
    def lacks_carried(self) -> bool:
        """Whether nothing says what a window carries of the records before `records`."""
        if self.spec.strategy is not ContextStrategy.WINDOWING or self.spec.gathered:
            return False
        return bool(self.records) and self.records[0].seq > 1 and not anchor_of(self.records)

    @property
    def is_settled(self) -> bool:
        """Whether older records would change nothing but what is carried."""
        if not self.records or self.records[0].seq == 1:
            return True
        if self.spec.strategy is ContextStrategy.NONE:
            # An input that is too long already fails, whatever else is read.
            return self.demand > self.spec.room + self.counter.text(GUIDANCE) + 1
        if self.spec.run and not (self.dialogue.latest_message or self.dialogue.follows_notice):
            return False  # its client context counts, however old it is
        shown = [group.record for group in self.kept]
        is_full = bool(self.dropped) or (self.spec.base is not None and not self.has_backlog)
        return (
            is_full
            and self.spec.waiting <= {each.id for each in [*self.spec.old_requests, *self.records]}
            and has_originals(self.records)
            and has_whole_runs(shown, self.records, self.spec)
        )


def select(
    records: Sequence[Record], spec: InputSpec, counter: Counter, memo: Memo | None = None
) -> SelectedInput:
    """`records` is a newest stretch of the log. `is_settled` says whether it was long enough."""
    if spec.learned == Learned():
        spec = replace(spec, learned=remembered(records, spec))
    dialogue, memo = read_again([*spec.old_requests, *records], spec, memo or Memo())
    estimator = estimator_for(records, spec, counter)
    pinned = _pinned(dialogue, spec)
    groups = uncovered = dialogue.groups
    if spec.base:
        uncovered = [group for group in groups if not spec.covers(group.record.seq)]
        groups = [g for g in groups if g.record.id in pinned or not spec.covers(g.record.seq)]

    # Clipping goes by our own count, so that it doesn't change with each report of usage.
    room = spec.aim
    memory = [clip_turn(t, room // _MEMORY_SHARE, counter) for t in _memory_turns(spec)]
    client_context = _context_turns(dialogue)
    closing = _closing_turns(dialogue, pinned, spec)
    preamble = counter.preamble(_instructions(spec, guided=True), spec.tools)
    fixed = preamble + counter.turns([*memory, *client_context, *closing])

    candidates = windowing.newest(groups, pinned, spec)
    recall_room = _recall_room(candidates, pinned, preamble, fixed, spec, counter)
    if spec.strategy is not ContextStrategy.NONE:  # There, recall gets only what is left over.
        room -= recall_room
    candidates = _clip_oversized(candidates, pinned, room - fixed, spec, counter)
    sizes = {group: group.tokens(counter) for group in candidates}
    summary = summary_turns(spec.base)
    carried = _carried(records, spec, groups, candidates, counter)
    demand = fixed + counter.turns([*summary, *carried_turns(carried)]) + sum(sizes.values())

    kept, shown_carried = candidates, carried
    free = estimator.countable(room) - fixed
    overflows = demand - fixed > free and spec.strategy is not ContextStrategy.NONE
    held = windowing.held(groups, pinned, records, spec)
    if overflows or (held and min(len(held), len(candidates)) < len(groups)):
        free -= sum(size for group, size in sizes.items() if group.record.id in pinned)
        summary = _fit_summary(summary, free, counter)
        free -= counter.turns([*summary, *_CARRIED_LABEL])
        carry_tokens = min(spec.carry_budget, free // 2)
        kept = windowing.within(candidates, pinned, sizes, free - carry_tokens)
        if held:
            kept = windowing.stepped(kept, len(held), pinned, sizes, free - carry_tokens, spec)
        carried = _carried(records, spec, groups, kept, counter)
        shown_carried = carry(carried, [], carry_tokens, counter)

    return SelectedInput(
        records=records,
        spec=spec,
        estimator=estimator,
        dialogue=dialogue,
        memo=memo,
        uncovered=uncovered,
        pinned=pinned,
        fixed=fixed,
        demand=demand,
        kept=kept,
        dropped=_missing(groups, kept),
        carried=carried,
        summary=summary,
        opening=[*memory, *summary, *carried_turns(shown_carried)],
        client_context=client_context,
        closing=closing,
        recall_room=recall_room,
    )


def summary_turns(compaction: Compaction | None) -> list[Turn]:
    if compaction and compaction.provider_state:
        return [OpaqueTurn(provider_state=compaction.provider_state)]
    return [summary_turn(compaction.summary)] if compaction and compaction.summary else []


def _instructions(spec: InputSpec, *, guided: bool) -> str:
    return "\n\n".join(filter(None, [spec.instructions, GUIDANCE if guided else ""]))


def _memory_turns(spec: InputSpec) -> list[Turn]:
    notes = {scope: dict(sorted(notes.items())) for scope, notes in spec.memory.items() if notes}
    return [data_turn("memory", as_json(notes))] if notes else []


def _context_turns(dialogue: Dialogue) -> list[Turn]:
    context = dialogue.latest_message and dialogue.latest_message.context
    return [data_turn("client-context", as_json(context))] if context else []


def _closing_turns(dialogue: Dialogue, pinned: frozenset[str], spec: InputSpec) -> list[Turn]:
    """An input must end on something to answer, also if the request was erased or excluded."""
    if spec.run is None or (pinned and dialogue.groups[-1].turns[-1].role != "assistant"):
        return []
    return [_NOTHING_TO_SHOW]


def _pinned(dialogue: Dialogue, spec: InputSpec) -> frozenset[str]:
    pinned = [*dialogue.request]
    for group in reversed(dialogue.groups):
        if getattr(group.record, "during", None) == spec.run and group in dialogue.request:
            continue  # It steers the run, whose newest results the model is yet to see.
        if not isinstance(group.record, AssistantMessage | Wait | Handover):
            break
        if isinstance(group.record, Handover) or group.record.run == spec.run:
            pinned.append(group)
        if isinstance(group.record, AssistantMessage):
            break
    return frozenset(group.record.id for group in pinned)


def _missing(groups: list[Group], kept: list[Group]) -> list[Group]:
    if len(kept) == len(groups):
        return []
    ids = {group.record.id for group in kept}
    return [group for group in groups if group.record.id not in ids]


def _recall_room(
    groups: list[Group],
    pinned: frozenset[str],
    preamble: int,
    fixed: int,
    spec: InputSpec,
    counter: Counter,
) -> int:
    """It shrinks for a large request. It halves, since each new size changes what is clipped."""
    if (room := min(spec.recall_budget, (spec.aim - preamble) // 2)) <= 0:
        return 0
    free = spec.aim - fixed
    needed = sum(group.tokens(counter) for group in groups if group.record.id in pinned)
    left = free - needed if needed <= free else free // 2  # If not, they are clipped.
    while room and left - room < room // 2:
        room //= 2
    return room


def _clip_oversized(
    groups: list[Group], pinned: frozenset[str], free: int, spec: InputSpec, counter: Counter
) -> list[Group]:
    """Pinned groups that don't fit together share half the room. Any other gets a quarter."""
    needed = sum(group.tokens(counter) for group in groups if group.record.id in pinned)
    # A request that was refused as too long must not take all later history with it.
    own_words = spec.strategy is not ContextStrategy.NONE
    fitted = []
    for group in groups:
        if group.record.id in pinned:
            if needed > free:
                group = clip_group(group, free // 2 // len(pinned), counter, own_words=False)
        elif group.tokens(counter) > free:
            group = clip_group(group, free // 4, counter, own_words=own_words)
        fitted.append(group)
    return fitted


def _fit_summary(summary: list[Turn], free: int, counter: Counter) -> list[Turn]:
    if counter.turns(summary) > free:
        summary = [clip_turn(turn, free // 2, counter) for turn in summary]
    return summary if counter.turns(summary) <= free else []


def _carried(
    records: Sequence[Record],
    spec: InputSpec,
    groups: list[Group],
    kept: list[Group],
    counter: Counter,
) -> Carried | None:
    before, first = spec.base.carried if spec.base else None, 1
    left: list[SeqRange] = []
    if spec.gathered:
        before, first = spec.gathered
    elif spec.strategy is ContextStrategy.WINDOWING and (anchor := anchor_of(records)):
        # The last call has already gathered what had left by then.
        before, first = carried_by(anchor, [*spec.older.values(), *records]), anchor.read_from_seq
        left = left_the_window(anchor)
    if before and (left or first > 1):
        # After an edit, a window may reach further back. What it shows again may be edited next.
        left = [(1, first - 1), *(seqs for seqs in left if seqs[1] >= first)]
        back = [g for g in kept if any(start <= g.record.seq <= end for start, end in left)]
        before = without(before, back) if back else before
    dropped = [group for group in _missing(groups, kept) if group.record.seq >= first]
    carried = carry(before, cleared(dropped, spec), spec.carry_budget, counter)
    return carried if carried.decisions or carried.identifiers else None
