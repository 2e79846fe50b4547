"""Rules for what people write."""

from talkway.conversation import compactions, runs
from talkway.conversation.actor import STAFF
from talkway.conversation.decision import Decision, Stamp
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Note, OperatorMessage, RunStarted, UserMessage

_Written = c.SendMessage | c.AppendMessage | c.AddNote | c.Reply


def send(d: Decision, command: c.SendMessage) -> None:
    edited = _make_way_for_edit(d, command.supersedes) if command.supersedes else None
    if d.state.run and d.state.handler == "agent":
        if d.settings.when_busy == "reject":
            raise TalkwayError("busy", "The agent is still answering.")
        if d.settings.when_busy == "interrupt":
            runs.finish(d, "cancelled")
    if len(d.state.waiting) >= d.rules.waiting_messages:
        raise TalkwayError("busy", f"{d.rules.waiting_messages} messages are waiting already.")
    message = _add_user_message(d, command, edited)
    run = runs.start_next(d)
    if run and message.id in run.causes:
        d.acknowledge(message, run=run.id)


def append(d: Decision, command: c.AppendMessage) -> None:
    _add_user_message(d, command, None)


def add_note(d: Decision, command: c.AddNote) -> None:
    d.acknowledge(d.add(Note(**_stamp(d, command), content=command.content)))


def reply(d: Decision, command: c.Reply) -> None:
    if d.state.handler != "human":
        raise TalkwayError("not_handed_over", "Take the conversation over before you reply.")
    message = OperatorMessage(**_stamp(d, command), content=command.content, during=_active_run(d))
    d.acknowledge(d.add(message))


def regenerate(d: Decision, command: c.Regenerate) -> None:
    run = d.state.run or d.state.last_run
    if run is None or run.id != command.run:
        raise TalkwayError("not_latest", "Only the latest run can be regenerated.")
    if d.actor.id != run.principal.id:
        d.actor.require_role(STAFF, "Regenerating another person's answer")
    _require_editable(d, run.seq)
    if d.state.waiting or d.state.handler == "human":
        raise TalkwayError("busy", "Messages are waiting, or a person has the conversation.")
    if d.state.run:
        runs.finish(d, "cancelled")
    compactions.fail_pending(d, "superseded", "The answer was regenerated meanwhile.")
    again = RunStarted(
        **d.stamp(command.id, causes=run.requests),
        agent=d.state.agent,
        principal=run.principal,
        supersedes=run.id,
    )
    d.acknowledge(d.add(again), run=again.id)


def _add_user_message(
    d: Decision, command: c.SendMessage | c.AppendMessage, edited: UserMessage | None
) -> UserMessage:
    answer = isinstance(command, c.SendMessage)
    message = UserMessage(
        **_stamp(d, command, *([edited.id] if edited else [])),
        content=command.content,
        answer=answer,
        context=command.context,
        supersedes=edited.id if edited else None,
        supersedes_seq=edited.seq if edited else None,
        during=_active_run(d),
        claims=d.actor.claims if answer else None,
    )
    d.acknowledge(d.add(message))
    return message


def _make_way_for_edit(d: Decision, message_id: str) -> UserMessage:
    edited = d.facts.named.get(message_id)
    if not isinstance(edited, UserMessage) or edited.author.id != d.actor.id:
        raise TalkwayError("invalid", "supersedes must name one of your own earlier messages.")
    _require_editable(d, edited.seq)
    if run := d.state.run:
        if run.first_seq < edited.seq and edited.id not in run.requests:
            raise TalkwayError("busy", "An earlier message is still being answered.")
        runs.finish(d, "cancelled")
    compactions.fail_pending(d, "superseded", "A message was edited meanwhile.")
    return edited


def _require_editable(d: Decision, seq: int) -> None:
    if any(first <= seq <= last for first, last in d.state.superseded):
        raise TalkwayError("superseded", "An edit has replaced this already.")
    if seq <= d.state.edit_floor:
        raise TalkwayError(
            "too_late", "Another person's message, a decision or a handover came after this."
        )


def _stamp(d: Decision, command: _Written, *structural_causes: str) -> Stamp:
    return d.stamp(command.id, causes=[*command.causes, *structural_causes])


def _active_run(d: Decision) -> str | None:
    return d.state.run.id if d.state.run else None
