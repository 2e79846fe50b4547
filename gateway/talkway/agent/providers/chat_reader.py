"""Reads a Chat Completions stream, in the dialects of the many compatible servers."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import orjson

from talkway.agent.providers import failures
from talkway.agent.providers.calls import CallAssembler, new_call
from talkway.agent.providers.dialect import Reader
from talkway.agent.providers.history import tagged
from talkway.agent.providers.interface import Finished, ModelRequest, Token
from talkway.agent.providers.thinking import ThinkingSplitter
from talkway.agent.providers.untrusted import child, children, optional, parse, string, usage_in
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject

REASONING_FIELDS = ("reasoning_content", "reasoning")

# Finish reasons. Gemini's are like `content_filter: PROHIBITED_CONTENT`, and proxies pass on more.
_CUT_OFF = failures.words("length|max_tokens|context_window")
_BAD_CALL = failures.words("malformed|function_call_filter|unexpected_tool|too_many_tool")
_FILTERED = failures.words(
    "filter|safety|prohibited|blocklist|recitation|spii|sensitive|guardrail|refusal|toxic"
)
_FAILED = failures.words("error|abort|insufficient")

_NAME_IN_A_BAD_CALL = re.compile(r'(?:"name"\s*:\s*"|<function=)([\w-]{1,64})', re.ASCII)
_WITHHELD_CALL = re.compile(r'\s*\{\s*"name": ?"([^"]+)",\s*"arguments": ?(.*)\}\s*', re.DOTALL)
_STREAMED_IN_A_DETAIL = ("text", "summary")

# All that `_chunk` reads beside the text.
_IN_A_CHUNK = ("usage", "x_groq", "error")
_IN_A_CHOICE = ("finish_reason", "usage", "error")
_IN_A_DELTA = ("tool_calls", "refusal", "reasoning_details", *REASONING_FIELDS)


class ChatReader(Reader):
    def __init__(self, config: ModelConfig, request: ModelRequest) -> None:
        super().__init__(config, request)
        self._assembler = CallAssembler()
        self._splitter = ThinkingSplitter()
        self._finish_reason = ""
        self._reasoning_field = ""
        self._details: list[JsonObject] = []
        self._usage: JsonObject = {}
        self._has_text = False

    def feed(self, data: str) -> Iterable[Token]:
        if self._splitter.is_in_text and (text := _only_text(data)):
            return (Token("text", text),)
        return self._event(data)

    def _event(self, data: str) -> Iterator[Token]:
        if data == "[DONE]":
            self.ended = True
        else:
            yield from self._chunk(parse(data), len(data))
        if self.ended or self._finish_reason:
            yield from self._splitter.flush()

    def _chunk(self, chunk: JsonObject, size: int) -> Iterator[Token]:
        groq = child(chunk, "x_groq")
        self._usage = child(chunk, "usage") or child(groq, "usage") or self._usage
        if error := chunk.get("error") or (chunk.get("object") == "error" and chunk):
            self._fail(error)
        for choice in children(chunk, "choices")[:1]:
            if choice.get("error"):
                self._fail(choice["error"])
            self._usage = child(choice, "usage") or self._usage  # Moonshot's
            self._finish_reason = self._finish_reason or string(choice, "finish_reason")
            delta = child(choice, "delta")
            yield from self._reasoning(delta)
            yield from self._content(delta)
            if fragments := children(delta, "tool_calls"):
                self.has_calls = True
                self._keep(size)
                for fragment in fragments:
                    self._add(fragment)

    def _fail(self, error: object) -> None:
        if _CUT_OFF.search(self._finish_reason):
            return  # OpenRouter reports the output limit twice, the second time as an error.
        failure = failures.from_event(error)
        if not (isinstance(failure, failures.BadCall) and isinstance(error, dict)):
            raise failure
        # Groq withholds a call that fails its schema. We pass it on, so the model is told why.
        if call := _withheld_call(generation := string(error, "failed_generation")):
            self._assembler.add(-1, "", *call)
        elif generation or not self._has_text:
            raise failure
        self.ended, self._finish_reason = True, "stop"

    def _reasoning(self, delta: JsonObject) -> Iterator[Token]:
        thought = "".join(map(self._add_detail, children(delta, "reasoning_details")))
        # Some servers send the same text in each of these places.
        if field := next((field for field in REASONING_FIELDS if string(delta, field)), None):
            self._reasoning_field, thought = field, delta[field]
        if thought:
            yield Token("reasoning", thought)

    def _add_detail(self, piece: JsonObject) -> str:
        """Joins the pieces of one of OpenRouter's `reasoning_details`. Returns the new text."""
        self._keep(sum(len(value) for value in piece.values() if isinstance(value, str)))
        key = next((k for k in _STREAMED_IN_A_DETAIL if piece.get("type") == f"reasoning.{k}"), "")
        text = string(piece, key)
        last = self._details[-1] if self._details else {}
        goes_on = key and all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if goes_on and not (text and last.get("signature")):
            last |= {name: value for name, value in piece.items() if value} | {
                key: string(last, key) + text
            }
        else:
            self._details.append(piece)
        return text

    def _content(self, delta: JsonObject) -> Iterator[Token]:
        if isinstance(delta.get("content"), list):  # Mistral's
            pieces = children(delta, "content")
        else:
            pieces = [{"text": string(delta, "content") + string(delta, "refusal")}]
        for piece in pieces:
            if thought := _thought_in(piece):
                yield Token("reasoning", thought)
            if text := string(piece, "text"):
                self._has_text = True
                yield from self._splitter.feed(text)

    def _add(self, fragment: JsonObject) -> None:
        function = child(fragment, "function")
        call = self._assembler.add(
            optional(fragment, "index", int),
            string(fragment, "id"),
            string(function, "name"),
            _as_text(function.get("arguments")),
        )
        call.extra_content |= child(fragment, "extra_content")

    def finish(self) -> Finished:
        usage = usage_in(self._usage, "prompt_tokens", "completion_tokens")
        reason, calls = self._finish_reason, self._assembler.calls()
        if _CUT_OFF.search(reason):
            return Finished(truncated=True, usage=usage)
        if _BAD_CALL.search(reason):
            raise failures.BadCall(reason)
        if _FILTERED.search(reason):
            raise failures.filtered(reason)
        if _FAILED.search(reason):
            raise failures.from_event({"finish_reason": reason, "code": 503})
        if not reason and not (self.ended and all(call.is_whole() for call in calls)):
            raise failures.broken("it ended early")
        extras = [call.extra_content for call in calls]
        return Finished(
            calls=[new_call(call.name, call.arguments, call.id) for call in calls],
            usage=usage,
            provider_state=tagged(
                self.config,
                reasoning_field=self._reasoning_field if calls else None,
                reasoning_details=self._details,
                extra_content=extras if any(extras) else None,
            ),
        )


