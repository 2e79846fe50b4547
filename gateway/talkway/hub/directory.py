"""The lists of a tenant's conversations."""

from typing import NamedTuple

from pydantic import ValidationError

from talkway.conversation.actor import Actor
from talkway_protocol.frames import Overview
from talkway_protocol.visibility import masked
from talkway_store import Store

ALL = "conversations"
ATTENTION = "attention"

_MOST_READS = 20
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
    store: Store, actor: Actor, name: str, limit: int, below: Place | None = None
) -> ListPage:
    """What `actor` may access of a list, as its audience sees it."""
    if name == ALL and actor.audience == "user" and actor.conversations is None:
        name = owned_by(actor.id)
    overviews: list[Overview] = []
    for _ in range(_MOST_READS):
        listed = await store.listed(actor.tenant, name, limit=limit + 1, below=below)
        for item in listed:
            if len(overviews) == limit:
                return ListPage(overviews, below)
            below = (item.score, item.conversation)
            try:
                overview = Overview.model_validate_json(item.overview)
            except ValidationError:
                continue  # A newer release wrote it. The others must still be listed.
            if actor.can_access(overview.id, overview.owner):
                overviews.append(masked(actor.audience, overview))
        if len(listed) <= limit:
            return ListPage(overviews, None)
    return ListPage(overviews, below)
