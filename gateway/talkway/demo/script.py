"""What the demo says where it has no model. It is fixed text, and it says so."""

import json
import re
from typing import NamedTuple

from talkway_protocol.base import JsonObject

NAME = "scripted-demo"
_LABEL = "(Scripted, no model) "
"""It comes first, so that a stopped answer and a preview have it too."""
_ROLLBACK = re.compile(r"roll\s*back(?:\s+(?:the\s+)?([\w-]+))?", re.IGNORECASE)

_TOUR = """\
This conversation is **shared**: every tab and console sees these words as they are written, in \
the same order. Some things to try:

- Ask me to `roll back checkout`, and approve or deny that in the console.
- Reload this page while I'm answering. Nothing is lost or repeated.
- Take the conversation over in the console, reply as a person, and hand it back.
- Keep talking, and watch the older turns get compacted in the console's context view.

For real answers, start the demo with `--base-url` and `--model`."""

SUMMARY = json.dumps(
    {
        "goal": "Try Talkway's demo. (Scripted summary: no model is running.)",
        **{key: [] for key in ("state", "decisions", "actions", "evidence", "blockers")},
        "nextStep": "Answer the newest message.",
    }
)


class Answer(NamedTuple):
    text: str
    rollback: str | None = None
    """The service for which to call the tool."""


def answer(last: JsonObject) -> Answer:
    """`last` is the newest message of a Chat Completions request."""
    content = last["content"]
    text = content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)
    if last["role"] == "tool":
        approved = "approvedBy" in text
        outcome = "was approved, and it's done." if approved else "was not approved, so I left it."
        return Answer(f"{_LABEL}The rollback {outcome}")
    if asked := _ROLLBACK.search(text):
        service = asked[1] or "checkout"
        return Answer(f"{_LABEL}I'll roll back `{service}` once an operator agrees.", service)
    return Answer(_LABEL + _TOUR)
