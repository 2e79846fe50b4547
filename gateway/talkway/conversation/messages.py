"""Rules for what people write."""

from talkway.conversation import budgets, edits, runs
from talkway.conversation.spending import payer
from talkway.conversation.transaction import Stamp, Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import RegenerateAck, SendAck, WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    AssistantMessage,
    Feedback,
    Note,
    OperatorMessage,
    RunStarted,
    UserMessage,
)

_Written = c.SendMessage | c.AppendMessage | c.AddNote | c.Reply


def send(tx: Transaction, command: c.SendMessage) -> SendAck:
    if tx.state.handler == "agent":
        budgets.require_left(tx, payer(tx.actor.author, tx.state.owner))
    edited = edits.make_way_for_edit(tx, command.supersedes) if command.supersedes else None
    if tx.state.run and tx.state.handler == "agent":
        if tx.settings.when_busy == "reject":
            raise TalkwayError("busy", "The agent is still answering.")
        if tx.settings.when_busy == "interrupt":
            runs.finish(tx, "cancelled")
    if len(tx.state.queue) >= tx.rules.waiting_messages:
        raise TalkwayError("busy", f"{tx.rules.waiting_messages} messages are waiting already.")
    message = _add_user_message(tx, command, edited)
    run = runs.start_next(tx)
    return SendAck(seq=message.seq, run=run.id if run and message.id in run.causes else None)


def append(tx: Transaction, command: c.AppendMessage) -> WriteAck:
    return WriteAck(seq=_add_user_message(tx, command, None).seq)


def add_note(tx: Transaction, command: c.AddNote) -> WriteAck:
    return WriteAck(seq=tx.add(Note(**_stamp(tx, command), content=command.content)).seq)


def reply(tx: Transaction, command: c.Reply) -> WriteAck:
    if tx.state.handler != "human":
        raise TalkwayError("not_handed_over", "Take the conversation over before you reply.")
    seen_seq = command.seen_seq and min(command.seen_seq, tx.state.seq)
    message = OperatorMessage(
        **_stamp(tx, command), content=command.content, during=_active_run(tx), seen_seq=seen_seq
    )
    return WriteAck(seq=tx.add(message).seq)


def give_feedback(tx: Transaction, command: c.GiveFeedback) -> WriteAck:
    target = tx.facts.named.get(command.record)
    if target is None or tx.actor.audience not in target.audiences:
        raise TalkwayError("not_found", f"There is no record {command.record}.")
    if not isinstance(target, AssistantMessage | OperatorMessage):
        raise TalkwayError(
            "invalid", "Feedback is for an assistant-message or an operator-message."
        )
    feedback = Feedback(
        **tx.stamp(command.id, causes=[target.id]),
        record=target.id,
        rating=command.rating,
        comment=command.comment or None,
        visible=tx.actor.audience == "user",
    )
    return WriteAck(seq=tx.add(feedback).seq)


def regenerate(tx: Transaction, command: c.Regenerate) -> RegenerateAck:
    run = edits.make_way_for_regeneration(tx, command.run)
    budgets.require_left(tx, payer(run.principal, tx.state.owner))
    again = RunStarted(
        **tx.stamp(command.id, causes=run.requests),
        agent=tx.state.agent,
        principal=run.principal,
        supersedes=run.id,
    )
    return RegenerateAck(seq=tx.add(again).seq, run=again.id)


def _add_user_message(
    tx: Transaction, command: c.SendMessage | c.AppendMessage, edited: UserMessage | None
) -> UserMessage:
    answer = isinstance(command, c.SendMessage)
    message = UserMessage(
        **_stamp(tx, command, *([edited.id] if edited else [])),
        content=command.content,
        answer=answer,
        context=command.context,
        supersedes=edited.id if edited else None,
        supersedes_seq=edited.seq if edited else None,
        during=_active_run(tx),
        claims=tx.actor.claims if answer else None,
        outline=command._outline,
    )
    return tx.add(message)


def _stamp(tx: Transaction, command: _Written, *structural_causes: str) -> Stamp:
    return tx.stamp(command.id, causes=[*command.causes, *structural_causes])


def _active_run(tx: Transaction) -> str | None:
    return tx.state.run.id if tx.state.run else None
