"""Short ways to say what the store's tests keep saying."""

import secrets

from talkway_store import (
    NO_DRAFT,
    Append,
    DraftClose,
    DraftWrite,
    Key,
    Piece,
    StoreUnavailable,
)
from tests.support.waiting import eventually

KEY = Key("acme", "c1")
HOUR_MS = 3_600_000


class Ears:
    """A listener that keeps what it hears."""

    def __init__(self):
        self.news = []
        self.messages = []
        self.gaps = 0

    def on_news(self, news):
        self.news.append(news)

    def on_message(self, topic, message):
        self.messages.append((topic, message))

    def on_gap(self):
        self.gaps += 1


def change(expected, *payloads, **fields):
    return Append(
        expected=expected, tag=secrets.token_hex(4), payloads=payloads or [b"x"], **fields
    )


async def head(store, key=KEY):
    return (await store.watch([key]))[0]


async def grow(store, *payloads, key=KEY, **fields):
    """Appends at the head, and returns the new one."""
    before = await head(store, key)
    assert await store.append(key, change(before.cursor, *payloads, **fields))
    return (await head(store, key)).cursor


async def open_draft(store, fence="f", key=KEY):
    return await grow(store, key=key, close_draft=DraftClose(NO_DRAFT, fence))


def piece(first, payload=b"text", *, key=KEY, fence="f", chunks=1):
    return DraftWrite(key, fence, Piece(first, first + chunks, payload))


async def payloads(store, key=KEY):
    return [entry.payload for entry in await store.read(key, 1, 10**9, max_bytes=10**9)]


async def persistently(call):
    """Repeats a call while the store is unavailable, and returns its result."""

    async def attempt():
        try:
            return [await call()]
        except StoreUnavailable:
            return None

    return (await eventually(attempt))[0]
