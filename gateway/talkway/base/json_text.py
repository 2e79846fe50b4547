"""JSON text whose size someone else chose: counting its values, and reading it in short steps."""

import codecs
import json
import marshal
import re
from collections.abc import Generator, Iterator
from typing import Any, AnyStr, TypeVar

_T = TypeVar("_T")
Steps = Generator[None, None, _T]
"""Work that may be paused at each `yield`."""
Pack = bytes | list[Any]

WINDOW = 32 * 1024
_LONGEST_PACK = 2 * 1024 * 1024
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\n\r]*")
_ESCAPE = len(r"\u0000")


def windows(text: AnyStr) -> Iterator[AnyStr]:
    return (text[at : at + WINDOW] for at in range(0, len(text), WINDOW))


def most_values_in(data: bytes) -> int:
    """Quick, since it also counts what only looks like a value, inside a string."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def values_in(data: bytes) -> int:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values, in_string = 0, 0
    for piece in (window.split(b'"') for window in windows(unescaped)):
        values += most_values_in(b"".join(piece[in_string::2]))
        in_string = (in_string + len(piece) - 1) % 2
    return values


def unpacked(packs: list[Pack]) -> Iterator[Any]:
    """It empties `packs`, so that only what the caller keeps stays in memory."""
    packs.reverse()
    while packs:
        pack = packs.pop()
        yield from marshal.loads(pack) if isinstance(pack, bytes) else pack


class TooManyValues(Exception):
    pass


class JsonReader:
    """Reads as `json.loads` does, and raises as it does.

    `json` keeps the GIL until it is done, so a thread wouldn't help. Here it gets one window of
    the text at a time, and a value that doesn't fit is read member by member.
    """

    def __init__(self, data: bytes, most_values: int, errors: str = "surrogatepass") -> None:
        self._unread = codecs.iterdecode(windows(data), "utf-8-sig", errors)
        self._values_left = most_values
        self._text, self._at, self._offset = "", 0, 0
        self._has_all = False
        self._tried_at = -1

    def peek(self) -> Steps[str]:
        """The next character that isn't space, or nothing at the end."""
        while True:
            yield
            self._fill()
            space = _SPACE.match(self._text, self._at)
            assert space
            if space.end() == self._at:
                return self._text[self._at : self._at + 1]
            self._at = space.end()

    def value(self, *, keep: bool = True) -> Steps[Any]:
        """Without `keep`, a long one is only checked."""
        first = yield from self.peek()
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if self._has_all or first not in '"[{':
                raise self._fault(error.msg, error.pos) from None
        else:
            self._pass(end, has_values=first in "[{")
            return value
        if first == '"':
            return (yield from self._string(keep))
        return (yield from self._array(keep) if first == "[" else self._object(keep))

    def packed_array(self) -> Steps[list[Pack]]:
        """Its items, in lists that `unpacked` reads. As objects they take twenty times the room."""
        packs: list[Pack] = []
        while (yield from self._has_member("[]", is_first=not packs)):
            began = self._offset
            items = self._several("[]") or [(yield from self.value())]
            # Packing can't be paused, and a long string gains nothing by it.
            packs.append(marshal.dumps(items) if self._offset - began < _LONGEST_PACK else items)
        return packs

    def name(self, is_first: bool) -> Steps[str | None]:
        """Of an object's next member, whose value must then be read. None at the object's end."""
        return (yield from self._name()) if (yield from self._has_member("{}", is_first)) else None

    def end(self) -> Steps[None]:
        if (yield from self.peek()):
            raise self._fault("Extra data", self._at)

    def _array(self, keep: bool) -> Steps[list[Any]]:
        items: list[Any] = []
        is_first = True
        while (yield from self._has_member("[]", is_first)):
            more, is_first = self._several("[]") or [(yield from self.value(keep=keep))], False
            items += more if keep else ()
        return items

    def _object(self, keep: bool) -> Steps[dict[str, Any]]:
        members: dict[str, Any] = {}
        is_first = True
        while (yield from self._has_member("{}", is_first)):
            if not (more := self._several("{}")):
                name = yield from self._name()
                more = {name: (yield from self.value(keep=keep))}
            members.update(more if keep else ())
            is_first = False
        return members

    def _name(self) -> Steps[str]:
        if (yield from self.peek()) != '"':
            raise self._fault("Expecting a name", self._at)
        name: str = yield from self.value()
        yield from self._take(":")
        return name

    def _several(self, brackets: str) -> Any:
        """The members up to a late comma of the window, if that is one of this container's own.

        It is tried once for a window. One by one, tiny members would take a hundred times as long.
        """
        if self._tried_at == self._offset:
            return None
        self._tried_at, text, at = self._offset, self._text, self._at
        # An array's own comma is most likely one before an item that starts as this one does.
        cut = text.rfind("," + text[at : at + 5] if text.startswith("{", at) else ",", at)
        try:
            members = json.loads(brackets[0] + text[at : max(at, cut)] + brackets[1])
        except json.JSONDecodeError:
            return None
        if members:
            self._pass(cut, has_values=True)
        return members

    def _pass(self, end: int, *, has_values: bool) -> None:
        if has_values:
            self._count(values_in(self._text[self._at : end].encode(errors="replace")))
        self._at = end

    def _has_member(self, brackets: str, is_first: bool) -> Steps[bool]:
        if is_first:
            yield from self._take(brackets[0])
        if (yield from self.peek()) == brackets[1]:
            self._at += 1
            return False
        if not is_first:
            yield from self._take(",")
        self._count(1)
        return True

    def _string(self, keep: bool) -> Steps[str]:
        self._at += 1
        pieces, is_closed = [], False
        while not is_closed:
            yield
            self._fill()
            piece, is_closed = self._piece_of_string()
            if keep:
                pieces.append(piece)
        return "".join(pieces)

    def _piece_of_string(self) -> tuple[str, bool]:
        """All that the window has of it, short of an escape or a surrogate pair that it cuts."""
        for cut in range(len(self._text), len(self._text) - _ESCAPE, -1):
            source = self._text[self._at : cut]
            try:
                piece, end = _DECODER.raw_decode(f'"{source}"')
            except json.JSONDecodeError:
                continue
            if end <= len(source) + 1:
                self._at += end - 1
                return piece, True
            if self._has_all:
                break
            if "\ud800" <= piece[-1] <= "\udbff" and piece[-1] != source[-1]:
                piece, cut = piece[:-1], cut - _ESCAPE
            self._at = cut
            return piece, False
        raise self._fault("Invalid string", self._at)

    def _take(self, mark: str) -> Steps[None]:
        if (yield from self.peek()) != mark:
            raise self._fault(f"Expecting '{mark}'", self._at)
        self._at += 1

    def _fill(self) -> None:
        while len(self._text) - self._at < WINDOW and not self._has_all:
            more = next(self._unread, "")
            self._offset += self._at
            self._text, self._at, self._has_all = self._text[self._at :] + more, 0, not more

    def _count(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise TooManyValues

    def _fault(self, what: str, at: int) -> ValueError:
        return ValueError(f"{what} (char {self._offset + at})")
