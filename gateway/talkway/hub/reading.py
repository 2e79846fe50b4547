"""Reads a conversation once, as an actor may see it."""

from typing import NamedTuple

from talkway.conversation.actor import Actor
from talkway.conversation.visibility import all_seen_by
from talkway.hub.live import LiveConversation
from talkway.hub.node import Node
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record
from talkway_store import Key

LARGEST_PAGE = 1000


class RecordPage(NamedTuple):
    records: list[Record]
    """Oldest first."""
    more: bool
    """Whether the log goes on, in the direction of reading."""


async def reached(
    node: Node, actor: Actor, conversation: str, *, must_exist: bool = False
) -> LiveConversation:
    """The conversation at its confirmed head, if `actor` reaches it."""
    with node.conversations.holding(Key(actor.tenant, conversation)) as live:
        await live.sync()
    actor.require_reach(conversation, live.state.owner)
    if must_exist and live.state.owner is None:
        raise TalkwayError("not_found", f"There is no conversation {conversation}.")
    return live


async def history(
    live: LiveConversation,
    actor: Actor,
    *,
    limit: int,
    max_bytes: int,
    before: int | None = None,
    after: int | None = None,
) -> RecordPage:
    """Up to `limit` records that `actor` sees: the newest, or with `after` the oldest."""
    limit = min(limit, LARGEST_PAGE)
    first = (after or 0) + 1
    last = live.head.seq if before is None else min(before - 1, live.head.seq)
    backwards = after is None
    records: list[Record] = []
    while first <= last and len(records) < limit:
        wanted = limit - len(records)
        start, end = (last - wanted + 1, last) if backwards else (first, first + wanted - 1)
        page = await live.log.page(max(start, first), min(end, last), newest=backwards)
        if not page:
            break
        for record in reversed(page) if backwards else page:
            seen = all_seen_by(actor.audience, [record])
            max_bytes -= sum(len(each.to_json()) + 1 for each in seen)
            if max_bytes < 0 and records:
                limit = len(records)
                break
            records += seen
            first, last = (first, record.seq - 1) if backwards else (record.seq + 1, last)
    return RecordPage(records[::-1] if backwards else records, more=first <= last)
