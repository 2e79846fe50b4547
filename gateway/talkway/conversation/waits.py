"""Rules for waits. A wait is open until one `resume` ends it.

    reason        ended by a person with       its call then
    approval      approve (the quorum's last)  may run
                  deny (any one)               is denied
    client-tool   answer                       has the value as its result
                  deny                         has an error
    input         answer, deny                 (it has none)

Any wait can also end as `expired` or `cancelled`.
"""

from datetime import timedelta

from talkway.conversation import calls
from talkway.conversation.actor import HUB, Actor
from talkway.conversation.claims import held_run
from talkway.conversation.decision import Decision
from talkway.conversation.names import ending_of
from talkway.conversation.schemas import schema_fault, violation
from talkway.conversation.state import OpenWait
from talkway.conversation.visibility import seen_by
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Resume, ToolCall, Verdict, Vote, Wait


def ask(d: Decision, command: c.OpenWait) -> None:
    run = held_run(d, command.claim)
    if command.answer_schema and (fault := schema_fault(command.answer_schema)):
        raise TalkwayError("invalid", f"schema: {fault}")
    lifetime = command.expires_in_s
    wait = Wait(
        **d.stamp(causes=[run.id]),
        run=run.id,
        reason=command.reason,
        prompt=command.prompt,
        answer_schema=command.answer_schema,
        roles=list(command.roles),
        expires_at=d.facts.now + timedelta(seconds=lifetime) if lifetime else None,
        external_id=command.external_id,
        visible="user" in command.roles,
    )
    if fault := calls.overload(d, wait, waits=True):
        raise TalkwayError("busy", fault)
    d.acknowledge(d.add(wait), wait=wait.id)


def resume(d: Decision, command: c.ResumeWait) -> None:
    wait = d.state.waits.get(command.wait)
    if wait is None:
        raise _not_open(d, command.wait)
    _require_decider(d.actor, wait, command.decision)
    _require_fitting_answer(wait.record, command)
    if command.decision == "approve" and len(wait.votes) + 1 < wait.record.quorum:
        stamp = d.stamp(command.id, causes=[command.wait])
        vote = Vote(**stamp, wait=command.wait, reason=command.reason, visible=wait.record.visible)
        d.acknowledge(d.add(vote), closed=False)
    else:
        d.acknowledge(close(d, wait, command.decision, command), closed=True)


def close(
    d: Decision, wait: OpenWait, verdict: Verdict, command: c.ResumeWait | None = None
) -> Resume:
    causes = [wait.record.id, *(vote.id for vote in wait.votes)]
    record = Resume(
        **(d.stamp(command.id, causes=causes) if command else d.stamp(causes=causes, by=HUB)),
        wait=wait.record.id,
        decision=verdict,
        value=command.value if command and verdict == "answer" else None,
        reason=command.reason if command else None,
        visible=wait.record.visible,
    )
    d.add(record)
    if wait.record.call:
        _settle_call(d, d.state.calls[wait.record.call].record, wait.record, record)
    return record


def _settle_call(d: Decision, call: ToolCall, wait: Wait, record: Resume) -> None:
    refusal = {"reason": record.reason} if record.reason else {}
    match wait.reason, record.decision:
        case _, "approve":
            if wait.blocking and calls.policy_of(d, call.name).client:
                calls.ask_client(d, call)
        case _, "answer":
            calls.close(d, call, "ok", record.value, record.id)
        case "client-tool", "deny":
            error = "The user's page did not run the tool."
            calls.close(d, call, "error", {"error": error, **refusal}, record.id)
        case "client-tool", "expired":
            calls.close(d, call, "error", {"error": "The user's page didn't answer."}, record.id)
        case "client-tool", "cancelled":
            error = "The call was cancelled. The user's page may have run it."
            calls.close(d, call, "cancelled", {"error": error}, record.id)
        case _, "deny":
            error = "A person denied this call. It did not run."
            calls.close(d, call, "denied", {"error": error, **refusal}, record.id)
        case _, "expired":
            error = "The approval expired before anyone decided. The call did not run."
            calls.close(d, call, "denied", {"error": error}, record.id)
        case _:
            calls.abandon(d, d.state.calls[call.id])


def _not_open(d: Decision, wait_id: str) -> TalkwayError:
    winner = d.facts.named.get(ending_of(wait_id))
    if not isinstance(winner, Resume):
        return TalkwayError("unknown_wait", f"There is no wait {wait_id}.")
    seen = seen_by(d.actor.audience, winner)
    assert seen
    message = f"This wait has ended already: {winner.decision}."
    return TalkwayError("wait_closed", message, resume=seen.to_wire())


def may_consent(actor: Actor, wait: OpenWait) -> bool:
    """Whether the actor could approve or answer it now."""
    try:
        _require_decider(actor, wait, "approve")
    except TalkwayError:
        return False
    return True


def _require_decider(actor: Actor, wait: OpenWait, decision: str) -> None:
    record = wait.record
    actor.require_role(frozenset(record.roles), "Deciding this wait")
    if record.groups and not set(record.groups) & set(actor.groups):
        raise TalkwayError("forbidden", "This wait is for groups that you are not in.")
    if record.reason == "client-tool" and actor.id != wait.principal.id:
        raise TalkwayError("forbidden", "This tool runs in the page of the person who asked.")
    if decision != "approve":
        return
    if not record.allow_self and actor.id == wait.principal.id:
        raise TalkwayError("forbidden", "You may not approve what you asked for yourself.")
    if any(vote.author.id == actor.id for vote in wait.votes):
        raise TalkwayError("already_voted", "You have approved this already.")


def _require_fitting_answer(wait: Wait, command: c.ResumeWait) -> None:
    consent = "approve" if wait.reason == "approval" else "answer"
    if command.decision not in (consent, "deny"):
        raise TalkwayError("invalid", f"decision: this {wait.reason} wait takes {consent} or deny.")
    if command.decision == "answer" and wait.answer_schema:
        try:
            fault = violation(wait.answer_schema, command.value)
        except ValueError as error:
            fault = str(error)
        if fault:
            raise TalkwayError("invalid", f"value: {fault}")
