"""An upload's media type. Its bytes decide, and its label only says more of the same kind."""

import mimetypes
import re
from typing import Literal, NamedTuple

from talkway.files.reader.reading import BINARY, PDF, TEXT
from talkway_protocol.errors import TalkwayError

_WEB_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PICTURES = (*_WEB_PICTURES, "image/avif", "image/bmp", "image/tiff")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,64}/[\w.+-]{1,96}", re.ASCII)
_CHARSET = re.compile(r';\s?\s?charset="?([\w.:-]{1,40})', re.ASCII | re.IGNORECASE)
_TEXT = re.compile(
    r"text/.+|.+\+(json|xml)|application/(x-)?(json|ndjson|xml|yaml|toml|sql|sh|javascript)"
)
# The reader would have known a file of these types by its bytes.
_RECOGNISED = re.compile(r"audio/(x-)?(wave?|mpeg|mp3|ogg|flac|mp4|m4a|webm)|application/pdf")
# What a client sends when it doesn't know, or wasn't told.
_UNSAID = (BINARY, "application/x-www-form-urlencoded", "")
# Browsers on Windows send a CSV file under Excel's type.
_SAID_OF_CSV = "application/vnd.ms-excel"


class Label(NamedTuple):
    """What the sender says of a file."""

    media_type: str
    charset: str


def label_of(content_type: str, name: str) -> Label:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in (*_UNSAID, _SAID_OF_CSV):
        media_type = mimetypes.guess_type(name.lower())[0] or BINARY
    if media_type.startswith("multipart/"):
        raise TalkwayError("invalid", "Send the file's own bytes as the body, not a form.")
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise TalkwayError("invalid", "Content-Type must be a media type, such as image/png.")
    charset = _CHARSET.search(content_type)
    return Label(media_type, charset[1] if charset else "")


def media_type_of(found: str, said: str) -> str:
    """`found` is from the file's bytes, and `said` from its label."""
    if found in (TEXT, BINARY) and said in (*_WEB_PICTURES, "image/jpg"):
        raise TalkwayError("invalid", "This file is not a PNG, JPEG, GIF or WebP image.")
    if found == TEXT:
        return said if _TEXT.fullmatch(said) else TEXT
    if found == BINARY:
        is_wrong = said in _PICTURES or _TEXT.fullmatch(said) or _RECOGNISED.fullmatch(said)
        return BINARY if is_wrong else said
    if found in ("video/webm", "video/mp4") and said.startswith("audio/"):
        return found.replace("video", "audio")  # A recorded voice comes in the same container.
    return found


def part_type_of(media_type: str) -> Literal["image", "audio", "file"]:
    if media_type in _PICTURES:
        return "image"
    return "audio" if media_type.startswith("audio/") else "file"


def served_as(media_type: str) -> str:
    """The type to download a file under. Only those that no browser runs keep their own."""
    is_audio = media_type.startswith("audio/") and "+" not in media_type
    is_inert = is_audio or media_type in (*_WEB_PICTURES, TEXT, PDF)
    return media_type if is_inert else BINARY
