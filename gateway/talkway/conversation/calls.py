"""Rules for tool calls. Their stages are in `lifecycles`."""

import json

import orjson
from pydantic_core import to_json

from talkway.conversation import checks, citations, handovers, lookups
from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.lifecycles import CALL, CUT_SHORT, NEVER_RAN, CallEvent, advance
from talkway.conversation.rules import BUILT_IN_WORKER, ApprovalPolicy
from talkway.conversation.state import OpenCall, State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import WriteAck
from talkway_protocol.content import SourcePart
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import ClaimedCall
from talkway_protocol.records import (
    AssistantMessage,
    Correction,
    ResultStatus,
    ToolCall,
    ToolResult,
    ToolStarted,
    Wait,
)

_MAX_OPEN_CALLS = 256


def open_call(tx: Transaction, message: AssistantMessage, new: c.NewCall) -> ClaimedCall:
    policy = tx.rules.policy_of(new.name)
    try:
        approval, fault = _approval_for(tx, new), None
    except ValueError as error:
        approval, fault = None, str(error)
    is_shown = policy.visible or policy.client or bool(approval and "user" in approval.roles)
    # A stock client would run a page's tool that it is shown.
    call = _record_of(tx, message, new, visible=is_shown and tx.rules.may_call(tx.agent, new.name))
    fault = fault or overload(tx, call, waits=bool(approval or policy.client))
    tx.add(call)
    if fault:
        close(tx, call, "error", failure(fault))
    elif approval:
        _ask_for_approval(tx, call, approval, blocking=approval.blocking or policy.client)
    elif policy.client:
        ask_client(tx, call)
    return as_claimed(tx.state, call)


def hand_over(
    tx: Transaction, message: AssistantMessage, new: c.NewCall
) -> tuple[ClaimedCall, str | None]:
    """The hub runs this tool itself. Returns the call, and its refusal's code if it has one."""
    call, refusal = tx.add(_record_of(tx, message, new, visible=False)), None
    try:
        close(tx, call, "ok", handovers.carry_out(tx, call))
    except TalkwayError as error:
        refusal = error.code
        close(tx, call, "error", failure(error.message))
    return as_claimed(tx.state, call), refusal


def look_up(tx: Transaction, message: AssistantMessage, new: c.NewCall) -> ClaimedCall:
    """The hub has searched beforehand. Users get no copies, as they may not see the originals."""
    call = tx.add(_record_of(tx, message, new, visible=False))
    try:
        found = lookups.found_for(new, tx.facts.lookups, tx.records)
    except ValueError as error:
        close(tx, call, "error", failure(str(error)))
    else:
        close(tx, call, "ok", found.result_json, *found.quoted)
    return as_claimed(tx.state, call)


def add_unrun(tx: Transaction, message: AssistantMessage, new: c.NewCall) -> ToolCall:
    """For one that will be closed at once. A stock client would run a page's tool that it sees."""
    policy = tx.rules.policy_of(new.name)
    is_shown = policy.visible and not policy.client and tx.rules.may_call(tx.agent, new.name)
    return tx.add(_record_of(tx, message, new, visible=is_shown))


def _record_of(
    tx: Transaction, message: AssistantMessage, new: c.NewCall, *, visible: bool
) -> ToolCall:
    return ToolCall(
        **tx.stamp(causes=[message.id]),
        run=message.run,
        name=new.name,
        arguments_json=new.arguments_json,
        external_id=new.external_id,
        visible=visible,
    )


def _approval_for(tx: Transaction, call: c.NewCall) -> ApprovalPolicy | None:
    """Raises `ValueError` for a call that can't run, so that nobody is asked to approve it."""
    policy = tx.rules.policy_of(call.name, tx.agent)
    # Its MCP server could come up before it starts, and it would run without that server's gate.
    is_absent = tx.actor.id == BUILT_IN_WORKER and policy.incomplete
    if is_absent or not tx.rules.may_call(tx.agent, call.name):
        raise ValueError(f"There is no tool named {call.name}.")
    if policy.client and tx.state.run and tx.state.run.principal.role == "agent":
        raise ValueError("This tool runs in the page of the person who asks, and nobody has asked.")
    if fault := tx.finding(checks.of_arguments(policy, call)).fault:
        raise ValueError(f"Invalid arguments: {fault}")
    if not call.arguments_json.lstrip().startswith("{"):
        raise ValueError("Invalid arguments: not a JSON object")
    condition = tx.finding(checks.of_condition(policy, call))
    if condition.fault and not condition.is_mismatch:
        raise ValueError(f"Invalid arguments: {condition.fault}")
    return None if condition.is_mismatch else policy.approval


def overload(tx: Transaction, record: ToolCall | Wait, *, waits: bool) -> str | None:
    """Why the state has no room for one more open call or wait."""
    if waits and len(tx.state.waits) >= tx.rules.open_waits:
        return f"{tx.rules.open_waits} waits are open already."
    if len(tx.state.calls) >= _MAX_OPEN_CALLS:
        return f"{_MAX_OPEN_CALLS} calls are open already."
    return too_heavy(tx, record)


