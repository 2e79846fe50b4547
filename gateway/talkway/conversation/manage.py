"""Rules for the conversation as a whole: creating, settings, handing over and redacting."""

from talkway.conversation import compactions
from talkway.conversation.actor import APPS, Actor
from talkway.conversation.claims import held_run
from talkway.conversation.rules import BUILT_IN_AGENT, Rules
from talkway.conversation.state import State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    ConversationCreated,
    Handover,
    Record,
    Redaction,
    SettingsChanged,
    SystemInstructions,
)
from talkway_protocol.settings import ContextStrategy


def create(tx: Transaction, command: c.CreateConversation) -> WriteAck:
    if tx.state.owner is not None:
        raise TalkwayError("exists", f"The conversation {command.conversation} exists already.")
    created = ConversationCreated(
        **tx.stamp(command.id),
        owner=command.owner or tx.actor.id,
        agent=command.agent or BUILT_IN_AGENT,
        title=command.title,
        metadata=command.metadata,
    )
    return WriteAck(seq=tx.add(created).seq)


def may_create(actor: Actor, rules: Rules) -> bool:
    return rules.users_create if actor.role == "user" else actor.role != "viewer"


def require_existing_or_creator(state: State, actor: Actor, rules: Rules) -> None:
    """A first write creates the conversation, and a file may come even before that."""
    if state.owner is None and not may_create(actor, rules):
        raise TalkwayError("forbidden", "This conversation doesn't exist, and users create none.")


def create_on_first_write(tx: Transaction) -> None:
    require_existing_or_creator(tx.state, tx.actor, tx.rules)
    tx.add(ConversationCreated(**tx.stamp(), owner=tx.actor.id, agent=BUILT_IN_AGENT))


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


def hand_over(tx: Transaction, command: c.HandOver) -> WriteAck:
    if tx.actor.role == "agent":
        in_force = tx.state.claim.id if tx.state.claim else None
        run = held_run(tx, command.claim or in_force)
        if command.to != "human":
            raise TalkwayError("forbidden", "An agent may only hand over to a human.")
        stamp, assignee = tx.stamp(causes=[run.id]), command.assignee
    else:
        taker = tx.actor.id if tx.actor.role == "operator" else None
        stamp, assignee = tx.stamp(command.id), command.assignee or taker
    handover = Handover(
        **stamp, to=command.to, assignee=assignee if command.to == "human" else None
    )
    return WriteAck(seq=tx.add(handover).seq)


def redact(tx: Transaction, command: c.Redact) -> WriteAck:
    target = tx.facts.named.get(command.record)
    if target is None:
        raise TalkwayError("not_found", f"There is no record {command.record}.")
    undecided: list[Record] = [*tx.state.waits, *tx.state.shared.votes]
    if target.id in tx.state.calls or target.id in {each.id for each in undecided}:
        raise TalkwayError("busy", "This record belongs to an open call or wait. End that first.")
    compactions.fail_pending(tx, "redacted", "A record was redacted while it was being summarised.")
    stamp = tx.stamp(command.id, causes=[target.id])
    return WriteAck(seq=tx.add(Redaction(**stamp, record=target.id, record_seq=target.seq)).seq)
