"""When an input can take requests that waited long without the records that came after them.

While a person has a conversation, its queue can fall thousands of records behind the window. The
first run after that reads them all, to carry what leaves. The next ones need only the requests.
"""

from collections.abc import Collection, Sequence

from talkway.context.lookback import anchor_of, last_carried, may_outdate_a_call
from talkway.context.spec import InputSpec
from talkway_protocol.records import MessageWithdrawn, Posted, Record, RunStarted
from talkway_protocol.settings import ContextStrategy

LEAST_GAP = 100
"""In records. A shorter one is read, which costs about as much as finding the requests."""


def gap_end(records: Sequence[Record], spec: InputSpec) -> int | None:
    """The newest `seq` that left the last window, if that call kept something much older."""
    if spec.strategy is not ContextStrategy.WINDOWING or not (anchor := anchor_of(records)):
        return None
    end = last_carried(anchor)
    return end if min(end, records[0].seq) - anchor.read_from_seq >= LEAST_GAP else None


def ids_of(records: Sequence[Record], spec: InputSpec) -> set[str]:
    """Of the requests before `records` that still wait, or that a run among them took."""
    taken = {cause for r in records if isinstance(r, RunStarted) for cause in r.causes}
    return (taken | spec.waiting) - {record.id for record in records}


def suffice(requests: Collection[Record], records: Sequence[Record], spec: InputSpec) -> bool:
    """Whether all else before `records` has been carried, and can't move these requests."""
    anchor = anchor_of(records)
    assert anchor
    if not all(isinstance(request, Posted) and not request.during for request in requests):
        return False
    if any(map(_revises, [*requests, *records])):
        return False
    may_wait = (each for each in anchor.omitted if each.reason in ("waiting", "not-itemized"))
    uncarried = [*anchor.shown, *(seqs for each in may_wait for seqs in each.ranges)]
    at_hand = {spec.instructions_seq, *(request.seq for request in requests)}
    return all(
        seq in at_hand
        for first, last in uncarried
        for seq in range(first, min(last + 1, records[0].seq))
    )


def _revises(record: Record) -> bool:
    return may_outdate_a_call(record) or isinstance(record, MessageWithdrawn)
