"""`decide`: the records that a command leads to, or the reason to refuse it."""

from collections.abc import Callable
from typing import Any

from talkway.conversation import (
    calls,
    compactions,
    deadlines,
    generations,
    handovers,
    manage,
    messages,
    runs,
    waits,
)
from talkway.conversation.actor import AGENTS, APPS, PEOPLE, STAFF, Actor
from talkway.conversation.internal import (
    EndCompaction,
    Expire,
    FailRun,
    InternalCommand,
    Lapse,
    RecordModelCall,
    SetTitle,
    StartCompaction,
    TakeSteering,
)
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.conversation.transaction import Facts, Transaction
from talkway_protocol import commands as c
from talkway_protocol.base import Role
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack

AnyCommand = c.WritingCommand | InternalCommand

_ENDS_A_STEP = (c.FinishMessage, c.ReportResult, c.HandOver)
_NEVER_FIRST = (c.UpdateConversation, c.GiveFeedback, c.WithdrawMessage)
_ONLY_THE_HUB: frozenset[Role] = frozenset()

_COMMANDS: dict[type, tuple[frozenset[Role], Callable[[Transaction, Any], Ack | None]]] = {
    c.CreateConversation: (APPS, manage.create),
    c.UpdateConversation: (PEOPLE, manage.update),
    c.SetInstructions: (APPS, manage.set_instructions),
    c.Configure: (STAFF, manage.configure),
    c.HandOver: (STAFF | AGENTS, handovers.hand_over),
    c.Redact: (STAFF, manage.redact),
    c.SendMessage: (PEOPLE, messages.send),
    c.WithdrawMessage: (PEOPLE, messages.withdraw),
    c.PostNotice: (APPS | AGENTS, messages.post_notice),
    c.AppendMessage: (PEOPLE, messages.append),
    c.Regenerate: (PEOPLE, messages.regenerate),
    c.GiveFeedback: (PEOPLE, messages.give_feedback),
    c.AddNote: (STAFF, messages.add_note),
    c.Reply: (STAFF, messages.reply),
    c.ResumeWait: (PEOPLE, waits.resume),
    c.Cancel: (PEOPLE, runs.cancel),
    c.Compact: (STAFF, compactions.compact),
    c.ClaimRun: (AGENTS, runs.claim),
    c.FinishMessage: (AGENTS, generations.finish_message),
    c.ReleaseRun: (AGENTS, runs.release),
    c.EndRun: (AGENTS, runs.end),
    c.StartTool: (AGENTS, calls.start),
    c.ReportResult: (AGENTS, calls.report),
    c.OpenWait: (AGENTS, waits.ask),
    TakeSteering: (_ONLY_THE_HUB, generations.take_steering),
    RecordModelCall: (_ONLY_THE_HUB, generations.record_model_call),
    FailRun: (_ONLY_THE_HUB, runs.fail),
    SetTitle: (_ONLY_THE_HUB, manage.set_title),
    StartCompaction: (_ONLY_THE_HUB, compactions.start),
    EndCompaction: (_ONLY_THE_HUB, compactions.end),
    Expire: (_ONLY_THE_HUB, deadlines.expire),
    Lapse: (_ONLY_THE_HUB, deadlines.lapse),
}


def decide(state: State, command: AnyCommand, facts: Facts) -> Transaction:
    """Raises `TalkwayError` to refuse. A command may also be accepted with nothing to store."""
    tx = Transaction(state, facts)
    if not isinstance(command, InternalCommand):
        authorize(state, facts.rules, tx.actor, command)
        if state.owner is None and not isinstance(command, c.CreateConversation):
            manage.create_on_first_write(tx)
    _, rule = _COMMANDS[type(command)]
    tx.ack = rule(tx, command) or tx.ack
    if isinstance(command, _ENDS_A_STEP) and tx.actor.role in AGENTS:
        runs.pass_on(tx)
    runs.start_next(tx)
    return tx


def authorize(state: State, rules: Rules, actor: Actor, command: c.WritingCommand) -> None:
    roles, _ = _COMMANDS[type(command)]
    if isinstance(command, c.Redact) and actor.role in roles - rules.redact_roles:
        raise TalkwayError("forbidden", f"The role {actor.role} isn't in auth.redact_roles.")
    actor.require_role(roles, command.type)
    actor.require_access(command.conversation, state.owner)
    is_workers_notice = isinstance(command, c.PostNotice) and actor.role in AGENTS
    if state.owner is None and (isinstance(command, _NEVER_FIRST) or is_workers_notice):
        raise TalkwayError("not_found", f"There is no conversation {command.conversation}.")
