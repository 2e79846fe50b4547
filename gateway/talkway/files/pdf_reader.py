"""A program that takes a PDF on its standard input and prints its text, or why it has none.

A PDF can unpack to gigabytes or loop for ever, so it is parsed here and not in the gateway.
"""

import contextlib
import io
import json
import logging
import os
import resource
import sys

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError

_MEMORY_BYTES = 1 << 30


def _read(data: bytes, most_pages: int, most_characters: int) -> dict[str, str]:
    pages = PdfReader(io.BytesIO(data)).pages
    if len(pages) > most_pages:
        return _refusal("too_large", f"has {len(pages):,} pages. The limit is {most_pages:,}")
    texts, characters = [], 0
    for page in pages:
        texts.append(page.extract_text())
        characters += len(texts[-1])
        if characters > most_characters:
            return _refusal("too_large", f"has over {most_characters:,} characters of text")
    return {"text": "\n\n".join(texts).strip()}


def _refusal(code: str, fault: str) -> dict[str, str]:
    return {"code": code, "message": f"This PDF {fault}."}


def main(most_pages: int, most_characters: int, cpu_s: int) -> None:
    os.nice(10)
    # It ends by itself even if the gateway dies first.
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    logging.disable()
    try:
        outcome = _read(sys.stdin.buffer.read(), most_pages, most_characters)
    except FileNotDecryptedError:
        outcome = _refusal("invalid", "is encrypted. Upload a copy without a password")
    except (MemoryError, LimitReachedError):
        outcome = _refusal("too_large", "unpacks to more than can be read")
    except Exception:  # on a broken file, pypdf raises almost anything
        outcome = _refusal("invalid", "is broken, or is not a PDF")
    json.dump(outcome, sys.stdout)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
