"""Rules for approving a call with other arguments than the model wrote."""

import json
from decimal import Decimal

from talkway.conversation import calls, checks
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Correction, Wait

_ABSENT = object()


def apply(tx: Transaction, wait: Wait, command: c.ResumeWait) -> None:
    """Makes the call's arguments those that this approver has seen or given, or refuses."""
    call = tx.state.calls.get(wait.call or "")
    if command.arguments_json is None:
        # A `value` has been checked to repeat the present arguments.
        is_bare = (
            call and call.correction and command.decision == "approve" and command.value is None
        )
        if call and is_bare and _differing(call.record.arguments_json or "{}", call.arguments_json):
            message = "Someone has corrected the arguments. Look at them, and approve those."
            raise TalkwayError("arguments_changed", message)
        return
    if not call or wait.reason != "approval" or command.decision != "approve":
        raise _invalid("it goes only with the approval of a call.")
    fault, _, problems = tx.finding(checks.of_correction(wait, command))
    if fault:
        raise _invalid(fault, **({"problems": list(problems)} if problems else {}))
    if not command.arguments_json.lstrip().startswith("{"):
        raise _invalid("not a JSON object")
    changed = _differing(call.arguments_json, command.arguments_json)
    if changed.difference(wait.editable or ()):
        raise _invalid(f"only these may differ: {', '.join(wait.editable or ['none'])}.")
    if changed:
        correction = Correction(
            **tx.stamp(causes=[wait.id]),
            wait=wait.id,
            call=call.record.id,
            arguments_json=command.arguments_json,
            visible=wait.visible,
        )
        if fault := calls.too_heavy(tx, correction):
            raise TalkwayError("too_large", fault)
        tx.add(correction)


def _differing(before_json: str, after_json: str) -> set[str]:
    before, after = _exact(before_json), _exact(after_json)
    return {
        name for name in before | after if before.get(name, _ABSENT) != after.get(name, _ABSENT)
    }


def _exact(arguments_json: str) -> dict[str, object]:
    """Each number keeps all its digits, and is wrapped, since Python takes 1 for true."""

    def number(digits: str) -> tuple[Decimal | str]:
        try:
            return (Decimal(digits),)
        except ArithmeticError:  # Its exponent is too long.
            return (digits,)

    arguments: dict[str, object] = json.loads(arguments_json, parse_int=number, parse_float=number)
    return arguments


def _invalid(fault: str, **details: object) -> TalkwayError:
    return TalkwayError("invalid", f"argumentsJson: {fault}", **details)
