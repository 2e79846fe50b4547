"""All that goes into the store with some records, for a commit and for an import alike."""

from collections.abc import Mapping, Sequence

from talkway.base.clock import to_ms
from talkway.conversation.deadlines import deadlines
from talkway.conversation.published import needs_attention
from talkway.conversation.rules import Rules
from talkway.conversation.state import State, to_checkpoint
from talkway.hub import directory
from talkway.hub.channels.topics import inbox_topic
from talkway.hub.live.log import Indexed
from talkway_protocol.frames import InboxItem, Overview
from talkway_store import Append, Cursor, DraftClose, DraftMark

_CHECKPOINT_EVERY = 64


def append_for(
    tenant: str,
    state: State,
    overview: Overview,
    rules: Rules,
    *,
    expected: Cursor,
    tag: str,
    payloads: Sequence[bytes],
    ids: Mapping[str, Indexed],
    closed_draft: DraftMark | None,
) -> Append:
    """`state` is that after `payloads`. `closed_draft` is where the draft stands, if it ends."""
    is_checkpoint_due = state.seq // _CHECKPOINT_EVERY > expected.seq // _CHECKPOINT_EVERY
    # The checkpoint before a redaction may hold what it erases.
    is_checkpoint_due |= state.redaction_seq > expected.seq
    fence = state.claim.id if state.claim else ""
    item = InboxItem(channel="inbox", conversation=overview.id, overview=overview)
    return Append(
        expected=expected,
        tag=tag,
        payloads=payloads,
        ids={name: indexed.to_bytes() for name, indexed in ids.items()},
        close_draft=DraftClose(closed_draft, fence) if closed_draft else None,
        deadlines={name: to_ms(at) for name, at in deadlines(state, rules).items()},
        listings=_listings(state),
        narrowed=(directory.ALL, directory.ATTENTION),
        overview=overview.to_json(),
        announcements=[(inbox_topic(tenant), item.to_json())],
        checkpoint=to_checkpoint(state) if is_checkpoint_due else None,
    )


def _listings(state: State) -> dict[str, int]:
    assert state.active_at
    assert state.owner is not None
    names = [directory.ALL, directory.owned_by(state.owner)]
    if needs_attention(state):
        names.append(directory.ATTENTION)
    if state.run_status == "claimable":
        names.append(directory.claimable_by(state.answering))
    return dict.fromkeys(names, to_ms(state.active_at))
