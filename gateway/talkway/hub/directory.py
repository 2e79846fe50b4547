"""The lists of a tenant's conversations."""

import math
from typing import NamedTuple

from pydantic import ValidationError

from talkway.conversation.actor import Actor
from talkway.hub.node import Node
from talkway_protocol.frames import Overview
from talkway_protocol.visibility import masked
from talkway_store import Listed

ALL = "conversations"
ATTENTION = "attention"

_ROWS_AT_ONCE = 26
"""A row holds its open calls, which may be half a megabyte."""
_MOST_PAGES = 20
"""A token with access to few conversations gets a short page and goes on, not a long wait."""

Place = tuple[int, str]


def owned_by(owner: str) -> str:
    return f"owner/{owner}"


def claimable_by(agent: str) -> str:
    return f"runs/{agent}"


class ListPage(NamedTuple):
    overviews: list[Overview]
    """The most recently active first."""
    next: Place | None


async def page(
    node: Node,
    actor: Actor,
    name: str,
    limit: int,
    below: Place | None = None,
    max_bytes: float = math.inf,
) -> ListPage:
    """What `actor` may access of a list, as its audience sees it."""
    if name == ALL and actor.audience == "user" and actor.conversations is None:
        name = owned_by(actor.id)
    budget, at_once = node.budgets.of(actor), min(limit + 1, _ROWS_AT_ONCE)
    overviews: list[Overview] = []
    for _ in range(0, _MOST_PAGES * (limit + 1), at_once):
        listed = await node.store.listed(actor.tenant, name, limit=at_once, below=below)
        for item, overview in await budget.gather((row, _seen_by(actor, row)) for row in listed):
            if len(overviews) == limit or max_bytes < 0:
                return ListPage(overviews, below)
            below = (item.score, item.conversation)
            if overview:
                overviews.append(overview)
                max_bytes -= len(item.overview)
        if len(listed) < at_once:
            return ListPage(overviews, None)
    return ListPage(overviews, below)


def _seen_by(actor: Actor, item: Listed) -> Overview | None:
    try:
        overview = Overview.model_validate_json(item.overview)
    except ValidationError:
        return None  # A newer release wrote it. The others must still be listed.
    has_access = actor.can_access(overview.id, overview.owner)
    return masked(actor.audience, overview) if has_access else None
