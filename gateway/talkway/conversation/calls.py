"""Rules for tool calls.

from      on                                     to
(none)    finish-message                         ready; gated if its policy says so;
                                                 closed with an error if it is malformed
gated     its approval is granted                ready, or gated again for a client's answer
gated     its wait ends in any other way         closed
ready     start-tool                             started
ready     report-result with an error            closed
started   report-result                          closed
started   its claim ends                         closed as unknown; ready if idempotent
any       its run ends                           closed as cancelled or unknown, unless a
                                                 non-blocking approval holds it
"""

import orjson
from pydantic_core import to_json

from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.decision import Decision
from talkway.conversation.rules import ApprovalPolicy, ToolPolicy
from talkway.conversation.schemas import parse_arguments, violation
from talkway.conversation.state import OpenCall, State
from talkway_protocol import commands as c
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


def policy_of(d: Decision, name: str) -> ToolPolicy:
    return d.rules.tools.get(name, _UNGATED)


def open_call(d: Decision, message: AssistantMessage, new: c.NewCall) -> ClaimedCall:
    policy = policy_of(d, new.name)
    try:
        approval, fault = _approval_for(policy, new.arguments_json), None
    except ValueError as error:
        approval, fault = None, f"Invalid arguments: {error}"
    call = ToolCall(
        **d.stamp(causes=[message.id]),
        run=message.run,
        name=new.name,
        arguments_json=new.arguments_json,
        external_id=new.external_id,
        visible=policy.visible or policy.client or bool(approval and "user" in approval.roles),
    )
    fault = fault or overload(d, call, waits=bool(approval or policy.client))
    d.add(call)
    if fault:
        close(d, call, "error", {"error": fault})
    elif approval:
        _ask_for_approval(d, call, approval, blocking=approval.blocking or policy.client)
    elif policy.client:
        ask_client(d, call)
    return as_claimed(d.state, call)


def _approval_for(policy: ToolPolicy, arguments_json: str) -> ApprovalPolicy | None:
    """Raises `ValueError` for bad arguments, so that nobody is asked to approve them."""
    arguments = parse_arguments(arguments_json)
    if policy.parameters and (fault := violation(policy.parameters, arguments)):
        raise ValueError(fault)
    approval = policy.approval
    if approval and approval.when and violation(approval.when, arguments):
        return None
    return approval


def overload(d: Decision, record: ToolCall | Wait, *, waits: bool) -> str | None:
    """Why the state has no room for one more open call or wait."""
    if waits and len(d.state.waits) >= d.rules.open_waits:
        return f"{d.rules.open_waits} waits are open already."
    if len(d.state.calls) >= _MAX_OPEN_CALLS:
        return f"{_MAX_OPEN_CALLS} calls are open already."
    held = [record, *(call.record for call in d.state.calls.values())]
    held += (wait.record for wait in d.state.waits.values())
    if sum(len(item.to_json()) for item in held) > d.rules.open_wait_bytes:
        return f"The open calls and waits would pass {d.rules.open_wait_bytes} bytes."
    return None


def _ask_for_approval(
    d: Decision, call: ToolCall, approval: ApprovalPolicy, *, blocking: bool
) -> None:
    wait = Wait(
        **d.stamp(causes=[call.id], by=HUB),
        run=call.run,
        reason="approval",
        call=call.id,
        prompt=f"Allow {call.name}?",
        roles=list(approval.roles),
        groups=list(approval.groups) or None,
        quorum=approval.quorum,
        allow_self=approval.allow_self,
        blocking=blocking,
        expires_at=d.facts.now + approval.expires_in if approval.expires_in else None,
        visible=call.visible,
    )
    d.add(wait)


def ask_client(d: Decision, call: ToolCall) -> None:
    assert d.state.run
    role = d.state.run.principal.role
    assert role != "system"
    wait = Wait(
        **d.stamp(causes=[call.id], by=HUB),
        run=call.run,
        reason="client-tool",
        call=call.id,
        prompt=f"Run {call.name}.",
        roles=[role],
        expires_at=d.facts.now + policy_of(d, call.name).timeout,
        visible=True,
    )
    d.add(wait)


def as_claimed(state: State, call: ToolCall) -> ClaimedCall:
    wait = state.wait_on(call.id)
    return ClaimedCall(
        id=call.id,
        name=call.name,
        external_id=call.external_id,
        status="waiting" if wait else "ready" if call.id in state.calls else "closed",
        wait=wait.record.id if wait else None,
        blocking=wait.record.blocking if wait else True,
    )


def start(d: Decision, command: c.StartTool) -> None:
    call = _ungated(d, command)
    if call.started_under == command.claim:
        raise TalkwayError("already_started", "This call has been started under this claim.")
    d.acknowledge(d.add(ToolStarted(**d.stamp(causes=[command.call]), call=command.call)))


def report(d: Decision, command: c.ReportResult) -> None:
    call = _ungated(d, command)
    if command.status != "error" and not call.started_under:
        raise TalkwayError("not_started", "Send start-tool before you run a tool.")
    try:
        orjson.loads(command.result_json)
    except ValueError as error:
        raise TalkwayError("invalid", f"resultJson isn't strict JSON: {error}") from None
    result = ToolResult(
        **d.stamp(causes=[command.call]),
        call=command.call,
        status=command.status,
        result_json=command.result_json,
        visible=call.record.visible,
    )
    d.acknowledge(d.add(result))


def _ungated(d: Decision, command: c.StartTool | c.ReportResult) -> OpenCall:
    run = held_run(d, command.claim)
    call = d.state.calls.get(command.call)
    if call is None:
        raise TalkwayError("call_closed", f"The call {command.call} isn't open.")
    if call.gated:
        raise TalkwayError("not_approved", "This call is still waiting for a decision.")
    if call.run != run.id:
        raise TalkwayError("not_approved", "The run that the decision starts carries this out.")
    return call


def abandon(d: Decision, call: OpenCall) -> None:
    if call.started_under:
        error = "The tool was cut short. It may or may not have taken effect."
        close(d, call.record, "unknown", {"error": error})
    else:
        close(d, call.record, "cancelled", {"error": "The call was cancelled and did not run."})


def close(d: Decision, call: ToolCall, status: ResultStatus, result: object, *causes: str) -> None:
    """Gives a call a result that no tool reported."""
    record = ToolResult(
        **d.stamp(causes=[call.id, *causes], by=HUB),
        call=call.id,
        status=status,
        result_json=to_json(result).decode(),
        visible=call.visible,
    )
    d.add(record)
