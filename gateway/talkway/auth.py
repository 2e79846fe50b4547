"""Turns a token into an `Actor`."""

import time
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Annotated, Any

import jwt
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError
from starlette.requests import HTTPConnection

from talkway.base.errors import first_fault
from talkway.config.auth import AuthConfig
from talkway.conversation.actor import Actor
from talkway.jwks import KeySet
from talkway_protocol.base import JsonObject, Role, not_minted
from talkway_protocol.errors import TalkwayError

_ALGORITHM = "HS256"
_CLOCK_SKEW_S = 60
_LONGEST_TOKEN = 64 * 1024


_Text = Annotated[str, StringConstraints(max_length=256, pattern=r"^[^\x00]*$")]


class Claims(BaseModel, coerce_numbers_to_str=True):
    """What Talkway reads of a token."""

    sub: Annotated[_Text, Field(min_length=1), AfterValidator(not_minted)]
    role: Role
    exp: float = Field(allow_inf_nan=False, lt=1e11)
    tenant: _Text = ""
    name: _Text | None = None
    groups: tuple[str, ...] = ()
    conversations: tuple[str, ...] | None = None


class Authenticator:
    def __init__(self, config: AuthConfig) -> None:
        self._config = config
        self._keys = config.jwks_url and KeySet(str(config.jwks_url), config.jwks_refresh_s)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._keys.kept_current() if self._keys else nullcontext()

    async def verify(self, token: str) -> Actor:
        """Raises `TalkwayError` unless `token` is good."""
        if not token:
            raise _unauthorized("A token is missing.")
        if len(token) > _LONGEST_TOKEN:
            raise _unauthorized(f"A token may have {_LONGEST_TOKEN} characters.")
        try:
            payload = await self._payload_of(token)
            claims = Claims.model_validate(_in_our_words(payload, self._config))
        except jwt.PyJWTError as error:
            raise _unauthorized(f"The token is bad: {error}") from None
        except ValidationError as error:
            raise _unauthorized(f"The token is bad: {first_fault(error)}") from None
        if claims.exp <= time.time():
            raise _unauthorized("The token has expired.")
        return Actor(
            id=claims.sub,
            role=claims.role,
            tenant=claims.tenant,
            name=claims.name,
            groups=claims.groups,
            conversations=claims.conversations,
            claims={n: payload[n] for n in self._config.tool_claims if n in payload} or None,
            expires_at=claims.exp,
        )

    async def authenticate(self, request: HTTPConnection) -> Actor:
        return await self.verify(bearer_token(request.headers.get("authorization", "")))

    async def _payload_of(self, token: str) -> JsonObject:
        config = self._config
        key, algorithm = await self._key_for(token)
        return jwt.decode(
            token,
            key,
            [algorithm],
            # `exp` gets no leeway, since a socket is closed at that moment.
            {"verify_aud": bool(config.audience), "verify_exp": False},
            audience=config.audience,
            issuer=config.issuer,
            leeway=_CLOCK_SKEW_S,
        )

    async def _key_for(self, token: str) -> tuple[jwt.PyJWK | str, str]:
        """A token may choose among the keys, but the key alone says how it is checked."""
        secret = self._config.secret
        if self._keys:
            header = jwt.get_unverified_header(token)
            if not (secret and header.get("alg") == _ALGORITHM):
                if not (key := await self._keys.find(header.get("kid"))):
                    raise _unauthorized("The token is bad: its issuer publishes no such key.")
                return key, key.algorithm_name
        assert secret
        return secret.get_secret_value(), _ALGORITHM


def _in_our_words(payload: JsonObject, config: AuthConfig) -> JsonObject:
    found = payload | {ours: _look_up(payload, theirs) for ours, theirs in config.claims.items()}
    role = found.get("role")
    if config.roles:
        held = role if isinstance(role, list) else [role]
        role = next((ours for theirs, ours in config.roles.items() if theirs in held), None)
    found["role"] = role or config.default_role
    return {name: value for name, value in found.items() if value is not None}


def _look_up(claims: Any, name: str) -> Any:
    """A claim's name may have dots of its own, as a URL does."""
    if not isinstance(claims, dict):
        return None
    outer, dot, inner = name.partition(".")
    return claims.get(name) if name in claims or not dot else _look_up(claims.get(outer), inner)


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def sign_token(secret: str, sub: str, role: Role, lifetime_s: float = 3600, **claims: Any) -> str:
    """An HS256 token. `claims` are `tenant`, `name`, `groups`, `conversations` or your own."""
    given = {name: value for name, value in claims.items() if value is not None}
    payload = {"sub": sub, "role": role, "exp": round(time.time() + lifetime_s), **given}
    Claims.model_validate(payload)
    return jwt.encode(payload, secret, _ALGORITHM)


def sign_as_configured(config: AuthConfig, lifetime_s: float, claims: JsonObject) -> str:
    """An HS256 token with the issuer, audience and names that `config` expects."""
    assert config.secret
    given = {name: value for name, value in claims.items() if value is not None}
    given["exp"] = round(time.time() + lifetime_s)
    role = Claims.model_validate(given).role
    if config.roles:
        given["role"] = next((word for word, ours in config.roles.items() if ours == role), None)
        if given["role"] is None and role != config.default_role:
            raise TalkwayError("invalid", f"auth.roles gives nobody the role {role}.")
    renamed = {theirs: given.pop(ours, None) for ours, theirs in config.claims.items()}
    payload = given | renamed | {"iss": config.issuer, "aud": config.audience}
    payload = {name: value for name, value in payload.items() if value is not None}
    return jwt.encode(payload, config.secret.get_secret_value(), _ALGORITHM)


def _unauthorized(message: str) -> TalkwayError:
    return TalkwayError("unauthorized", message)
