"""Stores what is carried as its difference from what an earlier `model-call` carried.

A call has it whole, or adds to a call that has, or refers to one of those two and adds nothing.
So two more records at most are needed to read it.
"""

from collections.abc import Iterable, Mapping, Sequence

from talkway_protocol.context import Carried, CarriedEarlier
from talkway_protocol.records import ModelCall, Record


def carried_by(call: ModelCall, records: Iterable[Record]) -> Carried:
    """All of it. `records` has the calls that it refers to."""
    return _whole(_chain(call, _by_seq(records))) if call.carried else Carried()


def missing_seqs(calls: Iterable[ModelCall | None], records: Iterable[Record]) -> set[int]:
    """Of the records that these calls refer to next, and that aren't among `records`."""
    if not (carriers := [call for call in calls if call and call.carried]):
        return set()
    at_hand = _by_seq(records)
    oldest = (_chain(call, at_hand)[0].carried for call in carriers)
    return {each.earlier.seq for each in oldest if each and each.earlier} - at_hand.keys()


def last_carrier(records: Sequence[Record]) -> ModelCall | None:
    calls = (record for record in reversed(records) if isinstance(record, ModelCall))
    return next((c for c in calls if c.carried and (c.carried.earlier or _size(c.carried))), None)


def as_difference(carried: Carried, records: Sequence[Record]) -> Carried:
    """The form to store in the call that follows `records`."""
    if not (last := last_carrier(records)):
        return carried
    chain = _chain(last, _by_seq(records))
    if (oldest := chain[0].carried) is None or oldest.earlier:
        return carried
    forms = [_difference(carried, chain[:length]) for length in (1, 2)]
    if unchanged := next((form for form in forms if form and not _size(form)), None):
        return unchanged
    # Each change repeats the additions before it. From here on, a whole copy costs less.
    return forms[0] if forms[0] and _size(forms[0]) ** 2 <= 2 * _size(carried) else carried


def _by_seq(records: Iterable[Record]) -> Mapping[int, Record]:
    return {record.seq: record for record in records}


def _chain(call: ModelCall, at_hand: Mapping[int, Record]) -> list[ModelCall]:
    """Oldest first, up to `call`."""
    earlier = call.carried and call.carried.earlier
    before = at_hand.get(earlier.seq) if earlier and earlier.seq < call.seq else None
    return [*_chain(before, at_hand), call] if isinstance(before, ModelCall) else [call]


def _whole(chain: Iterable[ModelCall]) -> Carried:
    whole = Carried()
    for call in chain:
        whole = _joined(whole, call.carried or Carried())
    return whole


def _joined(before: Carried, own: Carried) -> Carried:
    def joined(old: list[str], count: int, new: list[str]) -> list[str]:
        others = [item for item in old if item not in new]
        return [*(others[-count:] if count else ()), *new]

    counts = own.earlier or CarriedEarlier(seq=0)
    return Carried(
        decisions=joined(before.decisions, counts.decisions, own.decisions),
        identifiers=joined(before.identifiers, counts.identifiers, own.identifiers),
    )


def _difference(carried: Carried, chain: Sequence[ModelCall]) -> Carried | None:
    """None if it isn't the newest of what `chain` carried, followed by additions."""
    before = _whole(chain)
    decisions = _repeated(before.decisions, carried.decisions)
    identifiers = _repeated(before.identifiers, carried.identifiers)
    form = Carried(
        earlier=CarriedEarlier(seq=chain[-1].seq, decisions=decisions, identifiers=identifiers),
        decisions=carried.decisions[decisions:],
        identifiers=carried.identifiers[identifiers:],
    )
    return form if (decisions or identifiers) and _joined(before, form) == carried else None


def _repeated(old: list[str], new: list[str]) -> int:
    """How many at the start of `new` are in `old`, in the same order."""
    rest = iter(old)
    return next((count for count, item in enumerate(new) if item not in rest), len(new))


def _size(carried: Carried) -> int:
    return len(carried.decisions) + len(carried.identifiers)
