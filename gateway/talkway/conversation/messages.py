"""Rules for what people and apps write."""

from talkway.conversation import budgets, edits, runs, steering
from talkway.conversation.spending import payer
from talkway.conversation.transaction import Stamp, Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import NoticeAck, RegenerateAck, SendAck, WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    AssistantMessage,
    Feedback,
    MessageWithdrawn,
    Note,
    Notice,
    OperatorMessage,
    RunStarted,
    UserMessage,
)
from talkway_protocol.settings import WhenBusy

_Written = c.SendMessage | c.AppendMessage | c.PostNotice | c.AddNote | c.Reply


def send(tx: Transaction, command: c.SendMessage) -> SendAck:
    refusal = _over_budget(tx)
    old = edits.own_message(tx, command.supersedes, "supersedes") if command.supersedes else None
    if command.if_waiting and not old:
        raise TalkwayError("invalid", "ifWaiting goes with supersedes.")
    if old and (command.if_waiting or edits.is_waiting(tx, old)):
        message = _replace_waiting(tx, command, old)
    else:
        if old:
            edits.make_way_for_edit(tx, old)
        when_busy = command.when_busy or tx.settings.when_busy
        _meet_active_run(tx, when_busy)
        refusal = _no_room(tx) or refusal
        message = _add_sent(tx, _user_message(tx, command, old), when_busy)
    if refusal and not message.steers:  # That can still stop a call, or warn its approver.
        raise refusal
    run = _run_for(tx, message)
    return SendAck(seq=message.seq, run=run, steers=message.during if message.steers else None)


def withdraw(tx: Transaction, command: c.WithdrawMessage) -> WriteAck:
    message = edits.own_message(tx, command.message, "message")
    edits.require_waiting(tx, message)
    stamp = tx.stamp(command.id, causes=[message.id])
    return WriteAck(seq=tx.add(MessageWithdrawn(**stamp, message=message.id)).seq)


def append(tx: Transaction, command: c.AppendMessage) -> WriteAck:
    return WriteAck(seq=tx.add(_user_message(tx, command, None)).seq)


def post_notice(tx: Transaction, command: c.PostNotice) -> NoticeAck:
    if command.answer and (refusal := _over_budget(tx) or _no_room(tx)):
        raise refusal
    notice = Notice(
        **_stamp(tx, command),
        content=command.content,
        answer=command.answer,
        during=_active_run(tx),
        claims=tx.actor.claims if command.answer else None,
        trace=command._trace if command.answer else None,
    )
    return NoticeAck(seq=tx.add(notice).seq, run=_run_for(tx, notice))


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
        **tx.stamp(command.id, causes=list(run.requests)),
        agent=tx.state.agent,
        principal=run.principal,
        supersedes=run.id,
        trace=command._trace,
    )
    return RegenerateAck(seq=tx.add(again).seq, run=again.id)


def _replace_waiting(tx: Transaction, command: c.SendMessage, old: UserMessage) -> UserMessage:
    """The edit has the place of the old one, and waits as that did unless it says otherwise."""
    edits.require_waiting(tx, old)
    assert tx.state.run
    steers = any(item.id == old.id for item in tx.state.run.steering)
    when_busy = command.when_busy or ("steer" if steers else "queue")
    # Users aren't sent a message's context, so their page can't repeat it.
    context = old.context if command.context is None else command.context
    kept = {"causes": [*command.causes, old.id], "context": context}
    edit = _user_message(tx, command.model_copy(update=kept), None)
    message = _add_sent(tx, edit, when_busy, replaced=old)
    stamp = tx.stamp(causes=[old.id, message.id])
    tx.add(MessageWithdrawn(**stamp, message=old.id, replacement=message.id))
    _meet_active_run(tx, when_busy)
    return message


def _meet_active_run(tx: Transaction, when_busy: WhenBusy) -> None:
    if tx.state.run and tx.state.handler == "agent":
        if when_busy == "reject":
            raise TalkwayError("busy", "The agent is still answering.")
        if when_busy == "interrupt":
            runs.finish(tx, "cancelled")


def _add_sent(
    tx: Transaction, message: UserMessage, when_busy: WhenBusy, replaced: UserMessage | None = None
) -> UserMessage:
    if when_busy != "steer" or not steering.may_steer(tx, message, replaced):
        return tx.add(message)
    message = tx.add(message.model_copy(update={"steers": True}))
    steering.cancel_unstarted(tx)
    return message


def _over_budget(tx: Transaction) -> TalkwayError | None:
    user = payer(tx.actor.author, tx.state.owner)
    return budgets.exceeded(tx, user) if tx.state.handler == "agent" else None


def _no_room(tx: Transaction) -> TalkwayError | None:
    if len(tx.state.queue) < tx.rules.waiting_messages:
        return None
    return TalkwayError("busy", f"{tx.rules.waiting_messages} messages are waiting already.")


def _run_for(tx: Transaction, request: UserMessage | Notice) -> str | None:
    """The run that starts for it now, if any."""
    run = runs.start_next(tx)
    return run.id if run and request.id in run.causes else None


def _user_message(
    tx: Transaction, command: c.SendMessage | c.AppendMessage, edited: UserMessage | None
) -> UserMessage:
    answer = isinstance(command, c.SendMessage)
    return UserMessage(
        **_stamp(tx, command, *([edited.id] if edited else [])),
        content=command.content,
        answer=answer,
        context=command.context,
        supersedes=edited.id if edited else None,
        supersedes_seq=edited.seq if edited else None,
        during=_active_run(tx),
        claims=tx.actor.claims if answer else None,
        outline=command._outline,
        trace=command._trace if answer else None,
    )


def _stamp(tx: Transaction, command: _Written, *structural_causes: str) -> Stamp:
    return tx.stamp(command.id, causes=[*command.causes, *structural_causes])


def _active_run(tx: Transaction) -> str | None:
    return tx.state.run.id if tx.state.run else None
