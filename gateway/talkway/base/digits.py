"""Takes numbers, with their digits, through code that would read them as 64-bit floats.

Meanwhile each number with a fraction or an exponent is a marked string.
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
