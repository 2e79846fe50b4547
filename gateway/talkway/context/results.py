"""A tool's stored result, as the text that a model reads."""

import json
import re

import orjson

from talkway.base.unicode import mend
from talkway.context.counting import clip_characters
from talkway_protocol.records import ToolResult

_MOST_CHARACTERS = 2_000_000
_STARTS_AS_JSON = re.compile(r'\s*[\[{]\s*["\[{]')
# An escaped backslash is matched too, so that what follows it isn't taken for an escape.
_ESCAPES = re.compile(r"\\\\|\\/|(?:\\u[0-9a-fA-F]{4}){1,1000}")
_ERROR = re.compile(r'\{"error":("[^"\\]*+(?:\\.[^"\\]*+)*+")\}')
_SPILLED = re.compile(r'\{"truncated":true,"size":\d+,"fileId":"([^"]+)"')


def result_text(result_json: str, *, failed: bool = False) -> str:
    """Text as itself, and other JSON as it was written, so that no digit changes."""
    text = result_json.strip()
    if failed and (error := _ERROR.fullmatch(text)):
        text = error[1]
    if text.startswith('"'):
        text = _string(text)
    return mend(unescaped(clip_characters(text, _MOST_CHARACTERS)))


def unescaped(text: str) -> str:
    r"""If it is JSON, the same JSON with `é` for `\u00e9`."""
    return _ESCAPES.sub(_with_fewest_escapes, text) if _STARTS_AS_JSON.match(text) else text


def spilled_to(result: ToolResult) -> str | None:
    """The id of the file that holds it, if it was too large for its record."""
    found = _SPILLED.match(result.result_json or "")
    return found[1] if found and found[1].startswith(result.call) else None


def _string(text: str) -> str:
    try:
        return str(orjson.loads(text))
    except ValueError:  # A worker's result is not parsed on its way to a file.
        return text


def _with_fewest_escapes(escapes: re.Match[str]) -> str:
    return json.dumps(json.loads(f'"{escapes[0]}"'), ensure_ascii=False)[1:-1]
