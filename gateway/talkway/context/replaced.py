"""When an input can do without what edits and regenerations have replaced.

The last `model-call` lists those records, and nothing brings one back. But they may hold an edit
whose own effect reaches further, so an input that skipped them is checked against that call.
"""

from collections.abc import Sequence

from talkway.context.lookback import anchor_of, left_the_window, newest_call
from talkway.context.selection import SelectedInput
from talkway_protocol.context import SeqRange
from talkway_protocol.records import ModelCall, Posted, Record

SHORTEST_SKIP = 64
"""Fewer records cost less to read than to skip."""


def skippable(records: Sequence[Record]) -> list[SeqRange]:
    """The long ranges that the newest call found replaced, with no tool's run to report in them."""
    call = newest_call(records)
    if call is None or call.blocks is None or call.withheld:
        return []
    if any(block.kind == "replaced-answer" for block in call.blocks):
        return []
    # Before the window's start, a report may have been left out for lack of room.
    start = call.read_from_seq if left_the_window(call) or call.summarized else 0
    return [(a, b) for a, b in _replaced(call) if a > start and b - a >= SHORTEST_SKIP]


def is_sound(selected: SelectedInput) -> bool:
    """Whether it uses nothing from before a skipped range that the last call didn't show."""
    records, skipped = selected.records, selected.spec.skipped
    if not skipped:
        return True
    call, end = newest_call(records), max(first for first, _ in skipped)
    assert call
    if any(isinstance(each, Posted) and each.during for each in records if each.seq < end):
        return False  # Its place in the transcript may depend on a skipped record.
    # What left an earlier window has been carried already, and isn't looked at again.
    anchor = None if selected.spec.threshold else anchor_of(records)
    carried_from = anchor.read_from_seq if anchor else 1
    used = [*selected.kept, *(g for g in selected.uncovered if g.record.seq >= carried_from)]
    standing = (record.seq for record in records if record.seq not in selected.dialogue.unshown)
    replaced = _replaced(call)
    return all(
        _is_in(call.shown, group.record.seq) for group in used if group.record.seq < end
    ) and not any(_is_in(replaced, seq) for seq in standing)


def _replaced(call: ModelCall) -> list[SeqRange]:
    return [seqs for each in call.omitted if each.reason == "superseded" for seqs in each.ranges]


def _is_in(ranges: Sequence[SeqRange], seq: int) -> bool:
    return any(first <= seq <= last for first, last in ranges)
