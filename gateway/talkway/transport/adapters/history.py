"""The transcript in pages that each stand by themselves, as a stock client needs them."""

from typing import NamedTuple

from talkway.hub import reading
from talkway.transport.adapters.visit import Visit
from talkway_protocol.records import OperatorMessage, Record, RunStarted, UserMessage
from talkway_protocol.transcript import Transcript

_PAGE_RECORDS = 1000


class Page(NamedTuple):
    records: list[Record]
    """In reading order."""
    before: int | None
    """Asks for the next older page, if there is one."""


async def read_page(visit: Visit, before: int | None = None) -> Page:
    max_bytes = visit.services.limits.frame_bytes
    records, more = await reading.history(
        visit.live, visit.actor, limit=_PAGE_RECORDS, max_bytes=max_bytes, before=before
    )
    if not (more and records):
        return Page(Transcript(records).records(), None)
    records = records[next((n for n, record in enumerate(records) if _begins_a_turn(record)), 0) :]
    return Page(Transcript(records).records(), await _oldest_covered(visit, records))


def _begins_a_turn(record: Record) -> bool:
    if isinstance(record, UserMessage | OperatorMessage):
        return record.during is None
    return isinstance(record, RunStarted)


async def _oldest_covered(visit: Visit, records: list[Record]) -> int:
    """An older page wouldn't know of this one's edits, so it starts before what they replaced."""
    own = {record.id for record in records}
    seqs = [records[0].seq]
    for record in records:
        replaced_id = record.supersedes if isinstance(record, UserMessage | RunStarted) else None
        if replaced_id and replaced_id not in own:
            replaced = await visit.live.log.find(replaced_id)
            seqs += [replaced.seq] if replaced else []
    return min(seqs)
