"""Short ways to say what the store's tests keep saying."""

import re
import secrets

from harness.waiting import eventually
from talkway_store import (
    NO_DRAFT,
    Append,
    Description,
    DraftClose,
    DraftWrite,
    Heading,
    Key,
    Passage,
    Piece,
    StoreUnavailable,
)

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


class Words:
    """An indexer of payloads such as `at=5 readers=2 blob=name some words`, or of any others."""

    async def describe(self, payload, read_blob, read_entries):
        options, terms = _parsed(payload)
        if "blob" in options:
            terms += (await read_blob(options["blob"]) or b"").decode().split()
        passage = Passage(int(options.get("readers", 1)), terms, size=len(payload))
        replaces = [(seq, seq) for seq in [int(options.get("replaces", 0))] if seq]
        return Description("kind", int(options.get("at", 0)), [passage], replaces)

    def heading(self, overview):
        options, terms = _parsed(overview)
        return Heading(options.get("owner", ""), 0, Passage(1, terms))

    async def overview(self, key, entries):
        return [entry.payload async for entry in entries][-1]


def _parsed(payload):
    words = payload[:200].decode(errors="replace").split()
    options = dict(word.split("=") for word in words if re.fullmatch(r"[a-z]+=\w+", word))
    return options, [word for word in words if "=" not in word]


async def settle(store):
    while await store.catch_up():
        pass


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
