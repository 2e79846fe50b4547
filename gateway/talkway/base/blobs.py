"""A file is three blobs of its conversation: its bytes, its content and its description."""

BYTES, CONTENT, DESCRIPTION = BLOBS = ("bytes", "text", "description")
"""The content is what a model is sent in place of the bytes: a text, or the copy of a picture.

A picture's copy is also stored as `text`, since an older node's redaction erases only these three.
"""
RESULT_SUFFIX = ".result"


def blob_name(file_id: str, blob: str) -> str:
    return f"{file_id}/{blob}"


def parse_blob_name(name: str) -> tuple[str, str]:
    file_id, _, blob = name.rpartition("/")
    return file_id, blob


def call_of(file_id: str) -> str | None:
    """The tool call whose whole result this file holds. None for an upload."""
    return file_id.removesuffix(RESULT_SUFFIX) if file_id.endswith(RESULT_SUFFIX) else None
