"""What a conversation needs of staff. Each need is one card of the inbox, and counts once."""

from datetime import datetime
from typing import NamedTuple

from talkway_protocol.frames import Overview
from talkway_protocol.records import Wait


class Need(NamedTuple):
    since: datetime
    wait: Wait | None
    """None if it needs a person to take it over, or to reply."""


def is_for_staff(wait: Wait) -> bool:
    return wait.reason != "client-tool" and any(role != "user" for role in wait.roles)


def needs_of(overview: Overview) -> list[Need]:
    """The oldest first."""
    needs = [Need(wait.at, wait) for wait in overview.waits if is_for_staff(wait)]
    # Release 0.1 says only that it was escalated.
    if overview.unanswered_since or overview.escalated:
        needs.append(Need(overview.unanswered_since or overview.active_at, None))
    return sorted(needs, key=lambda need: need.since)
