"""Rules for tool calls. Their stages are in `lifecycles`."""

import orjson
from pydantic_core import to_json

from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.lifecycles import CALL, CUT_SHORT, NEVER_RAN, CallEvent, advance
from talkway.conversation.rules import ApprovalPolicy, ToolPolicy
from talkway.conversation.schemas import parse_arguments, violation
from talkway.conversation.state import OpenCall, State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import ClaimedCall
from talkway_protocol.records import (
    AssistantMessage,
    ResultStatus,
    ToolCall,
    ToolResult,
    ToolStarted,
    Wait,
)

_UNGATED = ToolPolicy()
_MAX_OPEN_CALLS = 256


def policy_of(tx: Transaction, name: str) -> ToolPolicy:
    return tx.rules.tools.get(name, _UNGATED)


def open_call(tx: Transaction, message: AssistantMessage, new: c.NewCall) -> ClaimedCall:
    policy = policy_of(tx, new.name)
    try:
        approval, fault = _approval_for(policy, new.arguments_json), None
    except ValueError as error:
        approval, fault = None, f"Invalid arguments: {error}"
    call = ToolCall(
        **tx.stamp(causes=[message.id]),
        run=message.run,
        name=new.name,
        arguments_json=new.arguments_json,
        external_id=new.external_id,
        visible=policy.visible or policy.client or bool(approval and "user" in approval.roles),
    )
    fault = fault or overload(tx, call, waits=bool(approval or policy.client))
    tx.add(call)
    if fault:
        close(tx, call, "error", {"error": fault})
    elif approval:
        _ask_for_approval(tx, call, approval, blocking=approval.blocking or policy.client)
    elif policy.client:
        ask_client(tx, call)
    return as_claimed(tx.state, call)


def _approval_for(policy: ToolPolicy, arguments_json: str) -> ApprovalPolicy | None:
    """Raises `ValueError` for bad arguments, so that nobody is asked to approve them."""
    arguments = parse_arguments(arguments_json)
    if policy.parameters and (fault := violation(policy.parameters, arguments)):
        raise ValueError(fault)
    approval = policy.approval
    if approval and approval.when and violation(approval.when, arguments):
        return None
    return approval


def overload(tx: Transaction, record: ToolCall | Wait, *, waits: bool) -> str | None:
    """Why the state has no room for one more open call or wait."""
    if waits and len(tx.state.waits) >= tx.rules.open_waits:
        return f"{tx.rules.open_waits} waits are open already."
    if len(tx.state.calls) >= _MAX_OPEN_CALLS:
        return f"{_MAX_OPEN_CALLS} calls are open already."
    held = [record, *(call.record for call in tx.state.calls.values()), *tx.state.waits]
    if sum(len(item.to_json()) for item in held) > tx.rules.open_wait_bytes:
        return f"The open calls and waits would pass {tx.rules.open_wait_bytes} bytes."
    return None


def _ask_for_approval(
    tx: Transaction, call: ToolCall, approval: ApprovalPolicy, *, blocking: bool
) -> None:
    wait = Wait(
        **tx.stamp(causes=[call.id], by=HUB),
        run=call.run,
        reason="approval",
        call=call.id,
        prompt=f"Allow {call.name}?",
        roles=list(approval.roles),
        groups=list(approval.groups) or None,
        quorum=approval.quorum,
        allow_self=approval.allow_self,
        blocking=blocking,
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
        expires_at=tx.facts.now + policy_of(tx, call.name).timeout,
        visible=True,
    )
    tx.add(wait)


def as_claimed(state: State, call: ToolCall) -> ClaimedCall:
    wait = state.wait_on(call.id)
    return ClaimedCall(
        id=call.id,
        name=call.name,
        external_id=call.external_id,
        status="waiting" if wait else "ready" if call.id in state.calls else "closed",
        wait=wait.id if wait else None,
        blocking=wait.blocking if wait else True,
    )


def start(tx: Transaction, command: c.StartTool) -> WriteAck:
    _require_event(tx, command, "start")
    started = ToolStarted(**tx.stamp(causes=[command.call]), call=command.call)
    return WriteAck(seq=tx.add(started).seq)


def report(tx: Transaction, command: c.ReportResult) -> WriteAck:
    call = _require_event(tx, command, "fail" if command.status == "error" else "report")
    try:
        orjson.loads(command.result_json)
    except ValueError as error:
        raise TalkwayError("invalid", f"resultJson isn't strict JSON: {error}") from None
    result = ToolResult(
        **tx.stamp(causes=[command.call]),
        call=command.call,
        status=command.status,
        result_json=command.result_json,
        visible=call.record.visible,
    )
    return WriteAck(seq=tx.add(result).seq)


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
    close(tx, call.record, status, {"error": error})


def close(
    tx: Transaction, call: ToolCall, status: ResultStatus, result: object, *causes: str
) -> None:
    """Gives a call a result that no tool reported."""
    record = ToolResult(
        **tx.stamp(causes=[call.id, *causes], by=HUB),
        call=call.id,
        status=status,
        result_json=to_json(result).decode(),
        visible=call.visible,
    )
    tx.add(record)
