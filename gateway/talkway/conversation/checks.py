"""The schema checks that a command's rule will ask for, so that slow ones can be made first."""

from pydantic_core import to_json

from talkway.conversation.rules import Rules, ToolPolicy
from talkway.conversation.schemas import Check
from talkway.conversation.state import State
from talkway_protocol import commands as c
from talkway_protocol.records import Wait


def checks_for(state: State, rules: Rules, command: object) -> list[Check]:
    checks: list[Check | None] = []
    match command:
        case c.OpenWait():
            checks = [of_question(command)]
        case c.ResumeWait() if wait := state.wait(command.wait):
            checks = [of_decision(state, wait, command), of_correction(wait, command)]
        case c.FinishMessage():
            for call in command.calls:
                policy = rules.policy_of(call.name, rules.agent(state.answering))
                checks += [of_arguments(policy, call), of_condition(policy, call)]
    return [check for check in checks if check]


def of_question(command: c.OpenWait) -> Check | None:
    return Check(_text(command.answer_schema)) if command.answer_schema else None


def of_decision(state: State, wait: Wait, command: c.ResumeWait) -> Check | None:
    """An answer must fit its question's schema. An approval may only repeat the arguments."""
    if command.decision == "answer" and wait.answer_schema:
        return Check(_text(wait.answer_schema), _text(command.value))
    if command.decision == "approve" and wait.call and command.value is not None:
        arguments = state.calls[wait.call].arguments_json
        return Check(f'{{"const":{arguments}}}', _text(command.value))
    return None


def of_correction(wait: Wait, command: c.ResumeWait) -> Check | None:
    if command.arguments_json is None:
        return None
    return Check(_text(wait.parameters or {}), command.arguments_json)


def of_arguments(policy: ToolPolicy, call: c.NewCall) -> Check:
    return Check(_text(policy.parameters or {}), call.arguments_json)


def of_condition(policy: ToolPolicy, call: c.NewCall) -> Check | None:
    when = policy.approval and policy.approval.when
    return Check(_text(when), call.arguments_json) if when else None


def _text(value: object) -> str:
    return to_json(value).decode()
