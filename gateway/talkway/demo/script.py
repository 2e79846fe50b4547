"""What the demo says where it has no model. It is fixed text, and it says so."""

import json
import re
from itertools import takewhile
from typing import NamedTuple

from talkway_protocol.base import JsonObject

NAME = "scripted-demo"
_LABEL = "(Scripted, no model) "
"""It comes first, so that a stopped answer and a preview have it too."""
_ROLLBACK = re.compile(r"roll\s*back(?:\s+(?:the\s+)?([\w-]+))?", re.IGNORECASE)
_CHECK = re.compile(r"check (all|every)", re.IGNORECASE)
_SERVICES = 35

_TOUR = """\
This conversation is **shared**: every tab and console sees these words as they are written, in \
the same order. Some things to try:

- Ask me to `roll back checkout`, and approve or deny that in the console.
- Ask me to `check all services`, and send `no, use staging` into that run.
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
    tool: str | None = None
    arguments: JsonObject | None = None


def answer(messages: list[JsonObject]) -> Answer:
    """Of a Chat Completions request."""
    if step := _next_check(messages):
        return step
    last = messages[-1]
    text = _text_of(last)
    if last["role"] == "tool":
        approved = "approvedBy" in text
        outcome = "was approved, and it's done." if approved else "was not approved, so I left it."
        return Answer(f"{_LABEL}The rollback {outcome}")
    if asked := _ROLLBACK.search(text):
        service = asked[1] or "checkout"
        promise = f"{_LABEL}I'll roll back `{service}` once an operator agrees."
        return Answer(promise, "rollback", {"service": service})
    if _CHECK.search(text):
        first = {"service": 1, "cluster": "production"}
        return Answer(f"{_LABEL}I'll check {_SERVICES} services on production.", "check", first)
    return Answer(_LABEL + _TOUR)


def _next_check(messages: list[JsonObject]) -> Answer | None:
    """None unless the newest answer was a step of the long run."""
    since = [*takewhile(lambda message: message["role"] != "assistant", reversed(messages))]
    calls = messages[-len(since) - 1].get("tool_calls") if len(since) < len(messages) else None
    if not calls or calls[0]["function"]["name"] != "check":
        return None
    step = json.loads(calls[0]["function"]["arguments"])
    said = " ".join(_text_of(message) for message in since if message["role"] == "user").lower()
    named = re.findall("staging|production", said)
    if said and not named and (_ROLLBACK.search(said) or _CHECK.search(said)):
        return None  # The run was stopped, and this is another request.
    cluster = named[-1] if named else step["cluster"]
    service = step["service"] + ("healthy" in _text_of(since[-1]))
    if service > _SERVICES:
        return Answer(f"{_LABEL}All {_SERVICES} are healthy. The last ones were on {cluster}.")
    text = f"{_LABEL}I'll go on with {cluster}." if said else ""
    return Answer(text, "check", {"service": service, "cluster": cluster})


def _text_of(message: JsonObject) -> str:
    content = message["content"]
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)
