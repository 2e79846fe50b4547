"""The lists of a tenant's conversations."""

import asyncio
import math
from collections.abc import Sequence
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from talkway.conversation import published
from talkway.conversation.actor import Actor
from talkway.hub.node import Node
from talkway_protocol.frames import Overview
from talkway_protocol.visibility import masked
from talkway_store import OVERVIEW_UNAVAILABLE, Catalog, Key, StoreUnavailable

ALL = "conversations"
ATTENTION = "attention"

ROWS_AT_ONCE = 51
"""Few, since a row holds its open calls, which may be half a megabyte."""
_MOST_SEARCHED = 2000
"""After so many rows a search returns a short page with a `next`, to bound its time."""
_SEARCHED_FIELDS = ("id", "owner", "ownerName", "title", "preview")
"""Every audience sees these, so a match gives nothing away."""

Place = tuple[int, str]
"""In a list: a score and a conversation's id."""


def owned_by(owner: str) -> str:
    return f"owner/{owner}"


def claimable_by(agent: str) -> str:
    return f"runs/{agent}"


class Query(NamedTuple):
    name: str
    limit: int
    below: Place | None = None
    max_bytes: float = math.inf
    only: str | None = None
    """The id of the one conversation that is wanted."""
    search: str = ""


class ListPage(NamedTuple):
    overviews: list[Overview]
    next: Place | None


async def page(node: Node, actor: Actor, query: Query) -> ListPage:
    """What `actor` may access of a list, as its audience sees it, the latest first."""
    name, limit, below, max_bytes, only, search = query
    if name == ALL and actor.audience == "user" and actor.conversations is None:
        name = owned_by(actor.id)
    among = [only] if only else actor.conversations
    throttle, search = node.throttles.of(actor), search.lower()
    at_once = ROWS_AT_ONCE if search else min(limit + 1, ROWS_AT_ONCE)
    overviews: list[Overview] = []
    searched = 0
    while searched < _MOST_SEARCHED:
        rows = await node.store.listed(actor.tenant, name, limit=at_once, below=below, among=among)
        wanted = await throttle.gather(
            row.overview if _matches(row.overview, search) else None for row in rows
        )
        for row, overview in zip(rows, await seen_by(node, actor, wanted), strict=True):
            if overview and (len(overviews) == limit or max_bytes < 0):
                return ListPage(overviews, below)
            below = (row.score, row.conversation)
            if overview:
                overviews.append(overview)
                max_bytes -= len(row.overview)
        if len(rows) < at_once:
            return ListPage(overviews, None)
        searched += len(rows) if search else 0
    return ListPage(overviews, below)


async def seen_by(
    node: Node, actor: Actor, stored: Sequence[bytes | None]
) -> list[Overview | None]:
    """Each stored overview as `actor` gets it. None for one that it doesn't get."""
    throttle = node.throttles.of(actor)
    accessible = await throttle.gather(
        overview if overview and actor.can_access(overview.id, overview.owner) else None
        for overview in map(parsed, stored)
    )
    return await throttle.gather(
        overview and masked(actor.audience, overview)
        for overview in await completed(node, actor.tenant, accessible)
    )


async def require_overviews(store: Catalog, keys: Sequence[Key]) -> list[bytes | None]:
    """For a reader that can't go on without them. None for a conversation that doesn't exist."""
    overviews = await store.overviews(keys)
    if OVERVIEW_UNAVAILABLE in overviews:
        raise StoreUnavailable("The archive is down.")
    return overviews


def parsed(stored: bytes | None) -> Overview | None:
    """None for one that a list leaves out: it is gone, unavailable or unreadable."""
    try:
        return Overview.model_validate_json(stored) if stored else None
    except ValidationError:
        return None  # A newer release wrote it. The others must still be listed.


async def completed(
    node: Node, tenant: str, overviews: Sequence[Overview | None]
) -> list[Overview | None]:
    """Rebuilds each overview that release 0.1 wrote while a human had the conversation.

    Those lack the fields that say who is waiting.
    """
    old = [
        overview
        for overview in overviews
        if overview and overview.handler == "human" and "taken" not in overview.model_fields_set
    ]
    rebuilt = await asyncio.gather(*(_rebuilt(node, tenant, overview) for overview in old))
    by_id = {overview.id: new for overview, new in zip(old, rebuilt, strict=True)}
    return [overview and by_id.get(overview.id, overview) for overview in overviews]


async def _rebuilt(node: Node, tenant: str, old: Overview) -> Overview | None:
    with node.conversations.holding(Key(tenant, old.id)) as live:
        try:
            await live.sync()
        except StoreUnavailable:
            raise
        except Exception:
            # It was deleted, or has a record that can't be read. The others must still be listed.
            return None if live.deleted else old
    return published.overview(old.id, live.state, old.decided) if live.state.owner else None


def _matches(stored: bytes, text: str) -> bool:
    if not text:
        return True
    fields = orjson.loads(stored) if stored != OVERVIEW_UNAVAILABLE else {}
    return any(text in fields.get(name, "").lower() for name in _SEARCHED_FIELDS)
