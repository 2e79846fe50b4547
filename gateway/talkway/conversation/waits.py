"""Rules for waits. How each kind can end is in `lifecycles`."""

from collections.abc import Iterable
from datetime import timedelta

from pydantic_core import to_json

from talkway.conversation import calls, checks, corrections
from talkway.conversation.actor import HUB, Actor
from talkway.conversation.claims import held_run
from talkway.conversation.lifecycles import WAIT
from talkway.conversation.names import ending_of
from talkway.conversation.rules import BUILT_IN_WORKER, Rules
from talkway.conversation.state import OpenCall, State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import ResumeAck, WaitAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Resume, Verdict, Vote, Wait
from talkway_protocol.visibility import masked


def ask(tx: Transaction, command: c.OpenWait) -> WaitAck:
    run = held_run(tx, command.claim)
    if fault := tx.finding(checks.of_question(command)).fault:
        raise TalkwayError("invalid", f"schema: {fault}")
    lifetime = command.expires_in_s
    wait = Wait(
        **tx.stamp(causes=[run.id]),
        run=run.id,
        reason=command.reason,
        prompt=command.prompt,
        answer_schema=command.answer_schema,
        roles=list(command.roles),
        expires_at=tx.facts.now + timedelta(seconds=lifetime) if lifetime else None,
        external_id=command.external_id,
        visible="user" in command.roles,
    )
    if fault := calls.overload(tx, wait, waits=True):
        raise TalkwayError("busy", fault)
    return WaitAck(seq=tx.add(wait).seq, wait=wait.id)


def resume(tx: Transaction, command: c.ResumeWait) -> ResumeAck:
    wait = tx.state.wait(command.wait)
    if wait is None:
        raise _not_open(tx, command.wait)
    _require_decider(tx.actor, tx.state, wait, command.decision)
    _require_fitting_answer(tx, wait, command)
    corrections.apply(tx, wait, command)
    if command.decision == "approve" and _has_voted(tx.actor, tx.state, wait):
        raise TalkwayError("already_voted", "You have approved this already.")
    if command.decision == "approve" and len(tx.state.votes_on(wait)) + 1 < wait.quorum:
        stamp = tx.stamp(command.id, causes=[wait.id])
        vote = Vote(**stamp, wait=wait.id, reason=command.reason, visible=wait.visible)
        return ResumeAck(seq=tx.add(vote).seq, closed=False)
    return ResumeAck(seq=close(tx, wait, command.decision, command).seq, closed=True)


def close(
    tx: Transaction, wait: Wait, verdict: Verdict, command: c.ResumeWait | None = None
) -> Resume:
    causes = [wait.id, *(vote.id for vote in tx.state.votes_on(wait))]
    causes += (each.id for each in tx.state.shared.corrections if each.wait == wait.id)
    record = Resume(
        **(tx.stamp(command.id, causes=causes) if command else tx.stamp(causes=causes, by=HUB)),
        wait=wait.id,
        decision=verdict,
        value=command.value if command and verdict == "answer" else None,
        reason=command.reason if command else None,
        trace=command._trace if command else None,
        visible=wait.visible,
    )
    tx.add(record)
    if wait.call:
        _settle_call(tx, tx.state.calls[wait.call], wait, record, command)
    return record


def cancel_calls(tx: Transaction, unwanted: Iterable[OpenCall]) -> None:
    """Closes those that are still open, each with its wait."""
    for call_id in (call.record.id for call in unwanted):
        if wait := tx.state.wait_on(call_id):
            close(tx, wait, "cancelled")
        elif call := tx.state.calls.get(call_id):
            calls.abandon(tx, call)


def _settle_call(
    tx: Transaction, call: OpenCall, wait: Wait, record: Resume, command: c.ResumeWait | None
) -> None:
    if result := WAIT[wait.reason][record.decision]:
        if result.error:
            text = calls.failure(result.error, record.reason)
        else:
            text = (command and command._value_json) or to_json(record.value).decode()
        calls.close(tx, call.record, result.status, text, record.id)
    elif _has_lost_tool(tx.rules, call):
        text = calls.failure("This agent has lost the tool since. The call did not run.")
        calls.close(tx, call.record, "error", text, record.id)
    elif wait.blocking and tx.rules.policy_of(call.record.name).client:
        calls.ask_client(tx, call.record)


def _has_lost_tool(rules: Rules, call: OpenCall) -> bool:
    # A deleted agent's name is left to your own workers, which never had this call.
    is_deleted = call.record.author.id == BUILT_IN_WORKER and call.agent not in rules.agents
    return is_deleted or not rules.may_call(rules.agent(call.agent), call.record.name)


def _not_open(tx: Transaction, wait_id: str) -> TalkwayError:
    winner = tx.facts.named.get(ending_of(wait_id))
    if not isinstance(winner, Resume):
        return TalkwayError("unknown_wait", f"There is no wait {wait_id}.")
    message = f"This wait has ended already: {winner.decision}."
    return TalkwayError("wait_closed", message, resume=masked(tx.actor.audience, winner).to_wire())


def may_consent(actor: Actor, state: State, wait: Wait) -> bool:
    """Whether the actor could approve or answer this open wait now."""
    try:
        _require_decider(actor, state, wait, "approve")
    except TalkwayError:
        return False
    return not _has_voted(actor, state, wait)


def _require_decider(actor: Actor, state: State, wait: Wait, decision: str) -> None:
    actor.require_role(frozenset(wait.roles), "Deciding this wait")
    if wait.groups and not set(wait.groups) & set(actor.groups):
        raise TalkwayError("forbidden", "This wait is for groups that you are not in.")
    asker = state.principal_of(wait).id
    # A visitor who has signed in is still the person who asked.
    has_asked = actor.id == asker or (actor.id == state.owner and asker in state.former_owners)
    if wait.reason == "client-tool" and not has_asked:
        raise TalkwayError("forbidden", "This tool runs in the page of the person who asked.")
    if decision != "approve":
        return
    if has_asked and not wait.allow_self:
        raise TalkwayError("forbidden", "You may not approve what you asked for yourself.")


def _has_voted(actor: Actor, state: State, wait: Wait) -> bool:
    return any(vote.author.id == actor.id for vote in state.votes_on(wait))


def _require_fitting_answer(tx: Transaction, wait: Wait, command: c.ResumeWait) -> None:
    if command.decision not in WAIT[wait.reason]:
        consent = next(iter(WAIT[wait.reason]))
        raise TalkwayError("invalid", f"decision: this {wait.reason} wait takes {consent} or deny.")
    fault, _, problems = tx.finding(checks.of_decision(tx.state, wait, command))
    # Any value but the call's own arguments would be silently dropped.
    if command.decision == "approve" and command.value is not None and (fault or not wait.call):
        advice = "Give argumentsJson." if wait.editable else "Deny it, and give the reason."
        fault, problems = f"an approval can't change what runs. {advice}", ()
    if fault:
        details = {"problems": list(problems)} if problems else {}
        raise TalkwayError("invalid", f"value: {fault}", **details)
