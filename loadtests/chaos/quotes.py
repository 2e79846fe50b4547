"""Reads what recall and `search_history` have quoted. It uses none of the gateway's code."""

import re
from typing import NamedTuple

import orjson

from loadtests.chaos.evidence import Json, Prompt
from loadtests.chaos.roster import LOOKUP

_BLOCK = re.compile(r'<talkway-data kind="recalled">\n.*?\n(.*?)\n</talkway-data>', re.DOTALL)
_DAY = re.compile(r"\[\w{3} [\d-]{10}\]")
_RESULT_START = '{"recalled":'


class Quote(NamedTuple):
    author: str
    """Such as `user "ada"`, `assistant` or `result of pay`."""
    text: str

    @property
    def role(self) -> str:
        return self.author.partition(" ")[0]


def recalled_in(prompt: Prompt) -> list[Quote]:
    blocks = (block for _, text in prompt for block in _BLOCK.findall(text))
    lines = (line for block in blocks for line in block.replace("\n  ", " ").split("\n"))
    return [Quote(*line.partition(": ")[::2]) for line in lines if not _DAY.fullmatch(line)]


def looked_up_in(prompt: Prompt) -> list[Quote]:
    return [quote for turn in prompt if _is_lookup(*turn) for quote in found_in(turn[1])]


def found_in(result_json: str) -> list[Quote]:
    return [Quote(each["author"], each["text"]) for each in orjson.loads(result_json)["recalled"]]


def without_quotes(prompt: Prompt) -> Prompt:
    return [(role, _BLOCK.sub("", text)) for role, text in prompt if not _is_lookup(role, text)]


def unattributed(role: str, text: str, *authors: str) -> str:
    """A turn's text. Of a lookup's result, only what it doesn't say that these roles wrote."""
    if not _is_lookup(role, text):
        return text
    return " ".join(quote.text for quote in found_in(text) if quote.role not in authors)


def lookups_in(log: list[Json]) -> list[Json]:
    """The results of `search_history`, also those that failed."""
    calls = {r["id"] for r in log if r["kind"] == "tool-call" and r["name"] == LOOKUP}
    return [r for r in log if r["kind"] == "tool-result" and r["call"] in calls]


def seqs_in(ranges: list[list[int]]) -> list[int]:
    return [seq for first, last in ranges for seq in range(first, last + 1)]


def _is_lookup(role: str, text: str) -> bool:
    return role == "tool" and text.startswith(_RESULT_START)
