"""Rules for the conversation as a whole: creating, settings, handing over and redacting."""

from talkway.conversation import compactions
from talkway.conversation.actor import APPS
from talkway.conversation.claims import held_run
from talkway.conversation.decision import Decision
from talkway.conversation.rules import BUILT_IN_AGENT
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    ConversationCreated,
    Handover,
    Redaction,
    SettingsChanged,
    SystemInstructions,
)
from talkway_protocol.settings import ContextStrategy


def create(d: Decision, command: c.CreateConversation) -> None:
    if d.state.owner is not None:
        raise TalkwayError("exists", f"The conversation {command.conversation} exists already.")
    created = ConversationCreated(
        **d.stamp(command.id),
        owner=command.owner or d.actor.id,
        agent=command.agent or BUILT_IN_AGENT,
        title=command.title,
        metadata=command.metadata,
    )
    d.acknowledge(d.add(created))


def create_on_first_write(d: Decision) -> None:
    if d.actor.role == "user" and not d.rules.users_create:
        raise TalkwayError("forbidden", "This conversation doesn't exist, and users create none.")
    d.add(ConversationCreated(**d.stamp(), owner=d.actor.id, agent=BUILT_IN_AGENT))


def set_instructions(d: Decision, command: c.SetInstructions) -> None:
    d.acknowledge(d.add(SystemInstructions(**d.stamp(command.id), text=command.text)))


def configure(d: Decision, command: c.Configure) -> None:
    changes = command.to_wire()["settings"]
    if "memoryScopes" in changes:
        d.actor.require_role(APPS, "Setting memoryScopes")
    stored = d.state.settings.get("contextStrategy")
    if stored and changes.get("contextStrategy", stored) != stored:
        raise TalkwayError("strategy_locked", f"This conversation is locked to {stored}.")
    if changes.get("contextStrategy") == ContextStrategy.COMPACTION:
        compactions.require_summarizer(d)
    d.acknowledge(d.add(SettingsChanged(**d.stamp(command.id), settings=changes)))


def hand_over(d: Decision, command: c.HandOver) -> None:
    if d.actor.role == "agent":
        in_force = d.state.claim.id if d.state.claim else None
        run = held_run(d, command.claim or in_force)
        if command.to != "human":
            raise TalkwayError("forbidden", "An agent may only hand over to a human.")
        stamp, assignee = d.stamp(causes=[run.id]), command.assignee
    else:
        taker = d.actor.id if d.actor.role == "operator" else None
        stamp, assignee = d.stamp(command.id), command.assignee or taker
    handover = Handover(
        **stamp, to=command.to, assignee=assignee if command.to == "human" else None
    )
    d.acknowledge(d.add(handover))


def redact(d: Decision, command: c.Redact) -> None:
    target = d.facts.named.get(command.record)
    if target is None:
        raise TalkwayError("not_found", f"There is no record {command.record}.")
    open_votes = {vote.id for wait in d.state.waits.values() for vote in wait.votes}
    if target.id in {*d.state.calls, *d.state.waits, *open_votes}:
        raise TalkwayError("busy", "This record belongs to an open call or wait. End that first.")
    compactions.fail_pending(d, "redacted", "A record was redacted while it was being summarised.")
    stamp = d.stamp(command.id, causes=[target.id])
    d.acknowledge(d.add(Redaction(**stamp, record=target.id, record_seq=target.seq)))