def too_heavy(tx: Transaction, record: ToolCall | Wait | Correction) -> str | None:
    state = tx.state
    held = [record, *(call.record for call in state.calls.values()), *state.waits]
    held += state.shared.corrections
    if sum(len(item.to_json()) for item in held) > tx.rules.open_wait_bytes:
        return f"The open calls and waits would pass {tx.rules.open_wait_bytes} bytes."
    return None


def _ask_for_approval(
    tx: Transaction, call: ToolCall, approval: ApprovalPolicy, *, blocking: bool
) -> None:
    groups, policy = list(approval.groups) or None, tx.rules.policy_of(call.name)
    editable = None if policy.client else list(approval.editable) or None
    wait = Wait(
        **tx.stamp(causes=[call.id], by=HUB),
        run=call.run,
        reason="approval",
        call=call.id,
        prompt=f"Allow {call.name}?",
        roles=list(approval.roles),
        groups=groups,
        user_groups=groups if "user" in approval.roles else None,
        quorum=approval.quorum,
        allow_self=approval.allow_self,
        blocking=blocking,
        editable=editable,
        parameters=policy.parameters if editable else None,
        expires_at=tx.facts.now + approval.expires_in if approval.expires_in else None,
        visible=call.visible,
    )
    tx.add(wait)


def ask_client(tx: Transaction, call: ToolCall) -> None:
    assert tx.state.run
    role = tx.state.run.principal.role
    assert role != "system"
    wait = Wait(
        **tx.stamp(causes=[call.id], by=HUB),
        run=call.run,
        reason="client-tool",
        call=call.id,
        prompt=f"Run {call.name}.",
        roles=[role],
        expires_at=tx.facts.now + tx.rules.policy_of(call.name).timeout,
        visible=True,
    )
    tx.add(wait)


def as_claimed(state: State, call: ToolCall) -> ClaimedCall:
    wait = state.wait_on(call.id)
    trace = state.calls[call.id].trace if call.id in state.calls else None
    return ClaimedCall(
        id=call.id,
        name=call.name,
        external_id=call.external_id,
        status="waiting" if wait else "ready" if call.id in state.calls else "closed",
        wait=wait.id if wait else None,
        blocking=wait.blocking if wait else True,
        traceparent=trace.traceparent if trace else None,
    )


def start(tx: Transaction, command: c.StartTool) -> WriteAck:
    call, claim = _require_event(tx, command, "start"), tx.state.claim
    assert claim
    # A worker has the arguments as they stood at its claim. The built-in one reads the state.
    if call.correction and call.correction.seq > claim.seq and tx.actor.id != BUILT_IN_WORKER:
        message = "Its arguments were corrected. Release the run: the next claim brings them."
        raise TalkwayError("not_approved", message)
    started = ToolStarted(**tx.stamp(causes=[command.call]), call=command.call)
    return WriteAck(seq=tx.add(started).seq)


def report(tx: Transaction, command: c.ReportResult) -> WriteAck:
    call = _require_event(tx, command, "fail" if command.status == "error" else "report")
    result = ToolResult(
        **tx.stamp(causes=[command.call]),
        call=command.call,
        status=command.status,
        result_json=_storable(command.result_json),
        visible=call.record.visible,
    )
    if command.sources and command.status == "ok":
        cited = [SourcePart(url=each.url, title=each.title) for each in command.sources]
        sources = citations.fitting(cited, result, tx.rules.record_bytes)
        result = result.model_copy(update={"sources": sources})
    return WriteAck(seq=tx.add(result).seq)


def require_running(state: State, call_id: str) -> None:
    """Progress may come where a result could."""
    call = state.calls.get(call_id)
    advance(CALL, call.stage if call else None, "report")


def _storable(result_json: str) -> str:
    """JSON that not every parser takes, such as 1e400, is kept as a string of its own text."""
    try:
        orjson.loads(result_json)
    except ValueError as error:
        try:
            orjson.dumps(json.loads(result_json, parse_int=str, parse_constant=int))
        except (ValueError, TypeError, RecursionError):
            raise TalkwayError("invalid", f"resultJson isn't strict JSON: {error}") from None
        return to_json(result_json).decode()
    return result_json


def _require_event(
    tx: Transaction, command: c.StartTool | c.ReportResult, event: CallEvent
) -> OpenCall:
    held_run(tx, command.claim)
    call = tx.state.calls.get(command.call)
    advance(CALL, call.stage if call else None, event)
    assert call
    return call


def abandon(tx: Transaction, call: OpenCall) -> None:
    status, error = CUT_SHORT if call.has_started else NEVER_RAN
    close(tx, call.record, status, failure(error))


def failure(error: str | None, reason: str | None = None) -> str:
    return to_json({"error": error} | ({"reason": reason} if reason else {})).decode()


def close(
    tx: Transaction, call: ToolCall, status: ResultStatus, result_json: str, *causes: str
) -> None:
    """Gives a call a result that no tool reported."""
    record = ToolResult(
        **tx.stamp(causes=[call.id, *causes], by=HUB),
        call=call.id,
        status=status,
        result_json=result_json,
        visible=call.visible,
    )
    tx.add(record)
