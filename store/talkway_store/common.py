"""What the back ends must do alike."""

import re
from collections.abc import Callable, Iterable

import structlog

from talkway_store.values import Append, StoreError

FORMAT_VERSION = 1
TAIL_ENTRIES = 512
TAIL_BYTES = 1 << 20
MAX_SEQ = 1 << 53
"""No log is longer, and both SQLite's integers and Lua's floats hold it."""

log = structlog.get_logger()


def check_format(found: int) -> None:
    if found != FORMAT_VERSION:
        raise StoreError(
            f"The store has format version {found}, and this Talkway reads only "
            f"{FORMAT_VERSION}: use the release that wrote it."
        )


def check_append(change: Append) -> None:
    """Raises on a caller's mistake, before it can leave half a write."""
    if not change.payloads:
        raise ValueError("An append needs at least one payload.")
    if not change.tag.isalnum():
        raise ValueError("A tag is alphanumeric.")
    if not all(1 <= seq <= change.expected.seq for seq in change.rewrites):
        raise ValueError("Only existing entries can be rewritten.")


def id_patterns(patterns: Iterable[str]) -> list[str]:
    """Those that an id can match, once each."""
    return [each for each in set(patterns) if re.fullmatch(r"[A-Za-z0-9._:-]*\*?", each)]


def tell(callback: Callable[..., None], *arguments: object) -> None:
    """Calls a listener, whose failure must not reach the store."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("store_listener_failed")
