"""Rules for tokens: what each generation is charged, and when a budget stops the next.

An input's estimate is charged with its `model-call`, so that runs in other conversations see it at
once. The answer then puts the real figures in its place.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from talkway.conversation.actor import Actor
from talkway.conversation.internal import RecordModelCall, StartCompaction, TakeSteering
from talkway.conversation.rules import Rules
from talkway.conversation.spending import (
    CounterName,
    Spending,
    amounts_of,
    counter_of,
    payer,
    payer_of,
    reset_after,
)
from talkway.conversation.state import State
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.base import Usage
from talkway_protocol.content import Part, ReasoningPart, TextPart
from talkway_protocol.errors import TalkwayError

_BYTES_A_TOKEN = 4
_CHECKED = (
    *(c.SendMessage, c.PostNotice, c.Regenerate, c.Compact, c.ClaimRun, c.FinishMessage),
    *(TakeSteering, RecordModelCall, StartCompaction),
)
_PERIODS = {"day": "daily", "month": "monthly"}


def counters_for(
    rules: Rules, now: datetime, conversation: str, state: State, command: object, by: Actor | None
) -> set[CounterName]:
    """Those that deciding `command` may read."""
    if not rules.budgets or not isinstance(command, _CHECKED):
        return set()
    people = [run.principal for run in (state.run, state.last_run) if run]
    users = {state.owner or "", *(person.id for person in people), by.id if by else ""}
    if isinstance(command, StartCompaction):
        users.add(payer_of(state, command.asker))
    return {counter_of(each, now, conversation, user) for each in rules.budgets for user in users}


def exceeded(tx: Transaction, user: str) -> TalkwayError | None:
    """Of several budgets that are used up, the one that resets last."""
    now, conversation = tx.facts.now, tx.facts.conversation
    # An input that has had no answer yet isn't held against its own run.
    own = amounts_of(_charged(tx), tx.rules.budgets, conversation)
    used_up = []
    for budget in tx.rules.budgets:
        counter = counter_of(budget, now, conversation, user)
        if tx.facts.spent.get(counter, 0) - own.get(counter, 0) >= budget.tokens:
            used_up.append((reset_after(budget.every, now), budget.per, budget.every))
    if not used_up:
        return None
    moment, per, every = max(used_up)
    whose = f"The {per}'s {_PERIODS[every]} budget"
    return TalkwayError(
        "budget_exceeded",
        f"{whose} is used up. It resets at {moment:%Y-%m-%d %H:%M} UTC.",
        resetsAt=f"{moment:%Y-%m-%dT%H:%M:%SZ}",
    )


def require_left(tx: Transaction, user: str) -> None:
    if error := exceeded(tx, user):
        raise error


def charge_input(tx: Transaction) -> None:
    """After its `model-call` was added."""
    tx.spending += _charged(tx)


def refund_input(tx: Transaction) -> None:
    """For one that the model never answered: it was refused, or is being replaced."""
    tx.spending += [each.taken_back() for each in _charged(tx)]


def charge_answer(
    tx: Transaction,
    content: Iterable[Part],
    calls: Sequence[c.NewCall] = (),
    reported: Usage | None = None,
    model: str | None = None,
) -> None:
    """Before its message is added. What wasn't reported is estimated."""
    assert tx.state.run
    generation, usage = tx.state.run.generation, reported or Usage()
    texts = [*written_in(content), *(call.name + call.arguments_json for call in calls)]
    figures = {
        "prompt_tokens": max(usage.prompt_tokens, 0)
        or (generation.prompt_tokens if generation else 0),
        "completion_tokens": max(usage.completion_tokens, 0) or estimate(texts),
    }
    refund_input(tx)
    model = model or (generation.model if generation else tx.agent.model_name)
    charge(tx, model, usage.model_copy(update=figures), payer_of(tx.state))


def charge(tx: Transaction, model: str | None, usage: Usage, user: str) -> None:
    agent = tx.state.answering
    tx.spending.append(Spending(at=tx.facts.now, agent=agent, model=model, user=user, usage=usage))


def written_in(content: Iterable[Part]) -> list[str]:
    return [part.text for part in content if isinstance(part, TextPart | ReasoningPart)]


def estimate(texts: Iterable[str]) -> int:
    return -(-sum(len(text.encode()) for text in texts) // _BYTES_A_TOKEN)


def _charged(tx: Transaction) -> list[Spending]:
    run = tx.state.run
    if not (run and (generation := run.generation)):
        return []
    spending = Spending(
        at=generation.at,
        agent=run.agent,
        model=generation.model,
        user=payer(run.principal, generation.owner),
        usage=Usage(prompt_tokens=generation.prompt_tokens),
    )
    return [spending]
