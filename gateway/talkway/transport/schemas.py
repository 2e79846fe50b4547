"""The JSON Schemas of the OpenAPI document, as the models appear on the wire."""

from collections import defaultdict
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from talkway_protocol.acks import ACKS
from talkway_protocol.base import JsonObject, WireModel


class Schemas:
    """Of requests, or of replies. `suffix` keeps apart the names of a model that is in both."""

    def __init__(self, mode: JsonSchemaMode, suffix: str = "") -> None:
        self._mode = mode
        self._suffix = suffix
        self._wanted = defaultdict[Any, JsonObject](dict)

    def of(self, kind: Any) -> JsonObject:
        """Empty until `resolve`, which generates all in one pass so that they share components."""
        return self._wanted[kind]

    def resolve(self) -> JsonObject:
        """Fills in what `of` has returned, and returns the components."""
        schemas, shared = TypeAdapter.json_schemas(
            [(kind, self._mode, TypeAdapter(kind)) for kind in self._wanted],
            ref_template="#/components/schemas/{model}" + self._suffix,
            schema_generator=_Generator,
        )
        for (kind, _), schema in schemas.items():
            self._wanted[kind].update(schema)
        return {name + self._suffix: schema for name, schema in shared["$defs"].items()}


class _Generator(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).lstrip("_")

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        if field.get("validation_alias") in ("type", "kind"):
            return True  # A tag's default is only for Python.
        is_left_out = self.mode == "serialization" and field["schema"]["type"] == "nullable"
        return not is_left_out and super().field_is_required(field, total)

    def ser_schema(self, schema: Any) -> None:
        """No model's own serializer changes its fields' types."""

    def default_schema(self, schema: Any) -> JsonObject:
        # A generated client may send the defaults, and in a request that changes only the given
        # fields, they would undo the others' values.
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> JsonObject:
        generated, model = super().model_schema(schema), schema["cls"]
        generated.pop("title", None)  # Generators would name both sides' classes after it.
        if self.mode == "serialization":
            generated.pop("additionalProperties", None)
        elif issubclass(model, WireModel):
            generated["additionalProperties"] = False
        if model in ACKS:
            generated["x-ack"] = ACKS[model].__name__
        return generated

    def dict_schema(self, schema: Any) -> JsonObject:
        generated = super().dict_schema(schema)
        # `patternProperties` would allow any other key, with any value.
        for pattern, values in generated.pop("patternProperties", {}).items():
            generated |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        return generated

    def enum_schema(self, schema: Any) -> JsonObject:
        generated = super().enum_schema(schema)
        del generated["title"]
        return generated
