"""Stock clients carry a file inside its message. Talkway keeps it beside the log."""

import re
from base64 import b64decode, b64encode
from binascii import a2b_qp
from collections.abc import Iterator
from typing import NamedTuple

from talkway.base.json_text import Steps
from talkway.files import Upload
from talkway_protocol.base import ID_PATTERN
from talkway_protocol.content import FilePart
from talkway_protocol.errors import TalkwayError

_FILE_URL = re.compile(f"/v1/conversations/{ID_PATTERN}/files/({ID_PATTERN})$")
_DATA_URL = re.compile("data:([^,]{0,4096}?)(;base64)?,", re.IGNORECASE)
_NO_ESCAPE = re.compile("%(?![0-9A-Fa-f][0-9A-Fa-f])")
_SLICE, _ESCAPED_SLICE = 128 * 1024, 32 * 1024
"""The characters that take about a millisecond to decode, without escapes and with them."""


class StoredFile(NamedTuple):
    file_id: str


def from_url(url: str, media_type: str, name: str) -> Steps[Upload | StoredFile]:
    if header := _DATA_URL.match(url):
        data = yield from _decoded(url, header.end(), is_base64=bool(header[2]))
        return Upload(data, media_type or header[1], name)
    if url[:5].lower() == "data:":
        raise TalkwayError("invalid", "A data URL needs a comma after its media type.")
    if match := _FILE_URL.search(url[-512:]):
        return StoredFile(match[1])
    raise TalkwayError("invalid", "Talkway fetches no URL. Attach the file itself, or upload it.")


def from_base64(payload: str, media_type: str, name: str) -> Steps[Upload]:
    return Upload((yield from _decoded(payload, 0, is_base64=True)), media_type, name)


def url_of(conversation: str, part: FilePart) -> str:
    return f"/v1/conversations/{conversation}/files/{part.file_id}"


def data_url(part: FilePart, data: bytes) -> str:
    return f"data:{part.media_type};base64,{b64encode(data).decode()}"


def _decoded(text: str, start: int, *, is_base64: bool) -> Steps[bytes]:
    pieces, rest = [], b""
    try:
        for piece in _unescaped(text, start):
            if is_base64:
                digits = rest + b"".join(piece.split())
                cut = len(digits) // 4 * 4
                piece, rest = b64decode(digits[:cut], validate=True), digits[cut:]
            pieces.append(piece)
            yield
        return b"".join([*pieces, b64decode(rest, validate=True)])
    except ValueError:
        fault = "base64" if is_base64 else "Unicode"
        raise TalkwayError("invalid", f"An attachment is not valid {fault}.") from None


def _unescaped(text: str, start: int) -> Iterator[bytes]:
    while start < len(text):
        end = start + (_SLICE if text.find("%", start, start + _SLICE) < 0 else _ESCAPED_SLICE)
        if (escape := text.find("%", end - 2, end)) >= 0:
            end = escape
        # Quoted-printable has the same escapes, and a decoder that is much quicker than urllib's.
        escaped = _NO_ESCAPE.sub("%25", text[start:end]).replace("=", "%3D")
        yield a2b_qp(escaped.replace("%", "=").encode())
        start = end
