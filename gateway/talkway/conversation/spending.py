"""What a model's tokens are booked as: the store's counters, for usage and for budgets."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from talkway.conversation.rules import TokenBudget
from talkway.conversation.state import State
from talkway_protocol.base import Author, Usage

USAGE = "usage"
"""Has a counter for each month in use. That month's are in `usage/<month>`."""
SPENT = "spent"
"""The same, for the periods of the budgets."""

_MOST_TOKENS = 10**9
"""In one report. A worker may say anything, and a counter must not overflow."""


class CounterName(NamedTuple):
    table: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Spending:
    at: datetime
    agent: str
    model: str | None
    user: str
    usage: Usage
    sign: int = 1

    def taken_back(self) -> "Spending":
        return replace(self, sign=-self.sign)


def payer(principal: Author, owner: str | None) -> str:
    """A back end or a worker writes for many people, so its runs count as the owner's."""
    return owner if principal.role in ("app", "agent") and owner is not None else principal.id


def payer_of(state: State, asker: Author | None = None) -> str:
    """Who pays for what starts now: the person who asks, or else the run's, or else the owner."""
    if asker and asker.role != "system":
        return payer(asker, state.owner)
    return payer(state.run.principal, state.owner) if state.run else state.owner or ""


def period_of(every: str, at: datetime) -> str:
    day = at.astimezone(UTC).date().isoformat()
    return day if every == "day" else day[:7]


def reset_after(every: str, at: datetime) -> datetime:
    today = at.astimezone(UTC).date()
    next_month = (today.replace(day=1) + timedelta(days=31)).replace(day=1)
    return datetime.combine(
        today + timedelta(days=1) if every == "day" else next_month, time(), UTC
    )


def counter_of(budget: TokenBudget, at: datetime, conversation: str, user: str) -> CounterName:
    # A digest, since a counter outlasts its user's erasure until its period is over.
    whose = {"user": user, "conversation": conversation, "tenant": ""}[budget.per]
    digest = hashlib.sha256(whose.encode()).hexdigest()[:24]
    return CounterName(f"{SPENT}/{period_of(budget.every, at)}", f"{budget.per}/{digest}")


def amounts_of(
    spendings: Iterable[Spending], budgets: Iterable[TokenBudget], conversation: str
) -> dict[CounterName, int]:
    """What to add to each counter."""
    amounts = defaultdict[CounterName, int](int)
    for spending in spendings:
        for counter, tokens in _entries(spending, budgets, conversation):
            amounts[counter] += spending.sign * tokens
    return {counter: amount for counter, amount in amounts.items() if amount}


def is_counted(table: str) -> bool:
    """Whether a table holds counters, and not values."""
    return table.partition("/")[0] in (USAGE, SPENT)


def usage_place(name: str) -> tuple[date, str, str | None, str]:
    """The day, agent, model and field that a counter of a month's usage stands for."""
    day, agent, model, field = json.loads(name)
    return date.fromisoformat(day), agent, model, field


def _entries(
    spending: Spending, budgets: Iterable[TokenBudget], conversation: str
) -> Iterator[tuple[CounterName, int]]:
    at, month = spending.at, period_of("month", spending.at)
    counts = {field: min(max(count or 0, 0), _MOST_TOKENS) for field, count in spending.usage}
    total = counts["prompt_tokens"] + counts["completion_tokens"]
    yield CounterName(USAGE, month), total
    for field, count in counts.items():
        name = json.dumps([period_of("day", at), spending.agent, spending.model, field])
        yield CounterName(f"{USAGE}/{month}", name), count
    # Two budgets of one kind share a counter.
    for counter in {
        counter_of(budget, at, conversation, spending.user): None for budget in budgets
    }:
        yield counter, total
        yield CounterName(SPENT, counter.table.removeprefix(f"{SPENT}/")), total
