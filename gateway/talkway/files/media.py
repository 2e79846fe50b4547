"""What kind of file an upload is."""

import mimetypes
import re
from email.message import Message
from typing import Literal, NamedTuple

from talkway_protocol.errors import TalkwayError

PDF = "application/pdf"
BINARY = "application/octet-stream"

# A provider refuses an image under the wrong type, on every turn for as long as it is shown.
_IMAGE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,64}/[\w.+-]{1,96}", re.ASCII)
_TEXT = re.compile(r"text/.+|.+\+(json|xml)|application/(x-)?(json|ndjson|xml|yaml|toml|sql|sh)")
# What a client sends when it doesn't know, or wasn't told.
_UNSAID = (BINARY, "application/x-www-form-urlencoded", "")
# Browsers on Windows send a CSV file under Excel's type.
_SAID_OF_CSV = "application/vnd.ms-excel"


class Media(NamedTuple):
    media_type: str
    charset: str | None

    @property
    def part_type(self) -> Literal["image", "audio", "file"]:
        if self.media_type in _IMAGE_SIGNATURES:
            return "image"
        return "audio" if self.media_type.startswith("audio/") else "file"

    @property
    def is_text(self) -> bool:
        return bool(_TEXT.fullmatch(self.media_type))


def media_of(data: bytes, content_type: str, name: str) -> Media:
    header = Message()
    header["content-type"] = content_type
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in (*_UNSAID, _SAID_OF_CSV):
        media_type = mimetypes.guess_type(name.lower())[0] or BINARY
    if media_type.startswith("multipart/"):
        raise TalkwayError("invalid", "Send the file's own bytes as the body, not a form.")
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise TalkwayError("invalid", "Content-Type must be a media type, such as image/png.")
    if media_type in (*_IMAGE_SIGNATURES, "image/jpg"):
        media_type = _image_type(data)
    return Media(media_type, header.get_content_charset())


def served_as(media_type: str) -> str:
    """The type to download a file under. Only those that no browser runs keep their own."""
    is_audio = media_type.startswith("audio/") and "+" not in media_type
    is_inert = is_audio or media_type in (*_IMAGE_SIGNATURES, "text/plain", PDF)
    return media_type if is_inert else BINARY


def _image_type(data: bytes) -> str:
    for media_type, signature in _IMAGE_SIGNATURES.items():
        if signature.match(data):
            return media_type
    raise TalkwayError("invalid", "This file is not a PNG, JPEG, GIF or WebP image.")
