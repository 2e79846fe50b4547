"""Who sees a field, and when it is erased. Each field of a record says so with one of these types.

`visibility` and `erasure` act on them, and the schema publishes them for other clients.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel

Audience = Literal["user", "agent", "operator"]
"""Roles of one audience see the same of every record."""

EVERYONE: frozenset[Audience] = frozenset({"user", "agent", "operator"})
NOT_USERS: frozenset[Audience] = frozenset({"agent", "operator"})
NOT_AGENTS: frozenset[Audience] = frozenset({"user", "operator"})
OPERATORS: frozenset[Audience] = frozenset({"operator"})
NOBODY: frozenset[Audience] = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    seen_by: frozenset[Audience]
    erased: Literal["never", "with-record", "with-any-earlier"]
    """A model in a field that is never erased has policies of its own."""
    users_if_visible: bool = False
    """Users see it too, if its record is `visible`."""
    remnant: Any = None
    """What stands in its place once an earlier record is redacted."""


_KEPT = Policy(EVERYONE, "never")
_PRIVATE = Policy(NOT_USERS, "with-record")
_T = TypeVar("_T")

Kept = Annotated[_T, _KEPT]
"""Structure, such as an id, a status or a link. Nobody's words belong here."""
Erasable = Annotated[_T, Policy(EVERYONE, "with-record")]
"""What someone wrote for all to read."""
KeptPrivate = Annotated[_T, Policy(NOT_USERS, "never")]
"""Structure that users don't get."""
Private = Annotated[_T, _PRIVATE]
"""Content that users don't get."""
PrivateUnlessVisible = Annotated[_T, Policy(NOT_USERS, "with-record", users_if_visible=True)]
"""A tool's or a wait's content."""
Derived = Annotated[_T, Policy(NOT_USERS, "with-any-earlier")]
"""Made from earlier records, and so may repeat any of them."""
DerivedPublic = Annotated[_T, Policy(EVERYONE, "with-any-earlier")]
"""Derived, and for all to read."""

Checkpoint = Annotated[_T, Policy(NOT_USERS, "with-any-earlier", remnant={})]
"""Derived. It is blanked and not removed, since the state depends on whether there was one."""
Opaque = Annotated[_T, Policy(NOBODY, "with-any-earlier", remnant={})]
"""Derived, and for the model's provider alone. Its blank shows that a signature was lost."""

_TAGS = ("kind", "type")


def declared_policy(model: type[BaseModel], name: str) -> Policy | None:
    if name in _TAGS:
        return _KEPT
    return next((m for m in model.model_fields[name].metadata if isinstance(m, Policy)), None)


@cache
def policies(model: type[BaseModel]) -> Mapping[str, Policy]:
    """By field. One that nobody classified is private and erasable, so that it can't leak."""
    return {name: declared_policy(model, name) or _PRIVATE for name in model.model_fields}


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The models that a value of this type may be, or hold in a list."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
