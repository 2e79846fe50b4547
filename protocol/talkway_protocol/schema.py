"""The protocol's JSON Schema, generated from the models.

Beside the types, it publishes the rules that clients share with the gateway, as `x-` keywords.
"""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from talkway_protocol.acks import ACKS
from talkway_protocol.base import PROTOCOL_VERSION, Classified, JsonObject
from talkway_protocol.commands import Command, Hello
from talkway_protocol.erasure import blank_of
from talkway_protocol.frames import ServerFrame
from talkway_protocol.model_input import ModelInput
from talkway_protocol.privacy import policies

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

    def model_schema(self, schema: Any) -> JsonObject:
        generated, model = super().model_schema(schema), schema["cls"]
        if model in ACKS:
            generated["x-ack"] = ACKS[model].__name__
        if issubclass(model, Classified):
            generated["x-seenBy"] = sorted(model.audiences)
            for name, field in model.model_fields.items():
                generated["properties"][field.alias or name] |= _policy_keywords(model, name)
        return generated


def _policy_keywords(model: type[Classified], name: str) -> JsonObject:
    """Only what differs from a field that all see and that is never erased."""
    policy, keywords = policies(model)[name], dict[str, Any]()
    if not policy.seen_by >= model.audiences:
        keywords["x-seenBy"] = sorted(policy.seen_by)
    if policy.users_if_visible:
        keywords["x-usersIfVisible"] = True
    if policy.erased != "never":
        keywords["x-erased"] = policy.erased
        if (blank := blank_of(model.model_fields[name])) is not None:
            keywords["x-blank"] = blank
    if policy.remnant is not None:
        keywords["x-remnant"] = policy.remnant
    return keywords


def json_schema() -> JsonObject:
    acks = {ack.__name__: ack for ack in ACKS.values()}
    roots, definitions = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(root)) for name, root in (_ROOTS | acks).items()],
        schema_generator=_Generator,
    )
    return {
        "$schema": _Generator.schema_dialect,
        "title": f"Talkway protocol {PROTOCOL_VERSION}",
        "description": "The gateway refuses unknown fields. Clients must ignore them.",
        "anyOf": [{"$ref": "#/$defs/ClientFrame"}, {"$ref": "#/$defs/ServerFrame"}],
        "$defs": {name: root for (name, _), root in roots.items()} | definitions["$defs"],
    }
