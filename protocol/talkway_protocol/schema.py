"""The protocol's JSON Schema, generated from the models."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from talkway_protocol.base import PROTOCOL_VERSION, JsonObject
from talkway_protocol.commands import Command, Hello
from talkway_protocol.frames import ServerFrame
from talkway_protocol.model_input import ModelInput

_ROOTS: dict[str, Any] = {
    "ClientFrame": Annotated[Hello | Command, Field(discriminator="type")],
    "ServerFrame": ServerFrame,
    "ModelInputReply": ModelInput,
}


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        # A tag has a default for Python's sake, but the wire must always carry it.
        is_tag = field.get("validation_alias") in ("type", "kind")
        return is_tag or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> JsonObject:
    roots, definitions = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(root)) for name, root in _ROOTS.items()],
        schema_generator=_Generator,
    )
    return {
        "$schema": _Generator.schema_dialect,
        "title": f"Talkway protocol {PROTOCOL_VERSION}",
        "description": "The gateway refuses unknown fields. Clients must ignore them.",
        "anyOf": [{"$ref": "#/$defs/ClientFrame"}, {"$ref": "#/$defs/ServerFrame"}],
        "$defs": {name: root for (name, _), root in roots.items()} | definitions["$defs"],
    }
