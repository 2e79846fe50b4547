"""What a model is told of a tool.

A provider refuses the whole request over one schema that it dislikes, so the model gets a form that
they all take. What has to go is told in a description. Calls are checked by the tool's own schema.
"""

import json
import re
from itertools import count
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT202012, specification_with

from talkway.config.tools import ToolConfig
from talkway_protocol.base import JsonObject
from talkway_protocol.model_input import ToolSpec

_NOT_AT_THE_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
"""OpenAI refuses the last six there, and Anthropic the three that combine schemas."""
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""What Anthropic takes."""
_PLAIN_PATTERN = re.compile(
    r"""\^(?:
        \\[dDsSwWnrt\W] | \[\^?+(?:\\[dDsSwWnrt\W]|[^][\\])+\] | \(\?: | \((?!\?) | [^[(\\]
    )*\$""",
    re.VERBOSE,
)
r"""OpenAI refuses `\p{L}` and look-arounds, and llama.cpp a pattern without both anchors."""

_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}
_LEFT_OUT = {
    *("$schema", "$id", "id", "$defs", "definitions"),
    *("$anchor", "$dynamicAnchor", "$recursiveAnchor"),
}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_INNER = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
    *("additionalProperties", "unevaluatedProperties"),
}


def spec_of(tool: ToolConfig) -> ToolSpec:
    portable = _Portable(tool.parameters or {})
    root, definitions = portable.root, portable.definitions
    properties, required = _arguments(root, definitions)
    told = {key: root.pop(key) for key in _NOT_AT_THE_ROOT if key in root}
    if odd := [name for name in properties if not _ARGUMENT_NAME.fullmatch(name)]:
        told["properties"] = {name: properties.pop(name) for name in odd}
        told["required"] = [name for name in required if name in odd]
        root["additionalProperties"] = True
    parameters = root | {"type": "object", "properties": properties}
    if required or "required" in root:
        parameters["required"] = [name for name in required if name not in odd]
    if definitions:
        parameters["$defs"] = definitions
    description = _with_note(tool.description, "The arguments must also fit", told)
    return ToolSpec(name=tool.name, description=description, parameters=parameters)


def _arguments(
    schema: Any, definitions: JsonObject, within: tuple[str, ...] = ()
) -> tuple[JsonObject, list[str]]:
    """The properties of all its branches, and the names that it requires whichever is taken."""
    if not isinstance(schema, dict):
        return {}, []
    parts = [_arguments(part, definitions, within) for part in schema.get("allOf", ())]
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in within:
        parts.append(_arguments(definitions[name], definitions, (*within, name)))
    for keyword in ("anyOf", "oneOf"):
        if branches := [_arguments(each, definitions, within) for each in schema.get(keyword, ())]:
            common = [name for name in branches[0][1] if all(name in b[1] for b in branches)]
            parts.append((_merged("anyOf", [properties for properties, _ in branches]), common))
    own = schema.get("properties", {})
    properties = _merged("allOf", [properties for properties, _ in parts]) | own
    required = [*schema.get("required", ()), *(name for _, names in parts for name in names)]
    return properties, list(dict.fromkeys(required))


def _merged(keyword: str, sources: list[JsonObject]) -> JsonObject:
    forms: dict[str, list[Any]] = {}
    for properties in sources:
        for name, schema in properties.items():
            if schema not in forms.setdefault(name, []):
                forms[name].append(schema)
    return {name: {keyword: each} if each[1:] else each[0] for name, each in forms.items()}


class _Portable:
    """A schema of any draft as one of 2020-12, whose references all lead into `definitions`."""

    def __init__(self, schema: JsonObject) -> None:
        self.definitions: JsonObject = {}
        self._names: dict[int, str] = {}
        self._draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
        resolver = Registry().resolver_with_root(self._draft.create_resource(schema))
        self.root: JsonObject = self._schema(schema, resolver)

    def _schema(self, schema: JsonObject, resolver: Any) -> JsonObject:
        new: JsonObject = {}
        for key, value in schema.items():
            if key in _REFERENCES:
                new["$ref"] = f"#/$defs/{self._define(value, resolver)}"
            elif key in _BY_NAME and isinstance(value, dict):
                new[key] = {name: self._inner(each, resolver) for name, each in value.items()}
            elif key not in _LEFT_OUT:
                new[key] = self._inner(value, resolver) if key in _INNER else value
        return _with_plain_patterns(_in_todays_words(new))

    def _inner(self, value: Any, resolver: Any) -> Any:
        if isinstance(value, list):
            return [self._inner(each, resolver) for each in value]
        if not isinstance(value, dict):
            return value
        resolver = resolver.in_subresource(self._draft.create_resource(value))
        return _filled_in(self._schema(value, resolver))

    def _define(self, reference: str, resolver: Any) -> str:
        target = resolver.lookup(reference)
        if id(target.contents) not in self._names:
            stem = re.sub(r"[^\w.-]", "", reference.rpartition("/")[2], flags=re.ASCII) or "Root"
            names = (f"{stem}{number or ''}" for number in count())
            name = next(name for name in names if name not in self.definitions)
            self._names[id(target.contents)] = name
            schema = self.definitions[name] = target.contents  # taken, while it refers to itself
            if isinstance(schema, dict):
                self.definitions[name] = _filled_in(self._schema(schema, target.resolver))
        return self._names[id(target.contents)]


def _in_todays_words(schema: JsonObject) -> JsonObject:
    """Anthropic checks each schema as one of draft 2020-12."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"] or [{}]
        schema["items"] = schema.pop("additionalItems", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    return schema


def _with_plain_patterns(schema: JsonObject) -> JsonObject:
    told = {}
    if not _is_plain(schema.get("pattern", "^$")):
        told["pattern"] = schema.pop("pattern")
    if not all(map(_is_plain, schema.get("patternProperties", ()))):
        told["patternProperties"] = schema.pop("patternProperties")
        schema["additionalProperties"] = True
    if told:
        schema["description"] = _with_note(schema.get("description", ""), "It must fit", told)
    return schema


def _is_plain(pattern: str) -> bool:
    try:
        return bool(_PLAIN_PATTERN.fullmatch(pattern) and re.compile(pattern))
    except re.error:
        return False


def _filled_in(schema: JsonObject) -> JsonObject:
    """OpenAI wants an array's `items` and an object's `properties`, even if anything goes."""
    kinds = schema.get("type")
    kinds = kinds if isinstance(kinds, list) else [kinds]
    if "array" in kinds and not isinstance(schema.get("items"), dict):
        if schema.get("items") is False:
            schema["maxItems"] = len(schema.get("prefixItems", ()))
        schema["items"] = {}
    if "object" in kinds and "properties" not in schema:
        return {"additionalProperties": True} | schema | {"properties": {}}
    return schema


def _with_note(description: str, words: str, schema: JsonObject) -> str:
    if not schema:
        return description
    text = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"{description}\n{words} this JSON Schema: {text}".lstrip()
