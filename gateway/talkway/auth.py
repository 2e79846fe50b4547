"""Turns a token into an `Actor`."""

import time
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any
from urllib.parse import unquote

import jwt
from pydantic import ValidationError
from starlette.requests import HTTPConnection

from talkway.base.errors import first_fault
from talkway.claims import RESTRICTING, Claims, as_list, read_claims, tool_claims
from talkway.config.auth import AuthConfig, each_of
from talkway.conversation.actor import Actor
from talkway.jwks import KeySet
from talkway_protocol.base import JsonObject, Role
from talkway_protocol.errors import TalkwayError

_ALGORITHM = "HS256"
_CLOCK_SKEW_S = 60
_LONGEST_TOKEN = 64 * 1024
_TENANT_HEADER = "Talkway-Tenant"
_OWN_KEY_ID = "talkway"
"""The `kid` of a token that uses Talkway's claim names, and not the identity provider's."""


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
            header, payload = await self._decode(token)
            own = (header["alg"], header.get("kid")) == (_ALGORITHM, _OWN_KEY_ID)
            claims = read_claims(payload, self._config, own=own)
        except jwt.InvalidIssuerError:
            raise _unauthorized("The token is bad: its iss isn't auth.issuer.") from None
        except jwt.MissingRequiredClaimError:
            raise _unauthorized(
                "The token is bad: it has no iss. Sign it with iss set to auth.issuer."
            ) from None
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
            claims=tool_claims(payload, self._config) or None,
            agent=claims.agent,
            tenants=claims.tenants,
            expires_at=claims.exp,
        )

    async def authenticate(self, request: HTTPConnection) -> Actor:
        actor = await self.verify(bearer_token(request.headers.get("authorization", "")))
        tenant = request.headers.get(_TENANT_HEADER)
        return actor.acting_for(tenant and unquote(tenant))

    async def _decode(self, token: str) -> tuple[JsonObject, JsonObject]:
        """The header and payload of a token that is signed by our issuer, for us."""
        config = self._config
        key, algorithm = await self._key_for(token)
        decoded = jwt.decode_complete(
            token,
            key,
            [algorithm],
            # `exp` gets no leeway, since a socket is closed at that moment. Ids may be numbers.
            {"verify_aud": False, "verify_exp": False, "verify_sub": False, "verify_jti": False},
            issuer=config.issuer,
            leeway=_CLOCK_SKEW_S,
        )
        if config.audience:
            _require_audience(decoded["payload"], config)
        return decoded["header"], decoded["payload"]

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


def _require_audience(payload: JsonObject, config: AuthConfig) -> None:
    for name in config.audience_claims:
        held = payload.get(name)
        if any(each in each_of(config.audience) for each in as_list(held)):
            return
    names = " or ".join(config.audience_claims)
    if any(payload.get(name) for name in config.audience_claims):
        raise _unauthorized(f"The token is bad: its {names} isn't in auth.audience.")
    raise _unauthorized(
        f"The token is bad: it has no {names}. Sign it with {names} set to auth.audience, "
        "or name the claim that it has in auth.audience_claim."
    )


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def sign_token(secret: str, sub: str, role: Role, lifetime_s: float = 3600, **claims: Any) -> str:
    """An HS256 token. `claims` are Talkway's, such as `tenant`, `name` and `agent`, or your own.

    Where the settings have an issuer and an audience, give those too, as `iss` and `aud`.
    """
    return _sign(secret, lifetime_s, {"sub": sub, "role": role} | claims)


def sign_as_configured(config: AuthConfig, lifetime_s: float, claims: JsonObject) -> str:
    """An HS256 token with the issuer and audience that `config` expects."""
    if not config.secret:
        raise TalkwayError(
            "invalid",
            "Signing a token needs auth.secret, which may be set beside jwks_url. Give the gateway "
            "and this command the same TALKWAY_AUTH__SECRET; make one with: openssl rand -hex 32",
        )
    # An older node reads mapped names alone, and must not miss what restricts the token.
    payload = {config.claims[n]: claims.get(n) for n in RESTRICTING if n in config.claims} | claims
    payload["iss"] = next(iter(each_of(config.issuer)), None)
    payload[config.audience_claims[0]] = next(iter(each_of(config.audience)), None)
    token = _sign(config.secret.get_secret_value(), lifetime_s, payload)
    read = read_claims(jwt.decode(token, options={"verify_signature": False}), config, own=True)
    for name in ("role", *RESTRICTING):
        if claims.get(name) and as_list(getattr(read, name)) != as_list(claims[name]):
            message = f"auth.claims.{name} would give this token another {name} than it asks for."
            raise TalkwayError("invalid", message)
    return token


def _sign(secret: str, lifetime_s: float, claims: JsonObject) -> str:
    payload = {"exp": round(time.time() + lifetime_s)}
    payload |= {name: value for name, value in claims.items() if value is not None}
    Claims.model_validate(payload)
    return jwt.encode(payload, secret, _ALGORITHM, {"kid": _OWN_KEY_ID})


def _unauthorized(message: str) -> TalkwayError:
    return TalkwayError("unauthorized", message)
