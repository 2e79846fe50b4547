"""How values are spelled in Redis. Scripts compare these spellings whole, where they can."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from talkway_store.archive.tier import Lower
from talkway_store.redis.layout import tenant_key
from talkway_store.redis.pool import Word
from talkway_store.values import (
    NO_DRAFT,
    START,
    Appended,
    Cursor,
    Deleted,
    Drafted,
    DraftMark,
    Entry,
    Head,
    Key,
    News,
    Piece,
)

_CHUNKS = struct.Struct(">II")
_LENGTH = struct.Struct(">I")
_NEWS = struct.Struct(">cIIII")
_SCORE_BIAS = 1 << 63


def spell(value: Cursor | DraftMark) -> bytes:
    """`<seq> <tag>`, or `<next chunk> <fence>`."""
    if isinstance(value, Cursor):
        return b"%d %b" % (value.seq, value.tag.encode())
    return b"%d %b" % (value.next_chunk, value.fence.encode())


def read_cursor(text: bytes) -> Cursor:
    seq, _, tag = text.partition(b" ")
    return Cursor(int(seq), tag.decode())


def read_mark(text: bytes) -> DraftMark:
    next_chunk, _, fence = text.partition(b" ")
    return DraftMark(fence.decode(), int(next_chunk))


def read_head(head: bytes | None, mark: bytes | None) -> Head:
    if head == b"deleted":
        return Head(START, NO_DRAFT, True)
    return Head(read_cursor(head) if head else START, read_mark(mark) if mark else NO_DRAFT, False)


def read_entry(seq: int, text: bytes) -> Entry:
    tag, _, payload = text.partition(b" ")
    return Entry(Cursor(seq, tag.decode()), payload)


def spell_entry(entry: Entry) -> bytes:
    return entry.cursor.tag.encode() + b" " + entry.payload


def read_entries(first: int, texts: Iterable[bytes]) -> list[Entry]:
    return [read_entry(seq, text) for seq, text in enumerate(texts, first)]


def read_checkpoint(text: bytes | None) -> Entry | None:
    if text is None:
        return None
    seq, _, entry = text.partition(b" ")
    return read_entry(int(seq), entry)


def read_hash(words: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(map(bytes.decode, words[::2]), words[1::2], strict=True))


def read_rewrites(words: Sequence[bytes]) -> dict[int, bytes]:
    """Each payload comes after a word, as in an entry."""
    return {int(seq): text.partition(b" ")[2] for seq, text in read_hash(words).items()}


def read_lower(base: bytes, rewrites: Sequence[bytes]) -> Lower:
    return Lower(read_cursor(base), read_rewrites(rewrites))


def counted(words: Iterable[Word]) -> list[Word]:
    """A list as `lists_after` in common.lua reads it."""
    listed = list(words)
    return [len(listed), *listed]


def spell_piece(piece: Piece) -> bytes:
    return _CHUNKS.pack(piece.first_chunk, piece.next_chunk) + piece.payload


def read_piece(text: bytes) -> Piece:
    first_chunk, next_chunk = _CHUNKS.unpack_from(text)
    return Piece(first_chunk, next_chunk, text[_CHUNKS.size :])


def spell_listing(score: int, conversation: str) -> bytes:
    """Sorts as (score, conversation) does, so that a page starts exactly, also among ties."""
    return b"%016x%b" % (score + _SCORE_BIAS, conversation.encode())


def spell_listings(
    key: Key, listings: Mapping[str, int], narrowed: Sequence[str]
) -> Iterator[Word]:
    """Each sorted set that the log is in, and its member there."""
    for name, score in listings.items():
        yield tenant_key(b"", key.tenant, f"list/{name}")
        yield spell_listing(score, key.conversation)
        if name in narrowed:
            yield tenant_key(b"", key.tenant, f"ids/{name}")
            yield key.conversation


def read_listings(words: Sequence[bytes]) -> tuple[dict[str, int], list[str]]:
    listings, narrowed = {}, []
    for sorted_set, member in read_hash(words).items():
        kind, _, name = sorted_set.partition("/#")[2].partition("/")
        if kind == "list":
            listings[name] = read_listing(member)[0]
        else:
            narrowed.append(name)
    return listings, narrowed


def read_listing(text: bytes) -> tuple[int, str]:
    return int(text[:16], 16) - _SCORE_BIAS, text[16:].decode()


def read_news(message: bytes, watched: Mapping[bytes, Key]) -> Iterator[News]:
    """A message is a run of items as `news` in common.lua packs them."""
    end = 0
    while end < len(message):
        kind, log_size, head_size, mark_size, body_size = _NEWS.unpack_from(message, end)
        log_at = end + _NEWS.size
        head_at = log_at + log_size
        mark_at = head_at + head_size
        body_at = mark_at + mark_size
        end = body_at + body_size
        key = watched.get(message[log_at:head_at])
        if key is None:
            continue
        head, mark, body = message[head_at:mark_at], message[mark_at:body_at], message[body_at:end]
        if kind == b"p":
            seq, fence = int(head.partition(b" ")[0]), mark.partition(b" ")[2].decode()
            yield Drafted(key, seq, fence, read_piece(body))
        elif kind == b"a":
            after = read_cursor(head)
            yield Appended(
                key, after, _unpack_entries(after, body), read_mark(mark) if mark else None
            )
        elif kind == b"d":
            yield Deleted(key)


def _unpack_entries(after: Cursor, body: bytes) -> list[Entry]:
    entries: list[Entry] = []
    end = 0
    while end < len(body):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(body, end)[0]
        entries.append(read_entry(after.seq + len(entries) + 1, body[start:end]))
    return entries
