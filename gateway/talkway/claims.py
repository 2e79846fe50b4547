"""Reads a verified token's claims, in the names and shapes that its issuer uses.

An unreadable claim is ignored if it grants or labels. If it restricts, the token is refused.
"""

import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticSerializationError, to_json

from talkway.base.unicode import mend
from talkway.config.auth import AuthConfig, ClaimName
from talkway.conversation.actor import EVERY_TENANT
from talkway_protocol.base import ID_PATTERN, JsonObject, Role, not_minted
from talkway_protocol.errors import TalkwayError

RESTRICTING: tuple[ClaimName, ...] = ("sub", "tenant", "conversations")

_LONGEST_TEXT = 256
_SPACE_SEPARATED = ("scope", "scp")
"""Anywhere else a space is part of a name: "Former Admins" is not "Admins"."""
_OUR_WORDS: dict[str, Role] = {
    role: role for role in ("viewer", "user", "agent", "operator", "app")
}
"""The least powerful first, since the first that a token holds counts."""
_UNREADABLE = object()


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _text_if_whole(value: Any) -> Any:
    """A float is left to be refused: two long ids could round to the same one."""
    return str(value) if type(value) is int else value


_Text = Annotated[
    str,
    StringConstraints(max_length=_LONGEST_TEXT, pattern=r"^[^\x00]*$"),
    BeforeValidator(_text_if_whole),
]
_Texts = Annotated[
    tuple[Annotated[str, BeforeValidator(_text_if_whole)], ...],
    BeforeValidator(lambda value: value if value == "" else as_list(value)),
]


class Claims(BaseModel):
    """What Talkway reads of a token."""

    sub: Annotated[_Text, Field(min_length=1), AfterValidator(not_minted)]
    role: Role
    exp: float = Field(allow_inf_nan=False, lt=1e11)
    tenant: _Text = ""
    name: _Text | None = None
    groups: _Texts = ()
    conversations: _Texts | None = None


class VerifiedClaims(Claims):
    """Adds two that are ignored if malformed, since an issuer may use these names for its own."""

    agent: str | None = None
    tenants: tuple[str, ...] = ()


def read_claims(payload: JsonObject, config: AuthConfig, *, own: bool) -> VerifiedClaims:
    """Raises `ValidationError` or `TalkwayError`.

    An `own` token was signed for Talkway, so Talkway's names count where the issuer's are absent.
    """

    def claim(ours: ClaimName) -> Any:
        value = _look_up(payload, config.claims.get(ours, ours))
        return payload.get(ours) if own and value is None else value

    found: JsonObject = {name: claim(name) for name in RESTRICTING}
    for name in RESTRICTING:
        theirs = config.claims.get(name, name)
        # OpenID Connect's way to say that a claim exists, and must be fetched from elsewhere.
        is_elsewhere = found[name] is None and _look_up(payload, f"_claim_names.{theirs}")
        if found[name] is _UNREADABLE or is_elsewhere:
            raise TalkwayError("unauthorized", f"The token is bad: its {theirs} can't be read.")
    match found["tenant"]:
        case [only] if only:
            found["tenant"] = only
    role, agent = _role(payload, config, own=own), claim("agent")
    tenants = _names(claim("tenants")) if role == "agent" else []
    # A worker for some tenants has no business in the unnamed one.
    if found["tenant"] is None and tenants and EVERY_TENANT not in tenants:
        found["tenant"] = tenants[0]
    found |= {
        "exp": payload.get("exp"),
        "role": role,
        "agent": agent if isinstance(agent, str) and re.fullmatch(ID_PATTERN, agent) else None,
        "tenants": tenants,
        "name": _display_name(claim("name")),
        "groups": _names(claim("groups"), config.claims.get("groups")),
    }
    return VerifiedClaims.model_validate({name: v for name, v in found.items() if v is not None})


def tool_claims(payload: JsonObject, config: AuthConfig) -> JsonObject:
    """Leaves out a value with half of a surrogate pair, which no record can hold."""
    told = {}
    for name in config.tool_claims:
        with suppress(KeyError, PydanticSerializationError):
            to_json(payload[name])
            told[name] = payload[name]
    return told


def _role(payload: JsonObject, config: AuthConfig, *, own: bool) -> Role:
    theirs = config.claims.get("role", "role")
    value = _look_up(payload, theirs)
    # With a table, only its words count: a provider's "agent" may well be a person.
    role = _first_held(config.roles or _OUR_WORDS, [value, *_names(value, theirs)])
    if own and (theirs == "role" or not role):
        role = _first_held(_OUR_WORDS, [payload.get("role")]) or role
    if role := role or config.default_role:
        return role
    raise TalkwayError(
        "unauthorized",
        f"The token is bad: a known role is required in {theirs}. "
        "List its role in auth.roles, or set auth.default_role.",
    )


def _first_held(table: dict[str, Role], held: list[Any]) -> Role | None:
    return next((role for word, role in table.items() if word in held), None)


def _names(value: Any, claim: str | None = None) -> list[str]:
    """The names in a claim: one, a list of them, or an object's keys."""
    if isinstance(value, dict):
        value = [name for name, held in value.items() if held is True or isinstance(held, dict)]
    elif isinstance(value, str) and claim in _SPACE_SEPARATED:
        value = value.split()
    names = map(_text_if_whole, as_list(value))
    return [name for name in names if name and isinstance(name, str) and name == mend(name)]


def _display_name(value: Any) -> str | None:
    name = _text_if_whole(value)
    return mend(name)[:_LONGEST_TEXT] or None if isinstance(name, str) else None


def _look_up(claims: Any, name: str) -> Any:
    """A dot goes into an object, or is part of a name, as in a URL. None if it is absent."""
    if not isinstance(claims, dict):
        return None if claims is None else _UNREADABLE
    if name in claims:
        return claims[name]
    outers = sorted((outer for outer in claims if name.startswith(f"{outer}.")), key=len)
    inside = (_look_up(claims[outer], name[len(outer) + 1 :]) for outer in outers)
    return next((value for value in inside if value is not None), None)
