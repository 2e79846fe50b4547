import json

import pytest
from jsonschema import Draft202012Validator

from talkway.agent.tools.specs import spec_of
from talkway.config.tools import ToolConfig

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def spec(parameters):
    config = ToolConfig(name="a", description="Does a.", parameters=parameters)
    before = json.dumps(config.parameters)
    told = spec_of(config)
    Draft202012Validator.check_schema(told.parameters)
    assert json.dumps(config.parameters) == before
    return told


def argument(schema, **root):
    return spec({"properties": {"a": schema}, **root}).parameters["properties"]["a"]


def test_a_schema_that_providers_take_is_unchanged():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    properties = {
        "pattern": {"type": "string", "pattern": r"^(?:[A-Z\-]{3}|\d+)$"},
        "id": {"anyOf": [TEXT, {"const": {"pattern": "(?=", "type": "array"}}]},
        "first": {"$ref": "#/$defs/Node"},
    }
    schema = {"type": "object", "properties": properties, "required": [], "$defs": {"Node": node}}
    assert (spec(schema).parameters, spec(schema).description) == (schema, "Does a.")


@pytest.mark.parametrize("schema", [None, {}, {"type": "object"}, {"enum": [{}]}, {"not": False}])
def test_the_root_is_an_object_with_properties(schema):
    assert spec(schema).parameters == {"type": "object", "properties": {}}


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
def test_branches_at_the_root_are_merged_and_told_in_words(keyword):
    by_id = {"properties": {"by": {"const": "id"}, "id": NUMBER}, "required": ["by", "id"]}
    by_name = {"properties": {"by": {"const": "name"}, "name": TEXT}, "required": ["by", "name"]}
    told = spec({keyword: [by_id, {"$ref": "#/definitions/N"}], "definitions": {"N": by_name}})
    by = {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert told.parameters == {
        "type": "object",
        "properties": {"by": by, "id": NUMBER, "name": TEXT},
        "required": ["by"],
        "$defs": {"N": by_name},
    }
    assert json.loads(told.description.partition(": ")[2]) == {
        keyword: [by_id, {"$ref": "#/$defs/N"}]
    }


def test_a_reference_at_the_root_and_into_a_merged_branch_still_lead_somewhere():
    first = {"properties": {"a": TEXT}, "required": ["a"]}
    second = {"properties": {"b": {"$ref": "#/allOf/0/properties/a"}}, "required": ["b"]}
    for schema in (
        {"allOf": [first, second]},
        {"$ref": "#/$defs/Both", "$defs": {"Both": {"properties": {"a": TEXT, "b": TEXT}}}},
    ):
        parameters = spec(schema).parameters
        assert not parameters.keys() & {"allOf", "$ref"}
        assert Draft202012Validator(parameters).is_valid({"a": "", "b": ""})
        assert not Draft202012Validator(parameters).is_valid({"a": "", "b": 1})


@pytest.mark.parametrize(
    "pattern",
    [
        r"^\p{L}+$",
        r"^(?!\.).+$",
        r"^(?<y>\d)\k<y>$",
        r"^(a)\1$",
        "^[a[b]$",
        "^[^]$",
        r"^[\w-.]$",
        "a",
    ],
)
def test_a_pattern_that_some_provider_refuses_moves_to_the_description(pattern):
    told = argument({"type": "string", "pattern": pattern, "description": "A name."})
    assert told.keys() == {"type", "description"}
    assert told["description"].startswith("A name.\n")
    assert json.dumps(pattern) in told["description"]
    keyed = argument({"patternProperties": {pattern: TEXT}, "additionalProperties": False})
    assert ("patternProperties" in keyed, keyed["additionalProperties"]) == (False, True)


def test_an_array_has_items_and_an_object_has_properties():
    assert argument({"type": ["array", "null"]}) == {"type": ["array", "null"], "items": {}}
    assert argument({"type": "array", "items": {"type": "object"}})["items"] == {
        "type": "object",
        "properties": {},
        "additionalProperties": True,
    }


def test_an_older_draft_is_put_in_todays_words():
    draft4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
    pair = {"type": "array", "items": [TEXT, {"minimum": 0, "exclusiveMinimum": True}]}
    assert argument(pair | {"additionalItems": False}, **draft4) == {
        "type": "array",
        "prefixItems": [TEXT, {"exclusiveMinimum": 0}],
        "items": {},
        "maxItems": 2,
    }


def test_an_argument_whose_name_anthropic_refuses_is_told_in_words():
    properties = {"$filter": TEXT, "top": NUMBER}
    told = spec(
        {"properties": properties, "required": [*properties], "additionalProperties": False}
    )
    assert told.parameters == {
        "type": "object",
        "properties": {"top": NUMBER},
        "required": ["top"],
        "additionalProperties": True,
    }
    assert '{"properties":{"$filter":{"type":"string"}},"required":["$filter"]}' in told.description
