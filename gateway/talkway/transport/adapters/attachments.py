"""Stock clients carry a file inside its message. Talkway keeps it beside the log."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from talkway.files import Upload
from talkway_protocol.base import ID_PATTERN
from talkway_protocol.content import FilePart
from talkway_protocol.errors import TalkwayError

_FILE_URL = re.compile(f"/v1/conversations/{ID_PATTERN}/files/({ID_PATTERN})$")


class StoredFile(NamedTuple):
    file_id: str


def from_url(url: str, media_type: str, name: str) -> Upload | StoredFile:
    if url[:5].lower() == "data:":
        header, _, payload = url[5:].partition(",")
        own_type = header.removesuffix(";base64")
        if own_type != header:
            return from_base64(payload, media_type or own_type, name)
        return Upload(unquote_to_bytes(payload), media_type or own_type, name)
    if match := _FILE_URL.search(url):
        return StoredFile(match[1])
    raise TalkwayError("invalid", "Talkway fetches no URL. Attach the file itself, or upload it.")


def from_base64(payload: str, media_type: str, name: str) -> Upload:
    try:
        return Upload(b64decode("".join(payload.split()), validate=True), media_type, name)
    except ValueError:
        raise TalkwayError("invalid", "An attachment is not valid base64.") from None


def url_of(conversation: str, part: FilePart) -> str:
    return f"/v1/conversations/{conversation}/files/{part.file_id}"


def data_url(part: FilePart, data: bytes) -> str:
    return f"data:{part.media_type};base64,{b64encode(data).decode()}"
