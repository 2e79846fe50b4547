"""Works out all that goes into the store with a batch's records."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime

from talkway.conversation.deadlines import deadlines
from talkway.conversation.redaction import scrubbed
from talkway.conversation.state import State, to_checkpoint
from talkway.conversation.views import needs_attention, overview
from talkway.hub import directory
from talkway.hub.batch import Batch
from talkway.hub.index import Indexed
from talkway.hub.live import LiveConversation
from talkway.hub.node import Node
from talkway.hub.topics import inbox_topic, runs_topic
from talkway_protocol.frames import InboxItem, Offer
from talkway_protocol.records import Redaction, RunReleased, ToolCall
from talkway_store import Append, DraftClose, Key

_CHECKPOINT_EVERY = 64


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def from_ms(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


def listings(state: State) -> dict[str, int]:
    assert state.active_at
    assert state.owner is not None
    names = [directory.ALL, directory.owned_by(state.owner)]
    if needs_attention(state):
        names.append(directory.ATTENTION)
    if state.run_status == "claimable":
        names.append(directory.claimable_by(state.agent))
    return dict.fromkeys(names, to_ms(state.active_at))


def offer_of(key: Key, state: State) -> Offer:
    assert state.run
    return Offer(conversation=key.conversation, run=state.run.id, agent=state.agent)


def frees_run(batch: Batch) -> bool:
    """Whether the batch leaves a run claimable that wasn't."""
    before, after = batch.before, batch.state
    if after.run is None or after.run_status != "claimable":
        return False
    same_offer = before.run and before.run.id == after.run.id and before.run_status == "claimable"
    return not same_offer or any(isinstance(record, RunReleased) for record in batch.records)


async def append_for(batch: Batch, live: LiveConversation, node: Node) -> Append:
    key, state = live.key, batch.state
    summary = overview(key.conversation, state, batch.records)
    item = InboxItem(channel="inbox", conversation=key.conversation, overview=summary)
    announcements = [(inbox_topic(key.tenant), item.to_json())]
    if frees_run(batch) and not (node.ports.agent and node.ports.agent.serves(state.agent)):
        announcements.append((runs_topic(key.tenant, state.agent), offer_of(key, state).to_json()))
    fence = state.claim.id if state.claim else ""
    due_checkpoint = state.seq // _CHECKPOINT_EVERY > batch.before.seq // _CHECKPOINT_EVERY
    append = Append(
        expected=live.head,
        tag=secrets.token_hex(4),
        payloads=batch.payloads,
        ids={name: indexed.to_bytes() for name, indexed in batch.ids.items()},
        close_draft=DraftClose(live.mark, fence) if batch.closes_draft else None,
        due=batch.due,
        deadlines={name: to_ms(at) for name, at in deadlines(state, node.rules).items()},
        listings=listings(state),
        overview=summary.to_json(),
        checkpoint=to_checkpoint(state) if due_checkpoint else None,
        announcements=announcements,
        jobs=node.ports.jobs_for(batch.records),
    )
    for record in batch.records:
        if isinstance(record, Redaction):
            erasing = await _erasing(append, record, live, node)
            append = replace(erasing, checkpoint=to_checkpoint(state))
    return append


async def _erasing(
    append: Append, redaction: Redaction, live: LiveConversation, node: Node
) -> Append:
    target = await live.log.at(redaction.record_seq)
    assert target
    # A provider's state repeats a call's arguments, and sits in the message before the call.
    message = await live.log.find(target.causes[0]) if isinstance(target, ToolCall) else None
    first_seq = (message or target).seq
    rewrites = {}
    async for record in live.log.scan(first_seq, live.head.seq):
        if (clean := scrubbed(record, target)) is not record:
            rewrites[record.seq] = clean.to_json()
    # A fingerprint would let someone test a guess of the content. A command may have written
    # several records, so the one to forget is the last at or before the target.
    index = await node.store.all_ids(live.key)
    entries = ((name, Indexed.from_bytes(value)) for name, value in index.items())
    commands = [(e.seq, name, e) for name, e in entries if e.fingerprint and e.seq <= target.seq]
    ids = dict(append.ids)
    if commands:
        _, name, indexed = max(commands)
        ids[name] = indexed._replace(fingerprint="").to_bytes()
    return replace(append, rewrites=rewrites, ids=ids, drop_blobs=node.ports.files.blobs_of(target))
