"""Notes under named scopes, which outlast any one conversation. Each tenant has its own."""

import asyncio
import re
from collections.abc import Sequence

from talkway.base.unicode import mend
from talkway_protocol.base import ID_PATTERN
from talkway_protocol.errors import TalkwayError
from talkway_store import Catalog

NOTE_CHARACTERS = 4096
NOTES_IN_A_SCOPE = 100


class Memory:
    def __init__(self, store: Catalog) -> None:
        self._store = store

    async def notes(self, tenant: str, scope: str) -> dict[str, str]:
        stored = await self._store.values(tenant, _table(scope))
        return {name: stored[name].decode() for name in sorted(stored)}

    async def read(self, tenant: str, scopes: Sequence[str]) -> dict[str, dict[str, str]]:
        notes = await asyncio.gather(*(self.notes(tenant, scope) for scope in scopes))
        return dict(zip(scopes, notes, strict=True))

    async def write(self, tenant: str, scope: str, name: str, text: str | None) -> None:
        """Adds or replaces a note. None removes it."""
        _require_id("A note's name", name)
        if text is not None:
            _require_note(text)
            # Writers that race can pass the limit by a note each. The model's input is bounded too.
            names = (await self._store.values(tenant, _table(scope))).keys()
            if name not in names and len(names) >= NOTES_IN_A_SCOPE:
                message = f"The scope {scope} has {NOTES_IN_A_SCOPE} notes. Remove one first."
                raise TalkwayError("too_large", message)
        value = None if text is None else text.encode()
        await self._store.put_value(tenant, _table(scope), name, value)

    async def remember(
        self, tenant: str, allowed_scopes: Sequence[str], scope: str, name: str, text: str | None
    ) -> None:
        """A tool's write, which is limited to the scopes of its conversation."""
        if scope not in allowed_scopes:
            raise TalkwayError("forbidden", f"{scope} isn't in this conversation's memoryScopes.")
        await self.write(tenant, scope, name, text)


def _table(scope: str) -> str:
    _require_id("A scope", scope)
    return f"memory/{scope}"


def _require_id(what: str, text: str) -> None:
    if not re.fullmatch(ID_PATTERN, text):
        raise TalkwayError("invalid", f"{what} must match {ID_PATTERN}.")


def _require_note(text: str) -> None:
    if len(text) > NOTE_CHARACTERS:
        raise TalkwayError("too_large", f"A note may have {NOTE_CHARACTERS} characters.")
    if not text.strip() or mend(text) != text:
        raise TalkwayError("invalid", "A note needs text, with no NUL or half a surrogate pair.")
