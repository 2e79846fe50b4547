"""The script of `serve --scripted-model`: it calls whichever tool a message names."""

import json
import re
from collections.abc import Iterator

from pydantic import JsonValue

from talkway.demo.script import LABEL, Answer, called_in, text_in
from talkway_protocol.base import JsonObject

_DATA = re.compile(r"<talkway-data\b.*?</talkway-data>", re.DOTALL)
_VALUE = r'"([^"]*)"|([\w-]+(?:[.@][\w-]+)*)'


def answer(request: JsonObject) -> Answer:
    """Of a Chat Completions request. For "refund order 7" it calls `refund` with `order` 7."""
    *earlier, last = request["messages"]
    if last["role"] == "tool":
        return Answer(f"{LABEL}The result of `{called_in(earlier[-1])}`: {text_in(last)}")
    # A notice, a file or recalled text may name a tool too, and is no request.
    said = _DATA.sub("", text_in(last))
    tools = [each["function"] for each in request.get("tools", ())]
    named = [tool for tool in tools if re.search(_pattern_of(tool["name"]), said)]
    if not named:
        return Answer(LABEL + _usage(tools))
    tool = max(named, key=lambda tool: len(tool["name"]))
    arguments = dict(_arguments(tool["parameters"], said))
    if set(_required(tool)) - set(arguments):
        return Answer(LABEL + _usage([tool]))
    return Answer("", tool["name"], arguments)


def _pattern_of(name: str) -> str:
    return rf"(?i)\b{re.escape(name).replace('_', '[_ ]')}\b"


def _required(tool: JsonObject) -> list[str]:
    return list(tool["parameters"].get("required", ()))


def _arguments(parameters: JsonObject, said: str) -> Iterator[tuple[str, JsonValue]]:
    """Each value is the word, or the text in quotes, that last follows its name."""
    for name, schema in parameters.get("properties", {}).items():
        if found := re.findall(rf"{_pattern_of(name)}(?=[\s:=#]+(?:{_VALUE}))", said):
            text = "".join(found[-1])
            is_text = isinstance(schema, dict) and schema.get("type") == "string"
            yield name, text if is_text else _parsed(text)


def _parsed(text: str) -> JsonValue:
    try:
        value: JsonValue = json.loads(text)
    except ValueError:
        return text
    return value


def _usage(tools: list[JsonObject]) -> str:
    if not tools:
        return "I can only call tools, and this agent has none."
    forms = (" ".join([t["name"], *(f"{name} …" for name in _required(t))]) for t in tools)
    return "\n".join(["I can only call tools. Write:", *(f"- `{form}`" for form in forms)])
