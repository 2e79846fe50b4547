"""How records that have left the state are found again."""

from talkway_protocol import commands as c
from talkway_protocol.records import (
    CompactionCompleted,
    CompactionFailed,
    MessageWithdrawn,
    Record,
    Resume,
)


def ending_of(record_id: str) -> str:
    """Names the record that ended a wait, a compaction or a waiting message. No id has a slash."""
    return f"end/{record_id}"


def names_of(record: Record) -> list[str]:
    match record:
        case Resume():
            return [record.id, ending_of(record.wait)]
        case CompactionCompleted() | CompactionFailed():
            return [record.id, ending_of(record.compaction)]
        case MessageWithdrawn():
            return [record.id, ending_of(record.message)]
        case _:
            return [record.id]


def named_records(command: object) -> list[str]:
    """The old records that deciding `command` may need."""
    match command:
        case c.SendMessage(supersedes=str(name)) | c.WithdrawMessage(message=name):
            return [name, ending_of(name)]
        case c.Redact(record=name) | c.GiveFeedback(record=name):
            return [name]
        case c.ResumeWait():
            return [ending_of(command.wait)]
        case _:
            return []


def causes_of(command: object) -> list[str]:
    """The records that must be stored before `command` is decided."""
    if isinstance(command, c.SendMessage | c.AppendMessage | c.PostNotice | c.AddNote | c.Reply):
        return command.causes
    return []
