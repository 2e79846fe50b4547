"""What the back ends must do alike."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import structlog

from talkway_store.values import Append, Entry, StoreError

FORMAT_VERSION = 1
PAIRED_FORMAT_VERSION = 2
"""Of a Redis with an archive. A release that knows of none would misread its logs."""
TAIL_ENTRIES = 512
TAIL_BYTES = 1 << 20
MAX_SEQ = 1 << 53
"""No log is longer, and both SQLite's integers and Lua's floats hold it."""
MAX_AMOUNT = 1 << 53
"""The most that one append adds to a counter, or takes from it."""

log = structlog.get_logger()
_T = TypeVar("_T")


def check_format(found: int, newest: int = FORMAT_VERSION) -> None:
    if not 1 <= found <= newest:
        raise StoreError(
            f"The store has format version {found}, and this Talkway reads none past "
            f"{newest}: use the release that wrote it."
        )


def check_append(change: Append) -> None:
    """Raises on a caller's mistake, before it can leave half a write."""
    if not change.payloads:
        raise ValueError("An append needs at least one payload.")
    if not change.tag.isalnum():
        raise ValueError("A tag is alphanumeric.")
    if not all(1 <= seq <= change.expected.seq for seq in change.rewrites):
        raise ValueError("Only existing entries can be rewritten.")
    if not all(type(each) is int and abs(each) <= MAX_AMOUNT for each in change.amounts.values()):
        raise ValueError("An amount is an integer of at most 53 bits.")


def within_bytes(items: Iterable[_T], size: Callable[[_T], int], max_bytes: int) -> Iterator[_T]:
    """The first items that fit in `max_bytes` together, and one at least."""
    for index, item in enumerate(items):
        max_bytes -= size(item)
        if max_bytes < 0 and index:
            return
        yield item


def page_of(entries: Iterable[Entry], max_bytes: int, newest: bool) -> list[Entry]:
    """What a `read` returns, oldest first. With `newest`, `entries` must come newest first."""
    page = list(within_bytes(entries, lambda entry: len(entry.payload), max_bytes))
    return page[::-1] if newest else page


def add_up(counters: Iterable[tuple[str, bytes]]) -> dict[str, int]:
    """Sums by name. What is no 64-bit decimal is no counter, and an append replaces it."""
    totals: dict[str, int] = {}
    for name, value in counters:
        if re.fullmatch(rb"0|-?[1-9]\d{0,18}", value) and abs(int(value)) < 1 << 63:
            totals[name] = totals.get(name, 0) + int(value)
    return totals


def id_patterns(patterns: Iterable[str]) -> list[str]:
    """Those that an id can match, once each."""
    return [each for each in dict.fromkeys(patterns) if re.fullmatch(r"[A-Za-z0-9._:-]*\*?", each)]


def id_ranges(patterns: Iterable[str]) -> list[tuple[str, str]]:
    """For each, the first and the last id that may match. `~` follows each character of an id."""
    return [(each.removesuffix("*"), each.replace("*", "~")) for each in id_patterns(patterns)]


def tell(callback: Callable[..., None], *arguments: object) -> None:
    """Calls a listener, whose failure must not reach the store."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("store_listener_failed")
