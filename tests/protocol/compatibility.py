"""Finds the changes to the protocol's schema that would break a program written against it.

Run it as a module to publish the current schema. It refuses to publish a break.
"""

import json
import sys
from pathlib import Path

from talkway_protocol.schema import json_schema

PUBLISHED = Path(__file__).parents[2] / "docs" / "protocol.schema.json"

_WRITTEN_BY_CLIENTS = {"ClientFrame": True, "ServerFrame": False, "ModelInputReply": False}
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def breaks(old, new):
    found = []
    for root, is_input in _WRITTEN_BY_CLIENTS.items():
        before, after = (dict(forms(schema["$defs"], root)) for schema in (old, new))
        found += [f"{place} is gone" for place in before if place not in after]
        for place in before.keys() & after.keys():
            changes = _changes(before[place], after[place], is_input)
            found += [f"{place}: {change}" for change in changes]
        if not is_input:
            known = {place.rpartition("<")[0] for place in before}
            fresh = (place for place in after if place not in before and "=" not in _last(place))
            found += [
                f"{place} is a new form" for place in fresh if place.rpartition("<")[0] in known
            ]
    return sorted(found)


def _last(place):
    return place.rpartition("<")[2]


def forms(definitions, place, schema=None):
    """Each form that a value may take, such as `ClientFrame<type=cancel>.run<string>`."""
    schema = definitions[place] if schema is None else schema
    if "$ref" in schema:
        target = definitions[schema["$ref"].rpartition("/")[2]]
        yield from forms(
            definitions, place, target | {k: v for k, v in schema.items() if k != "$ref"}
        )
    elif choices := schema.get("oneOf") or schema.get("anyOf"):
        for choice in choices:
            yield from forms(definitions, place, choice)
    else:
        fields = schema.get("properties", {})
        for form in _names_of(schema, fields):
            yield f"{place}<{form}>", schema
            for name, field in fields.items():
                yield from forms(definitions, f"{place}<{form}>.{name}", field)
            if "items" in schema:
                yield from forms(definitions, f"{place}<{form}>[]", schema["items"])


def _names_of(schema, fields):
    for tag in ("type", "kind", "role"):
        if "const" in fields.get(tag, {}):
            return [f"{tag}={fields[tag]['const']}"]
    if words := [schema["const"]] if "const" in schema else schema.get("enum"):
        return [f"={word}" for word in words]
    return [schema.get("type", "any")]


def _changes(old, new, is_input):
    was, now = set(old.get("required", ())), set(new.get("required", ()))
    if not is_input:
        yield from (f"{name} may now be missing" for name in was - now)
        return
    yield from (f"{name} is now required" for name in now - was)
    for bound in _LOWER_BOUNDS:
        if new.get(bound, -sys.maxsize) > old.get(bound, -sys.maxsize):
            yield f"{bound} is stricter"
    for bound in _UPPER_BOUNDS:
        if new.get(bound, sys.maxsize) < old.get(bound, sys.maxsize):
            yield f"{bound} is stricter"
    if new.get("pattern") not in (None, old.get("pattern")):
        yield "its pattern has changed"
    if not isinstance(old.get("default"), dict | None) and new.get("default") != old["default"]:
        yield "its default has changed"


if __name__ == "__main__":
    if PUBLISHED.exists() and (found := breaks(json.loads(PUBLISHED.read_text()), json_schema())):
        sys.exit("\n".join(["These changes would break existing programs:", *found]))
    PUBLISHED.write_text(json.dumps(json_schema(), indent=1, ensure_ascii=False) + "\n")
