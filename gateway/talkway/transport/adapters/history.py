"""The transcript in pages that each stand by themselves, as a stock client needs them."""

from typing import NamedTuple

from talkway.base.json_text import Steps
from talkway.conversation.names import ending_of
from talkway.hub import Log
from talkway.transport.adapters.visit import Visit
from talkway_protocol.records import (
    MessageWithdrawn,
    Notice,
    Posted,
    Record,
    RunStarted,
    RunSteered,
    UserMessage,
)
from talkway_protocol.transcript import Transcript
from talkway_protocol.visibility import masked

_PAGE_RECORDS = 1000
_ORDERING = UserMessage | Notice | MessageWithdrawn | RunStarted | RunSteered
"""What an edit or a regeneration may leave standing, and what gives that its place."""


class HistoryPage(NamedTuple):
    records: list[Record]
    """In reading order."""
    before: int | None
    """Asks for the next older page, if there is one."""


async def read_page(visit: Visit, before: int | None = None) -> HistoryPage:
    max_bytes = visit.services.limits.frame_bytes
    records, more = await visit.live.history(
        visit.actor.audience,
        visit.throttle,
        limit=_PAGE_RECORDS,
        max_bytes=max_bytes,
        before=before,
    )
    if before:
        records = await _without_withdrawn_later(visit, records)
    if not (more and records):
        return HistoryPage(await visit.throttle.finish(_in_reading_order(records)), None)
    records = records[next((n for n, record in enumerate(records) if _begins_a_turn(record)), 0) :]
    kept, oldest = await _replaced_before(visit, records)
    return HistoryPage(await visit.throttle.finish(_in_reading_order([*kept, *records])), oldest)


def _in_reading_order(records: list[Record]) -> Steps[list[Record]]:
    transcript = Transcript()
    for record in records:
        transcript.add(record)
        yield
    return transcript.records()


def _begins_a_turn(record: Record) -> bool:
    if isinstance(record, Posted):
        return record.during is None
    return isinstance(record, RunStarted)


async def _without_withdrawn_later(visit: Visit, records: list[Record]) -> list[Record]:
    """A message that still waits at the end of a page may be withdrawn in a newer one."""
    settling = RunStarted | RunSteered | MessageWithdrawn
    settled = {cause for each in records if isinstance(each, settling) for cause in each.causes}
    asking = [each.id for each in records if isinstance(each, UserMessage) and each.answer]
    waiting = [id for id in asking if id not in settled][-visit.live.rules.longest_queue :]
    endings = await visit.live.log.look_up_all(map(ending_of, waiting))
    return [each for each in records if ending_of(each.id) not in endings]


async def _replaced_before(visit: Visit, records: list[Record]) -> tuple[list[Record], int]:
    """An older page wouldn't know what this one's edits replaced, so it must start before that.

    Returns the records between the two pages that bear on this one, and where the older starts.
    """
    log, oldest = visit.live.log, records[0].seq
    between: list[Record] = []
    unread = records
    while replaced := await _oldest_replaced(log, unread, oldest):
        # A regeneration leaves the messages since its run, and they may have edits of their own.
        stretch = log.scan(replaced, oldest - 1, visit.throttle)
        unread = [each async for each in stretch if isinstance(each, _ORDERING)]
        between[:0], oldest = unread, replaced
    return await visit.throttle.gather(masked(visit.actor.audience, r) for r in between), oldest


async def _oldest_replaced(log: Log, records: list[Record], before: int) -> int | None:
    own = {record.id for record in records}
    names = {r.supersedes for r in records if isinstance(r, UserMessage | RunStarted)} - own
    found = await log.look_up_all(filter(None, names))
    return min((each.seq for each in found.values() if each.seq < before), default=None)
