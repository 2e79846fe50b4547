"""Takes a file on its standard input. Prints a line of JSON, and then the reading's content."""

import contextlib
import io
import json
import logging
import os
import re
import resource
import sys
import zipfile

from . import text
from .reading import BINARY, PDF, TEXT, Bounds, Reading, Refusal, encrypted, too_large

_MEMORY_BYTES = 1 << 30
_UNZIPPED_BYTES = 256 << 20
_PICTURE = re.compile("image/(png|jpeg|gif|webp|avif|bmp|tiff)")
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_XLS = "application/vnd.ms-excel"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
"""Holds an Office file from before 2007, or an encrypted one of any age."""


def _read(data: bytes, declared: str, bounds: Bounds) -> Reading:
    by_signature, charset = text.detect(data, declared)
    media_type = _type_of(data, by_signature or BINARY)
    try:
        if media_type == TEXT and charset:
            return text.read(data, charset, bounds)
        return _parse(data, media_type, bounds)
    except Refusal:
        raise
    except MemoryError:
        raise too_large("file") from None
    except Exception:  # on a broken file, a parser raises almost anything
        raise Refusal("invalid", f"This file ({media_type}) is broken or cut off.") from None


def _parse(data: bytes, media_type: str, bounds: Bounds) -> Reading:
    if _PICTURE.fullmatch(media_type):
        from . import picture

        picture.configure()
        return picture.read(data, media_type)
    if media_type == PDF:
        from . import pdf

        return pdf.read(data, bounds)
    if media_type == _DOCX:
        from . import word

        return word.read(data, media_type, bounds)
    if media_type in (_XLSX, _XLS):
        from . import excel

        return excel.read(data, media_type, bounds)
    return Reading(media_type)


def _type_of(data: bytes, by_signature: str) -> str:
    """For the formats that their first bytes don't settle."""
    if data.startswith(b"PK\3\4"):
        return _office_type(data) or by_signature
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise encrypted("Office file")
        is_word = "WordDocument\0".encode("utf-16-le") in data  # which may embed a workbook
        is_excel = "Workbook\0".encode("utf-16-le") in data
        return "application/msword" if is_word else _XLS if is_excel else BINARY
    if by_signature in (TEXT, BINARY) and b"%PDF-" in data[:1024] and b"%%EOF" in data[-1024:]:
        return PDF if b"endobj" in data else by_signature
    return "audio/mpeg" if by_signature == BINARY and _MP3_FRAME.match(data) else by_signature


def _office_type(data: bytes) -> str | None:
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return None
    names = "\n".join(member.filename for member in members)
    found = re.search(r"^(?:(word)/document\d*|xl/workbook)\.xml$", names, re.MULTILINE)
    if not found:
        return "application/zip" if "[Content_Types].xml" not in names else None
    if sum(member.file_size for member in members) > _UNZIPPED_BYTES:
        raise too_large("Office file")
    return _DOCX if found[1] else _XLSX


def main(charset: str, characters: int, pages: int, cpu_s: int) -> None:
    os.nice(10)
    # It ends by itself even if the gateway dies first.
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    # openpyxl loads NumPy if it is installed, which would reserve that memory for its threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    logging.disable()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            reading = _read(sys.stdin.buffer.read(), charset, Bounds(characters, pages))
    except Refusal as refusal:
        print(json.dumps({"refusal": refusal.args}))
    else:
        print(json.dumps({"media_type": reading.media_type, "notice": reading.notice}), flush=True)
        sys.stdout.buffer.write(reading.content)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
