"""Keeps the exact digits of JSON numbers in code that would round them to 64-bit floats.

`marked` parses JSON with each fraction or exponent as a string that has a random prefix.
`unmarked` turns those strings back into numbers, once the value has been serialised again.
"""

import json
import re
from typing import Any

from talkway.base.ids import random_id

_MARK = f"{random_id(8)}:"
_MARKED = re.compile(f'"{re.escape(_MARK)}([^"]+)"')


def marked(text: str | bytes) -> Any:
    return json.loads(text, parse_float=_MARK.__add__)


def unmarked(text: str) -> str:
    return "".join(_MARKED.split(text))
