"""Checks JSON Schemas, and arguments and answers against them.

It imports nothing of Talkway's, so that the checker's process can load this file alone.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import orjson
import regex
from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

MOST_ERRORS = 10
"""Among which the most telling is chosen."""
_LONGEST_COMPLAINT = 500
_LONGEST_PROBLEM = 1000

_QUICK_WORK = 128
_METASCHEMA_WEIGHT = 16
_OPEN_ENDED = re.compile(r'"(pattern|unevaluated|uniqueItems|\$ref|\$dynamicRef|\$recursiveRef)')
_CORRECTED = '"multipleOf"'
"""Only the checker's process has it right for decimals."""

_JAVASCRIPT_TOKEN = re.compile(
    r"\\k<(?P<group>\w+)>|\\u\{(?P<point>[0-9a-fA-F]+)\}|\\c(?P<control>[A-Za-z])"
    r"|(?P<pair>\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\.|\[\^?\]"
)
_EMPTY_CLASSES = {"[^]": r"[\s\S]", "[]": r"[^\s\S]"}


class Finding(NamedTuple):
    fault: str | None = None
    is_mismatch: bool = False
    """The value was checked and doesn't fit. With any other fault, nobody knows if it does."""
    problems: Sequence[dict[str, Any]] = ()
    """Where it doesn't fit and why, as the `problems` of an `error` frame."""


class Check(NamedTuple):
    """Both parts are JSON text. Without a value, the schema itself is checked."""

    schema: str
    value: str | None = None

    def run(self) -> Finding:
        try:
            schema = json.loads(self.schema)
            if self.value is None:
                return Finding(schema_fault(schema))
            return _finding(schema, _parse(self.value))
        except (ValueError, ArithmeticError) as error:
            return Finding(_clipped(str(error)))
        except RecursionError:
            return Finding("nested too deeply, or the schema has a $ref that leads nowhere")


def are_quick(checks: Iterable[Check]) -> bool:
    """Whether they are sure to take about a millisecond together.

    But for the open-ended keywords, each part of a schema meets each part of a value once at most.
    """
    work = 0
    for schema, value in checks:
        work += _weight(schema) * (_METASCHEMA_WEIGHT if value is None else _weight(value))
        if work > _QUICK_WORK or _OPEN_ENDED.search(schema) or _CORRECTED in schema:
            return False
    return True


def _weight(text: str) -> int:
    return 1 + len(text) // 500 + sum(text.count(mark, 0, 500 * _QUICK_WORK) for mark in ",[{")


def schema_fault(schema: dict[str, Any]) -> str | None:
    formats = FormatChecker(())
    formats.checks("regex", regex.error)(lambda text: bool(compiled(str(text))))
    try:
        _dialect(schema).check_schema(schema, format_checker=formats)  # type: ignore[call-arg]
    except SchemaError as error:
        return _clipped(f"not a JSON Schema at {error.json_path}: {error.message}")
    return None


def reference_fault(schema: dict[str, Any]) -> str | None:
    def follow(part: Resource[Any], resolver: Any) -> None:
        if isinstance(part.contents, dict):
            for keyword in part.contents.keys() & {"$ref", "$dynamicRef"}:
                resolver.lookup(part.contents[keyword])
        for inner in part.subresources():
            follow(inner, resolver.in_subresource(inner))

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    try:
        follow(root, Registry().resolver_with_root(root))
    except Unresolvable as error:
        return f"the reference {error.ref!r} is not within the schema"
    return None


@lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str]:
    """A pattern in Python's syntax, or else in JavaScript's."""
    with suppress(re.error):
        re.compile(pattern)
        return regex.compile(pattern)
    return regex.compile(_JAVASCRIPT_TOKEN.sub(_respelt, pattern))


def _respelt(token: re.Match[str]) -> str:
    """The few things of JavaScript's that `regex` writes in another way."""
    match token.lastgroup:
        case "group":
            return f"(?P={token['group']})"
        case "point":
            return rf"\U{token['point']:0>8}"
        case "control":
            return rf"\x{ord(token['control']) % 32:02x}"
        case "pair":
            return str(json.loads(f'"{token[0]}"'))
    return _EMPTY_CLASSES.get(token[0], token[0])


def _parse(text: str) -> Any:
    """Raises `ValueError` unless every parser reads `text` alike."""
    orjson.loads(text)
    # orjson is the strict one, but only json keeps large integers and shows repeated keys.
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # With a key twice, an approver could be shown one value and the tool take the other.
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return values


def _finding(schema: dict[str, Any], value: Any) -> Finding:
    # The empty registry keeps a `$ref` from being fetched.
    validator = _dialect(schema)(schema, registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(value), MOST_ERRORS))
    except Unresolvable:
        raise ValueError("the schema has a $ref that leads nowhere") from None
    if not (error := best_match(errors)):
        return Finding()
    problems = {json.dumps(each): each for cause in causes(errors) for each in _problems(cause)}
    brief = [problem for text, problem in problems.items() if len(text) <= _LONGEST_PROBLEM]
    return Finding(_clipped(f"{error.json_path}: {error.message}"), True, brief[:MOST_ERRORS])


def causes(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    """For a union, such as an optional value's, the errors of the one branch that was meant."""
    for error in errors:
        branches: dict[object, list[ValidationError]] = defaultdict(list)
        for inner in error.context or ():
            if inner.relative_schema_path:  # The branch `false` has none, and is never meant.
                branches[inner.relative_schema_path[0]].append(inner)
        meant = [branch for branch in branches.values() if not any(map(_rules_out, branch))]
        yield from causes(meant[0]) if len(meant) == 1 else [best_match([error])]


def _rules_out(error: ValidationError) -> bool:
    """Whether the value is of another type than its branch, or has another branch's tag."""
    return (error.validator, len(error.relative_path)) in (("type", 0), ("const", 1))


def _problems(error: ValidationError) -> Iterator[dict[str, Any]]:
    path, keyword, limit = list(error.absolute_path), error.validator, error.validator_value
    if keyword == "required" and isinstance(limit, list) and isinstance(error.instance, dict):
        missing = (name for name in limit if name not in error.instance)
        yield from ({"path": [*path, name], "keyword": keyword} for name in missing)
    else:
        is_limit = type(limit) in (int, float) and keyword != "const"
        yield {"path": path, "keyword": keyword or "not"} | ({"limit": limit} if is_limit else {})


def _dialect(schema: dict[str, Any]) -> type[Validator]:
    named = schema if isinstance(schema.get("$schema"), str) else {}
    return validator_for(named, default=Draft202012Validator)


def _clipped(complaint: str) -> str:
    """In the middle, since the value comes first and what is wrong with it last."""
    half = _LONGEST_COMPLAINT // 2
    return complaint if len(complaint) <= 2 * half else f"{complaint[:half]}…{complaint[-half:]}"
