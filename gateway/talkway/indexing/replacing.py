"""Which records an edit, a regeneration or a withdrawal has set aside."""

from contextlib import suppress

from pydantic import ValidationError

from talkway.context.accounting import ranges_of
from talkway_protocol.context import SeqRange
from talkway_protocol.records import RECORD, MessageWithdrawn, Record, RunStarted, UserMessage
from talkway_protocol.transcript import Transcript
from talkway_store import ReadEntries

_FIRST_PAGE = 8


def first_replaced(record: Record) -> str | None:
    if isinstance(record, UserMessage | RunStarted):
        return record.supersedes
    return record.message if isinstance(record, MessageWithdrawn) else None


async def replaced_by(record: Record, read_entries: ReadEntries) -> list[SeqRange]:
    """The ranges that `record` sets aside. It reads back to their start and asks a transcript."""
    if not (first := first_replaced(record)):
        return []
    newest_first, last = [record], record.seq - 1
    while newest_first[-1].id != first and (
        entries := await read_entries(last - max(len(newest_first), _FIRST_PAGE) + 1, last)
    ):
        for cursor, payload in reversed(entries):
            last = cursor.seq - 1
            with suppress(ValidationError):  # A newer release's can't be recalled either.
                newest_first.append(RECORD.validate_json(payload))
            if newest_first[-1].id == first:
                break
    set_aside = Transcript(reversed(newest_first)).superseded
    return ranges_of(each.seq for entry in set_aside for each in entry.walk())
