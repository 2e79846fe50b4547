"""Rules for the conversation as a whole: creating, updating, settings and redacting."""

from typing import Literal

from talkway.conversation import budgets, compactions
from talkway.conversation.actor import APPS, STAFF, Actor
from talkway.conversation.internal import SetTitle
from talkway.conversation.rules import DEFAULT_AGENT, Rules
from talkway.conversation.spending import payer
from talkway.conversation.state import State
from talkway.conversation.transaction import Stamp, Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    CompactionCompleted,
    ConversationCreated,
    ConversationTitled,
    ConversationUpdated,
    Feedback,
    Note,
    Record,
    Redaction,
    SettingsChanged,
    SystemInstructions,
)
from talkway_protocol.settings import ContextStrategy

_UPDATED: tuple[Literal["title", "metadata", "owner"], ...] = ("title", "metadata", "owner")


def create(tx: Transaction, command: c.CreateConversation) -> WriteAck:
    if tx.state.owner is not None:
        raise TalkwayError("exists", f"The conversation {command.conversation} exists already.")
    created = ConversationCreated(
        **tx.stamp(command.id),
        owner=command.owner or tx.actor.id,
        agent=command.agent or agent_for(tx.state, tx.actor),
        title=command.title,
        metadata=command.metadata,
    )
    return WriteAck(seq=tx.add(created).seq)


def agent_for(state: State, actor: Actor) -> str:
    """The conversation's, or the one that it would get if this actor created it."""
    return state.agent or actor.agent or DEFAULT_AGENT


def may_delete(actor: Actor, rules: Rules) -> bool:
    """A user may delete only their own."""
    return actor.role == "app" or (actor.role == "user" and rules.users_delete)


def may_create(actor: Actor, rules: Rules) -> bool:
    return rules.users_create if actor.role == "user" else actor.role != "viewer"


def require_existing_or_creator(state: State, actor: Actor, rules: Rules) -> None:
    """A first write creates the conversation, and a file may come even before that."""
    if state.owner is None and not may_create(actor, rules):
        raise TalkwayError("forbidden", "This conversation doesn't exist, and users create none.")


def create_on_first_write(tx: Transaction) -> None:
    require_existing_or_creator(tx.state, tx.actor, tx.rules)
    tx.add(
        ConversationCreated(**tx.stamp(), owner=tx.actor.id, agent=agent_for(tx.state, tx.actor))
    )


def set_instructions(tx: Transaction, command: c.SetInstructions) -> WriteAck:
    return WriteAck(seq=tx.add(SystemInstructions(**tx.stamp(command.id), text=command.text)).seq)


def configure(tx: Transaction, command: c.Configure) -> WriteAck:
    changes = command.to_wire()["settings"]
    if "memoryScopes" in changes:
        tx.actor.require_role(APPS, "Setting memoryScopes")
    stored = tx.state.settings.get("contextStrategy")
    if stored and changes.get("contextStrategy", stored) != stored:
        raise TalkwayError("strategy_locked", f"This conversation is locked to {stored}.")
    if changes.get("contextStrategy") == ContextStrategy.COMPACTION:
        compactions.require_summarizer(tx)
    return WriteAck(seq=tx.add(SettingsChanged(**tx.stamp(command.id), settings=changes)).seq)


def update(tx: Transaction, command: c.UpdateConversation) -> WriteAck:
    actor = tx.actor
    if command.owner is not None:
        actor.require_role(APPS, "Setting the owner")
    if command.metadata is not None:
        actor.require_role(STAFF, "Setting metadata")
    if actor.role not in STAFF and actor.id != tx.state.owner:
        raise TalkwayError("forbidden", "Only its owner or staff may set a conversation's title.")
    if not (changed := [name for name in _UPDATED if getattr(command, name) is not None]):
        raise TalkwayError("invalid", "Give a title, metadata or an owner.")
    updated = ConversationUpdated(
        **tx.stamp(command.id),
        changed=changed,
        title=command.title and " ".join(command.title.split()),
        metadata=command.metadata,
        owner=command.owner,
    )
    return WriteAck(seq=tx.add(updated).seq)


def wants_title(state: State) -> bool:
    """Whether nobody has set or removed one. A model's is made anew after a redaction."""
    shared = state.shared
    is_erased = shared.title_generated and state.redaction_seq > shared.title_seq
    return shared.title is None and (shared.title_seq == 1 or is_erased)


def set_title(tx: Transaction, command: SetTitle) -> None:
    """Unless a person has been quicker, or it may repeat what has been erased since."""
    state = tx.state
    if wants_title(state) and state.redaction_seq <= command.read_at:
        user = payer(state.last_run.principal, state.owner) if state.last_run else state.owner or ""
        budgets.charge(tx, tx.rules.summarizer, command.usage, user)
        tx.add(ConversationTitled(**tx.stamp(), title=command.title, usage=command.usage))


def redact(tx: Transaction, command: c.Redact) -> WriteAck:
    target = tx.facts.named.get(command.record)
    if target is None:
        raise TalkwayError("not_found", f"There is no record {command.record}.")
    undecided: list[Record] = [*tx.state.waits, *tx.state.shared.votes]
    undecided += (call.correction for call in tx.state.calls.values() if call.correction)
    if target.id in tx.state.calls or target.id in {each.id for each in undecided}:
        raise TalkwayError("busy", "This record belongs to an open call or wait. End that first.")
    redaction = redaction_of(target, tx.stamp(command.id, causes=[target.id]))
    compactions.make_way_for_redaction(tx, redaction)
    # That may have added a `compaction-failed`, which took the `seq` of the stamp.
    return WriteAck(seq=tx.add(redaction.model_copy(update={"seq": tx.state.seq + 1})).seq)


def redaction_of(target: Record, stamp: Stamp) -> Redaction:
    """A record is only quoted by later ones, so a summary that ends before it hasn't seen it."""
    match target:
        case Note() | Feedback():  # No model reads these.
            spares_seq = stamp["seq"]
        case CompactionCompleted():  # Whatever builds on it has seen as much.
            spares_seq = compactions.last_seen_by(target) - 1
        case _:
            spares_seq = target.seq - 1
    return Redaction(**stamp, record=target.id, record_seq=target.seq, spares_seq=spares_seq)
