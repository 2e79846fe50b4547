"""Reads a tenant's counters of tokens, and drops those of the budgets' past periods."""

from collections import defaultdict
from datetime import date, datetime, timedelta

from talkway.conversation.spending import SPENT, USAGE, period_of, usage_place
from talkway_protocol.base import WireModel
from talkway_store import Catalog


class DayOfUsage(WireModel):
    day: date
    agent: str
    model: str | None
    """None if a worker has named none."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0


async def usage_between(store: Catalog, tenant: str, since: date, until: date) -> list[DayOfUsage]:
    """Both days included, the oldest first."""
    rows = defaultdict[tuple[date, str, str], dict[str, int]](dict)
    for month in await store.totals(tenant, USAGE):
        if since.isoformat()[:7] <= month <= until.isoformat()[:7]:
            for name, tokens in (await store.totals(tenant, f"{USAGE}/{month}")).items():
                day, agent, model, field = usage_place(name)
                if since <= day <= until and tokens > 0:
                    rows[day, agent, model or ""][field] = tokens
    return [
        DayOfUsage(day=day, agent=agent, model=model or None, **counts)
        for (day, agent, model), counts in sorted(rows.items())
    ]


async def drop_past_periods(store: Catalog, tenant: str, now: datetime) -> None:
    """Yesterday's stay, since an answer may still correct what its input was charged."""
    yesterday = period_of("day", now - timedelta(days=1))
    for period in await store.totals(tenant, SPENT):
        if period < yesterday[: len(period)]:
            await store.drop_totals(tenant, f"{SPENT}/{period}")
            await store.drop_totals(tenant, SPENT, [period])
