"""What the demo says where it has no model. It is fixed text, and it says so."""

import json
import re
from itertools import takewhile
from typing import NamedTuple

from talkway.context.labels import is_labelled
from talkway.conversation import lookups
from talkway_protocol.base import JsonObject
from talkway_protocol.content import TextPart

NAME = "scripted-demo"
LABEL = "(Scripted, no model) "
"""It comes first, so that a stopped answer and a preview have it too."""
_ROLLBACK = re.compile(r"roll\s*back(?:\s+(?:the\s+)?([\w-]+))?", re.IGNORECASE)
_CHECK = re.compile(r"check (all|every)", re.IGNORECASE)
_RECALL = re.compile(r"what did I say about (.+)", re.IGNORECASE)
_SERVICES = 35

_TOUR = """\
This conversation is **shared**: every tab and console sees these words as they are written, in \
the same order. Some things to try:

- Ask me to `roll back checkout`, and approve or deny that in the console.
- Ask me to `check all services`, and send `no, use staging` into that run.
- Reload this page while I'm answering. Nothing is lost or repeated.
- Take the conversation over in the console, reply as a person, and hand it back.
- Keep talking, and watch the older turns get compacted in the console's context view.
- Then ask `what did I say about checkout?`, and I'll search what has left my input.

For real answers, start the demo with `--base-url` and `--model`."""

SUMMARY = json.dumps(
    {
        "goal": "Try Talkway. (Scripted summary: no model is running.)",
        **{key: [] for key in ("state", "decisions", "actions", "evidence", "blockers")},
        "nextStep": "Answer the newest message.",
    }
)


class Answer(NamedTuple):
    text: str
    tool: str | None = None
    arguments: JsonObject | None = None


def answer(request: JsonObject) -> Answer:
    """Of a Chat Completions request."""
    messages = request["messages"]
    if step := _next_check(messages):
        return step
    last = messages[-1]
    text = text_in(last)
    if last["role"] == "tool" and called_in(messages[-2]) == lookups.TOOL:
        return Answer(LABEL + _findings(text))
    if last["role"] == "tool":
        approved = "approvedBy" in text
        outcome = "was approved, and it's done." if approved else "was not approved, so I left it."
        return Answer(f"{LABEL}The rollback {outcome}")
    if asked := _RECALL.search(text):
        return Answer("", lookups.TOOL, {"query": asked[1]})
    if asked := _ROLLBACK.search(text):
        service = asked[1] or "checkout"
        promise = f"{LABEL}I'll roll back `{service}` once an operator agrees."
        return Answer(promise, "rollback", {"service": service})
    if _CHECK.search(text):
        first = {"service": 1, "cluster": "production"}
        return Answer(f"{LABEL}I'll check {_SERVICES} services on production.", "check", first)
    return Answer(LABEL + _TOUR)


def _findings(result: str) -> str:
    if not result.startswith('{"recalled"'):
        return "I couldn't search. With Redis, that needs an archive."
    found = json.loads(result)["recalled"]
    said = [each["text"] for each in found if each["author"].startswith("user")]
    return "\n- ".join(["I found these words of yours:", *said]) if said else "I found nothing."


def called_in(message: JsonObject) -> str | None:
    return next((call["function"]["name"] for call in message.get("tool_calls") or ()), None)


def _next_check(messages: list[JsonObject]) -> Answer | None:
    """None unless the newest answer was a step of the long run."""
    since = [*takewhile(lambda message: message["role"] != "assistant", reversed(messages))]
    if len(since) == len(messages) or called_in(newest := messages[-len(since) - 1]) != "check":
        return None
    step = json.loads(newest["tool_calls"][0]["function"]["arguments"])
    texts = (text_in(message) for message in since if message["role"] == "user")
    said = " ".join(text for text in texts if not is_labelled(TextPart(text=text))).lower()
    named = re.findall("staging|production", said)
    if said and not named and (_ROLLBACK.search(said) or _CHECK.search(said)):
        return None  # The run was stopped, and this is another request.
    cluster = named[-1] if named else step["cluster"]
    service = step["service"] + ("healthy" in text_in(since[-1]))
    if service > _SERVICES:
        return Answer(f"{LABEL}All {_SERVICES} are healthy. The last ones were on {cluster}.")
    text = f"{LABEL}I'll go on with {cluster}." if said else ""
    return Answer(text, "check", {"service": service, "cluster": cluster})


def text_in(message: JsonObject) -> str:
    content = message["content"]
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)
