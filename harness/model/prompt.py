"""A request in a form that is the same for each API, and the checks that all of them make."""

import hashlib
import json
import re
from dataclasses import dataclass, field

IMAGE_TOKENS = 1000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Rejected(AssertionError):
    """A real provider would answer 400."""


class TooLong(Rejected):
    pass


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def require_known(source, fields):
    unknown = set(source) - set(fields.split())
    require(not unknown, f"unknown fields: {sorted(unknown)}")


def require_image(data_url):
    header, _, data = data_url.partition(";base64,")
    require(header.removeprefix("data:") in IMAGE_TYPES and data, "unsupported image")


def digest(text):
    return hashlib.sha256(json.dumps(text).encode()).hexdigest()[:16]


def sign(text):
    """A signature that shows by itself whether it was changed."""
    return f"{digest(text)}.{digest(digest(text))}"


def require_genuine(signature):
    signed, _, seal = signature.partition(".")
    require(digest(signed) == seal, "invalid signature")


def call_key(name, arguments):
    """Recognises a call when it comes back, under whichever id."""
    try:
        return name, json.dumps(json.loads(arguments))
    except (ValueError, RecursionError):
        return name, arguments


@dataclass
class SeenCall:
    id: str
    name: str
    arguments: str


@dataclass
class Message:
    role: str
    """`user`, `assistant`, `tool` or `compaction`."""
    text: str = ""
    calls: list[SeenCall] = field(default_factory=list)
    answers: str | None = None
    """The id of the call that a tool message answers."""
    media: list[str] = field(default_factory=list)
    """`image` or `audio` for each attachment."""
    signatures: list[str] = field(default_factory=list)


@dataclass
class Prompt:
    api: str
    body: dict
    system: str
    messages: list[Message]
    tools: list[dict]
    """Each has `name`, `description` and `parameters`."""
    wants_json: bool

    @property
    def model(self):
        return self.body["model"]

    @property
    def output_limit(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.body[name] for name in names if name in self.body), 0)

    @property
    def text(self):
        """All that the model reads, but for the system text and the tools."""
        return "\n".join(
            message.text + "".join(call.name + call.arguments for call in message.calls)
            for message in self.messages
        )

    @property
    def tokens(self):
        tools = json.dumps(self.tools, separators=(",", ":"), ensure_ascii=False)
        text = self.system + self.text + (tools if self.tools else "")
        images = sum(message.media.count("image") for message in self.messages)
        return max(1, len(text.encode()) // 4) + images * IMAGE_TOKENS


def check_prompt(prompt, context_window, signed_calls, generates):
    require(prompt.messages, "no messages")
    ends_in_answer = prompt.messages[-1].role == "assistant"
    require(not (generates and ends_in_answer), "the last message is the assistant's")
    for message in prompt.messages:
        require(message.text.strip() or message.calls or message.media, "an empty message")
    for tool in prompt.tools:
        _check_name(tool["name"])
        _check_schema(tool["parameters"])
    check_calls(prompt.messages)
    _check_signatures(prompt.messages, signed_calls)
    if context_window and prompt.tokens > context_window:
        raise TooLong(f"{prompt.tokens} tokens > {context_window} maximum")


def _check_name(name):
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def _check_schema(schema):
    """What OpenAI or Anthropic refuse, and with it the whole request."""
    require(schema.get("type") == "object", "a tool's schema is not an object's")
    require("properties" in schema, "object schema missing properties")
    at_root = {"oneOf", "anyOf", "allOf", "enum", "const", "not"} & set(schema)
    require(not at_root, f"a schema has {sorted(at_root)} at its top level")
    for each in _objects_in(schema):
        require(each.get("type") != "array" or "items" in each, "array schema missing items")
        pattern = each.get("pattern")
        require(
            not (isinstance(pattern, str) and re.search(r"\\p\{|\(\?<?[=!]", pattern)), "no regex"
        )


def _objects_in(value):
    if isinstance(value, dict):
        yield value
    for child in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _objects_in(child)


def check_calls(messages):
    seen, unanswered = set(), set()
    for message in messages:
        if message.role == "tool":
            require(message.answers in unanswered, f"result {message.answers} follows no call")
            unanswered.remove(message.answers)
            continue
        require(not unanswered, f"calls without a result: {sorted(unanswered)}")
        for call in message.calls:
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id), f"invalid call id {call.id!r}")
            require(call.id not in seen, f"duplicate call id {call.id}")
            _check_name(call.name)
            arguments = json.loads(call.arguments, parse_constant=lambda word: require(False, word))
            require(isinstance(arguments, dict), "arguments are not an object")
            json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
            seen.add(call.id)
            unanswered.add(call.id)
    require(not unanswered, f"calls without a result: {sorted(unanswered)}")


def _check_signatures(messages, signed_calls):
    """The calls whose results end the request need the signature that they were sent with."""
    newest = next((message for message in reversed(messages) if message.role != "tool"), None)
    if newest and newest.calls:
        was_signed = signed_calls.get(call_key(newest.calls[0].name, newest.calls[0].arguments))
        require(newest.signatures or not was_signed, "missing signature")