def _only_text(data: str) -> str | None:
    """Nearly every chunk has some text and nothing else, and needn't be searched for the rest."""
    try:
        [choice] = (chunk := orjson.loads(data))["choices"]
        text = (delta := choice["delta"])["content"]
    except (KeyError, TypeError, ValueError):
        return None
    has_more = (
        any(map(chunk.get, _IN_A_CHUNK))
        or any(map(choice.get, _IN_A_CHOICE))
        or (len(delta) > 1 and any(map(delta.get, _IN_A_DELTA)))
    )
    return text if isinstance(text, str) and not has_more else None


def _thought_in(piece: JsonObject) -> str:
    if isinstance(piece.get("thinking"), list):
        return "".join(string(part, "text") for part in children(piece, "thinking"))
    return string(piece, "thinking")


def _as_text(arguments: object) -> str:
    """A few servers send a call's arguments as an object."""
    if isinstance(arguments, dict):
        with suppress(RecursionError):
            return json.dumps(arguments, ensure_ascii=False)
    return string({"arguments": arguments}, "arguments")


def _withheld_call(generation: str) -> tuple[str, str] | None:
    """Its name, and its arguments as written. What has another form goes whole, in their place."""
    if whole := _WITHHELD_CALL.fullmatch(generation):
        return whole[1], whole[2]
    named = _NAME_IN_A_BAD_CALL.search(generation)
    return (named[1], json.dumps(generation, ensure_ascii=False)) if named else None
