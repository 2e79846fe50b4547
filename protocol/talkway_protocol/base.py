"""What every wire object shares: camelCase names, ids, roles and JSON."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel

from talkway_protocol.privacy import EVERYONE, Audience, Derived, Erasable, Kept, Private

PROTOCOL_VERSION = 1
MINTED_PREFIX = "tw_"
"""Starts every id that Talkway makes up, and no id that a client chooses."""

ID_PATTERN = r"[A-Za-z0-9._:-]{1,128}"

Id = Annotated[str, StringConstraints(pattern=f"^{ID_PATTERN}$")]
JsonObject = dict[str, Any]
Role = Literal["viewer", "user", "operator", "agent", "app"]


def not_minted(chosen_id: str) -> str:
    if chosen_id.startswith(MINTED_PREFIX):
        raise ValueError(f"only Talkway's own ids start with {MINTED_PREFIX}")
    return chosen_id


class WireModel(BaseModel):
    """Immutable, snake_case in Python and camelCase on the wire.

    Unknown fields are ignored, as a client must. The gateway forbids them when it parses a command.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def to_wire(self) -> JsonObject:
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)


class Classified(WireModel):
    """A record or a piece of one. Each field has one of the types of `privacy`."""

    audiences: ClassVar[frozenset[Audience]] = EVERYONE
    """Who gets it at all."""


class Author(Classified):
    id: Kept[str]
    """The token's `sub`."""
    role: Kept[Role | Literal["system"]]
    """`system` is the hub itself. No token has that role."""
    name: Kept[str | None] = None


class Principal(Author):
    """The person on whose authority a run acts."""

    claims: Private[JsonObject | None] = None
    """The claims of their token that the settings allow-list."""


class Usage(Classified):
    prompt_tokens: Kept[int] = 0
    """All input, cached or not. Zero means unknown."""
    completion_tokens: Kept[int] = 0
    cached_tokens: Kept[int | None] = None
    """The part of `prompt_tokens` that the provider read from its cache."""


class Failure(Classified):
    """Why a run or a compaction failed."""

    code: Kept[str]
    message: Erasable[str]
    """Safe to show to anyone in the conversation. Empty once its record is redacted."""
    detail: Derived[str | None] = None
    """A provider's own words, which may quote the request. Users never get them."""
    resets_at: Kept[datetime | None] = None
    """With `budget_exceeded`."""
