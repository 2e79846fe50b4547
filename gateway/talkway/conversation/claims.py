"""The fence: a worker writes only under the claim that is in force."""

from talkway.conversation.actor import AGENTS, Actor
from talkway.conversation.state import Run, State
from talkway.conversation.transaction import Transaction
from talkway_protocol.errors import TalkwayError


def claim_lost() -> TalkwayError:
    return TalkwayError("claim_lost", "This claim isn't in force. Stop working on its run.")


def holds(state: State, actor: Actor | None, claim: str | None) -> bool:
    """Without an actor, it is the hub that acts for the claim's worker."""
    held = state.claim
    if held is None or held.id != claim:
        return False
    return actor is None or (actor.role in AGENTS and actor.id == held.worker)


def held_run(tx: Transaction, claim: str | None) -> Run:
    if tx.state.run is None or not holds(tx.state, tx.facts.actor, claim):
        raise claim_lost()
    return tx.state.run
