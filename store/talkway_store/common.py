"""What the back ends must do alike."""

from collections.abc import Callable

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


def tell(callback: Callable[..., None], *arguments: object) -> None:
    """Calls a listener, whose failure must not reach the store."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("store_listener_failed")
