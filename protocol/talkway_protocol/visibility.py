"""What an audience sees. Every path from the log to a client goes through here."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from talkway_protocol.base import Classified
from talkway_protocol.erasure import blank_of
from talkway_protocol.privacy import Audience, models_in, policies

_C = TypeVar("_C", bound=Classified)


def seen_by(audience: Audience, model: _C) -> _C | None:
    return masked(audience, model) if audience in model.audiences else None


def all_seen_by(audience: Audience, models: Iterable[_C]) -> list[_C]:
    return [masked(audience, model) for model in models if audience in model.audiences]


def masked(audience: Audience, model: _C) -> _C:
    """`model` without the fields, and the items of its lists, that aren't for `audience`."""
    mask = _mask_for(type(model), audience, getattr(model, "visible", False))
    changes = {name: blank for name, blank in mask.blanks if getattr(model, name) != blank}
    for name in mask.nested:
        if isinstance(value := getattr(model, name), list):
            changes[name] = all_seen_by(audience, value)
        elif value is not None:
            changes[name] = seen_by(audience, value)
    return model.model_copy(update=changes) if changes else model


class _Mask(NamedTuple):
    blanks: list[tuple[str, Any]]
    """The hidden fields, and what stands in their place."""
    nested: list[str]
    """The shown fields in which something else may be hidden."""


@cache
def _mask_for(model: type[Classified], audience: Audience, visible: bool) -> _Mask:
    mask = _Mask([], [])
    for name, policy in policies(model).items():
        field = model.model_fields[name]
        if audience not in policy.seen_by and not (visible and policy.users_if_visible):
            mask.blanks.append((name, blank_of(field)))
        elif any(_hides_something(inner, audience) for inner in models_in(field.annotation)):
            mask.nested.append(name)
    return mask


def _hides_something(model: type, audience: Audience) -> bool:
    if not issubclass(model, Classified):
        return False
    return audience not in model.audiences or any(_mask_for(model, audience, False))
