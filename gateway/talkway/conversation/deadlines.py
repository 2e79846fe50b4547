"""What must happen even if nobody is connected, and when. Any node acts on a deadline."""

from datetime import datetime, timedelta

from talkway.conversation import compactions, runs, waits
from talkway.conversation.internal import Expire, Lapse
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.conversation.transaction import Transaction
from talkway_protocol.base import Failure

OFFER = "offer"
"""A claimable run is offered again, in case the first offer was lost."""
UNCLAIMED = "unclaimed"
"""A claimable run is given up. It is postponed while the run only waits for a worker's slot."""

_SHORTEST_OFFER_INTERVAL = timedelta(seconds=2)
_LONGEST_OFFER_INTERVAL = timedelta(seconds=30)


def lease_of(claim_or_compaction: str) -> str:
    """Names a deadline that its holder keeps postponing."""
    return f"lease/{claim_or_compaction}"


def offer_interval(rules: Rules, waited: timedelta = timedelta()) -> timedelta:
    """Ever longer, since an agent that is down leaves many runs to offer."""
    longest = min(_LONGEST_OFFER_INTERVAL, rules.unclaimed / 3)
    return min(max(_SHORTEST_OFFER_INTERVAL, waited / 4), longest)


def deadlines(state: State, rules: Rules) -> dict[str, datetime]:
    due = {}
    if state.claim:
        due[lease_of(state.claim.id)] = state.claim.at + rules.lease
    if state.pending_compaction and state.compaction_started_at:
        due[lease_of(state.pending_compaction.id)] = state.compaction_started_at + rules.lease
    if state.run and state.run_status == "claimable":
        due[OFFER] = state.run.free_since + offer_interval(rules)
    if moment := _given_up_at(state, rules):
        due[UNCLAIMED] = moment
    if moment := next_expiry(state, rules):
        due[_expiry_at(moment)] = moment
    return due


def _expiry_at(moment: datetime) -> str:
    """The store never makes a deadline earlier, so each moment needs a name of its own."""
    return f"expiry/{moment.timestamp():.3f}"


def next_expiry(state: State, rules: Rules) -> datetime | None:
    moments = [wait.expires_at for wait in state.waits]
    moments.append(_stale_at(state, rules))
    moments += (call.record.at for call in state.calls.values() if call.is_void)
    return min(filter(None, moments), default=None)


def _stale_at(state: State, rules: Rules) -> datetime | None:
    if state.pending_compaction and state.compaction_started_at:
        return state.compaction_started_at + rules.stale_after
    return None


def _given_up_at(state: State, rules: Rules) -> datetime | None:
    if state.run and state.run_status == "claimable":
        return state.run.free_since + rules.unclaimed
    return None


def expire(tx: Transaction, command: Expire) -> None:
    def passed(moment: datetime | None) -> bool:
        return moment is not None and moment <= tx.facts.now

    waits.cancel_calls(tx, [call for call in tx.state.calls.values() if call.is_void])
    for wait in tx.state.waits:
        if passed(wait.expires_at):
            waits.close(tx, wait, "expired")
    if passed(_stale_at(tx.state, tx.rules)):
        compactions.fail_pending(tx, "stale", "The compaction was pending for too long.")


def lapse(tx: Transaction, command: Lapse) -> None:
    claim, compaction = tx.state.claim, tx.state.pending_compaction
    given_up_at = _given_up_at(tx.state, tx.rules)
    if claim and command.deadline == lease_of(claim.id):
        runs.lapse(tx)
    elif compaction and command.deadline == lease_of(compaction.id):
        compactions.fail_pending(tx, "lease_lapsed", "The node that was compacting stopped.")
    elif given_up_at and command.deadline in (UNCLAIMED, _expiry_at(given_up_at)):
        # An older release stored this deadline as an expiry.
        message = f"No worker of the agent {tx.state.answering} took the run."
        runs.finish(tx, "failed", Failure(code="no_agent", message=message))
