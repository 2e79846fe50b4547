"""Rules for handing a conversation to a person, back, or to another agent.

A run keeps its id when it passes to another agent, so whoever follows it gets the whole answer. It
passes once its calls have ended, and no worker holds it: see `State.run_can_pass`.
"""

import orjson
from pydantic import BaseModel, ValidationError

from talkway.base.unicode import mend
from talkway.conversation.claims import held_run
from talkway.conversation.rules import HUMAN, Rules
from talkway.conversation.state import State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import WriteAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import ToolSpec
from talkway_protocol.records import Handover, ToolCall

TOOL = "hand_over"
MOST_IN_A_RUN = 4

_LONGEST_REASON = 500
"""Of a model's. The rest is cut off."""


class _Arguments(BaseModel):
    to: str
    reason: str | None = None


def tool_for(state: State, rules: Rules) -> ToolSpec | None:
    if not (targets := _targets(state, rules)):
        return None
    who = {
        name: "A person." if name == HUMAN else rules.agent(name).description for name in targets
    }
    lines = [f"- {name}: {description}" for name, description in who.items() if description]
    about = "Hands the conversation to someone who is better placed to answer. They see all of it."
    return ToolSpec(
        name=TOOL,
        description="\n".join([about, *lines]),
        parameters={
            "type": "object",
            "properties": {
                "to": {"type": "string", "enum": targets},
                "reason": {"type": "string", "description": "Why, in one sentence for them."},
            },
            "required": ["to", "reason"],
        },
    )


def hand_over(tx: Transaction, command: c.HandOver) -> WriteAck:
    if command.agent and command.to == HUMAN:
        raise TalkwayError("invalid", 'agent goes with to: "agent".')
    if tx.actor.role == "agent":
        in_force = tx.state.claim.id if tx.state.claim else None
        run = held_run(tx, command.claim or in_force)
        if command.to != HUMAN:
            _require_allowed(tx, command.agent)
        stamp, assignee = tx.stamp(causes=[run.id]), command.assignee
    else:
        if command.agent not in (None, tx.state.agent, *tx.rules.agents):
            message = f"There is no agent {command.agent}. List your own with external = true."
            raise TalkwayError("invalid", message)
        taker = tx.actor.id if tx.actor.role == "operator" else None
        stamp, assignee = tx.stamp(command.id), command.assignee or taker
    handover = Handover(
        **stamp,
        to=command.to,
        assignee=assignee if command.to == HUMAN else None,
        agent=command.agent,
        reason=command.reason or None,
    )
    return WriteAck(seq=tx.add(handover).seq)


def carry_out(tx: Transaction, call: ToolCall) -> str:
    """A model's call of the tool. Returns its result, or raises `TalkwayError`."""
    try:
        given = _Arguments.model_validate_json(call.arguments_json or "")
    except ValidationError:
        raise TalkwayError("invalid", "Invalid arguments: to and reason must be text.") from None
    to, reason = given.to, given.reason
    if to != HUMAN or HUMAN not in tx.agent.hands_to:
        _require_allowed(tx, to)
    elif tx.state.handler == HUMAN:
        raise TalkwayError("handed_over", "A person has the conversation already.")
    handover = Handover(
        **tx.stamp(causes=[call.run, call.id]),
        to="human" if to == HUMAN else "agent",
        agent=None if to == HUMAN else to,
        reason=mend(reason or "").strip()[:_LONGEST_REASON] or None,
        call=call.id,
    )
    tx.add(handover)
    told = "A person will take over. Tell the customer so." if to == HUMAN else f"{to} takes over."
    return orjson.dumps(told).decode()


def too_many() -> TalkwayError:
    message = f"The agents passed this request on {MOST_IN_A_RUN} times, and none answered it."
    return TalkwayError("too_many_handovers", message)


def _targets(state: State, rules: Rules) -> list[str]:
    """A tenant may have deleted one since."""
    is_spent = state.run and state.run.handovers >= MOST_IN_A_RUN
    others = () if is_spent else rules.agents.keys() - {state.answering}
    return [to for to in rules.agent(state.answering).hands_to if to == HUMAN or to in others]


def _require_allowed(tx: Transaction, agent: str | None) -> None:
    state = tx.state
    assert state.run
    if agent in tx.agent.hands_to and state.run.handovers >= MOST_IN_A_RUN:
        raise too_many()
    targets = _targets(state, tx.rules)
    if agent == HUMAN or agent not in targets:
        allowed = ", ".join(targets) or HUMAN
        raise TalkwayError("forbidden", f"This agent may hand over only to: {allowed}.")
    if state.handler == HUMAN:
        raise TalkwayError("forbidden", "A person has the conversation, and only staff pass it on.")
    if state.agent != state.run.agent:
        raise TalkwayError("busy", f"The conversation has been handed to {state.agent} already.")
