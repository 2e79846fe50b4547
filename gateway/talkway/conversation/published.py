"""The state as it is published: to a conversation's clients, and in the lists."""

from collections.abc import Sequence
from datetime import datetime

from talkway.conversation.edits import editable
from talkway.conversation.rules import DEFAULT_AGENT, Rules
from talkway.conversation.state import State
from talkway_protocol.frames import ConversationState, Offer, Overview
from talkway_protocol.needs import is_for_staff
from talkway_protocol.privacy import Audience
from talkway_protocol.records import Record, Resume
from talkway_protocol.settings import ConversationSettings
from talkway_protocol.visibility import masked


def settings_of(state: State, rules: Rules) -> ConversationSettings:
    return rules.agent(state.agent or DEFAULT_AGENT).settings_with(state.settings)


def state_seen_by(audience: Audience, state: State, rules: Rules) -> ConversationState:
    added = {"settings": settings_of(state, rules), "editable": editable(state)}
    return masked(audience, state.shared.model_copy(update=added))


def overview(conversation: str, state: State, appended: Sequence[Record]) -> Overview:
    shared = state.shared
    assert shared.owner is not None
    assert state.active_at
    return Overview(
        id=conversation,
        seq=state.seq,
        owner=shared.owner,
        owner_name=state.owner_name,
        agent=state.agent,
        title=shared.title,
        active_at=state.active_at,
        preview=state.previews[-1].text if state.previews else "",
        customer_preview=_customer_preview(state),
        redaction_seq=state.redaction_seq,
        run=shared.run,
        failed=state.failed,
        handler=shared.handler,
        assignee=shared.assignee,
        assignee_name=state.assignee_name,
        taken=state.taken,
        escalated=state.escalated_at is not None,
        reason=state.handover.reason if state.handover else None,
        unanswered_since=_unanswered_since(state),
        waits=shared.waits,
        calls=shared.calls,
        votes=shared.votes,
        corrections=shared.corrections,
        steering=shared.steering if shared.waits else [],
        # An answer's value can be large, and the inbox only says who decided what.
        decided=[
            record.model_copy(update={"value": None})
            for record in appended
            if isinstance(record, Resume)
        ],
    )


def offer(tenant: str, conversation: str, state: State) -> Offer:
    run = state.run
    assert run
    return Offer(
        tenant=tenant,
        conversation=conversation,
        run=run.id,
        agent=run.agent,
        principal=run.principal.id,
    )


def needs_attention(state: State) -> bool:
    """Whether it waits for staff: for their decision, or for a person's reply."""
    is_held = state.handler == "human" and bool(state.escalated_at or state.queue)
    return is_held or any(map(is_for_staff, state.waits))


def _customer_preview(state: State) -> str | None:
    if state.handler != "human":
        return None
    return next((each.text for each in reversed(state.previews) if each.by_customer), None)


def _unanswered_since(state: State) -> datetime | None:
    if state.handler != "human":
        return None
    messages = [request.at for request in state.queue if not request.outcome]
    return min(filter(None, [state.escalated_at, *messages]), default=None)
