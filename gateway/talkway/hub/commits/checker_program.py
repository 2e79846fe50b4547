"""A program that reads a schema check from each line of its input, and prints the finding.

No validator is quick on every schema and value, so the checks that may be slow are made here and
not in the gateway. It has jsonschema to itself, and replaces what is slow there on honest input.
"""

import contextlib
import json
import os
import resource
import runpy
import signal
import sys
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import jsonschema
from jsonschema import ValidationError, _keywords, _legacy_keywords, _utils

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]
"""Takes the validator, the keyword's value, the instance and the schema."""

_MEMORY_BYTES = 512 << 20
_FRAMES = 5000
_MATCH_S = 1
_DETAILS = ("validator", "validator_value", "instance", "schema")
_FLOAT_MULTIPLE: Keyword = jsonschema.Draft202012Validator.VALIDATORS["multipleOf"]
_DIALECTS = (
    jsonschema.Draft3Validator,
    jsonschema.Draft4Validator,
    jsonschema.Draft6Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft201909Validator,
    jsonschema.Draft202012Validator,
)


class _Shortcuts:
    """Keywords whose work grows with the value, and not with its square or worse."""

    def __init__(self, schemas: dict[str, Any]) -> None:
        self._compiled, self._most_errors = schemas["compiled"], schemas["MOST_ERRORS"]
        self._causes = schemas["causes"]
        self._follow: Keyword = jsonschema.Draft202012Validator.VALIDATORS["$ref"]
        self.begin("")

    def install(self) -> None:
        for module in (_keywords, _legacy_keywords, _utils):
            vars(module)["re"] = self  # jsonschema has no setting for its patterns' engine
        own: dict[str, Keyword] = {
            "uniqueItems": _unique_items,
            "multipleOf": _multiple_of,
            "enum": self._enum,
            "$ref": self._ref,
        }
        for dialect in _DIALECTS:
            keywords = dialect.VALIDATORS | own
            dialect.VALIDATORS.update({k: self._brief(each) for k, each in keywords.items()})

    def begin(self, schema: str) -> None:
        self._enums: dict[int, set[Hashable]] = {}
        self._followed: dict[Hashable, tuple[object, list[ValidationError]]] = {}
        # With these, a reference can lead elsewhere each time that it is followed.
        self._is_dynamic = '"$dynamicRef"' in schema or '"$recursiveRef"' in schema

    def search(self, pattern: str, text: str) -> object:
        try:
            return self._compiled(pattern).search(text, timeout=_MATCH_S)
        except TimeoutError:
            raise ValueError(f"{text!r} takes too long to match against {pattern!r}") from None

    def _brief(self, keyword: Keyword) -> Keyword:
        return lambda *given: islice(keyword(*given) or (), self._most_errors)

    def _enum(self, validator: Any, choices: list[Any], instance: Any, schema: Any) -> Errors:
        if id(choices) not in self._enums:
            self._enums[id(choices)] = set(map(_hashable, choices))
        if _hashable(instance) not in self._enums[id(choices)]:
            more = f" and {len(choices) - 100} more" if len(choices) > 100 else ""
            yield ValidationError(f"{instance!r} is not one of {choices[:100]!r}{more}")

    def _ref(self, validator: Any, ref: str, instance: Any, schema: Any) -> Errors:
        """Follows it once for each instance, however many branches lead here."""
        key = id(schema), id(instance)
        if self._is_dynamic or key not in self._followed:
            causes = self._causes(self._follow(validator, ref, instance, schema))
            errors = list(islice(causes, self._most_errors))
            self._followed[key] = instance, errors  # kept, so that nothing else gets its id
        for error in self._followed[key][1]:
            # A copy, since each caller adds to its path.
            details = {name: getattr(error, name) for name in _DETAILS}
            yield ValidationError(error.message, path=error.absolute_path, **details)


def _unique_items(validator: Any, is_wanted: bool, instance: Any, schema: Any) -> Errors:
    if is_wanted and isinstance(instance, list):
        places: dict[Hashable, int] = {}
        for place, item in enumerate(instance):
            if (first := places.setdefault(_hashable(item), place)) != place:
                yield ValidationError(f"has non-unique elements: [{first}] and [{place}]")


def _multiple_of(validator: Any, step: Any, instance: Any, schema: Any) -> Errors:
    """19.99 is a multiple of 0.01 as they are written, and not as floats."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield from _FLOAT_MULTIPLE(validator, step, instance, schema)


def _hashable(value: Any) -> Hashable:
    """Equal for equal JSON, in which 1 is 1.0 and is not true."""
    match value:
        case bool():
            return bool, value
        case list():
            return tuple(map(_hashable, value))
        case dict():
            return dict, *((key, _hashable(value[key])) for key in sorted(value))
    return value  # type: ignore[no-any-return]


def main(schemas_path: str, cpu_s: float) -> None:
    schemas = runpy.run_path(schemas_path)  # To import it would import the whole gateway.
    shortcuts = _Shortcuts(schemas)
    shortcuts.install()
    os.nice(5)
    sys.setrecursionlimit(_FRAMES)
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, cpu_s)  # Its signal ends the process.
        check = schemas["Check"](*json.loads(line))
        shortcuts.begin(check.schema)
        print(json.dumps(check.run()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
