"""Turns a token into an `Actor`."""

import time
from typing import Annotated, Any

import jwt
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError
from starlette.requests import HTTPConnection

from talkway.config.auth import AuthConfig
from talkway.conversation.actor import Actor
from talkway.faults import first_fault
from talkway_protocol.base import MINTED_PREFIX, Role
from talkway_protocol.errors import TalkwayError

_ALGORITHM = "HS256"


def _not_minted(sub: str) -> str:
    if sub.startswith(MINTED_PREFIX):
        raise ValueError(f"only Talkway's own ids start with {MINTED_PREFIX}")
    return sub


_Text = Annotated[str, StringConstraints(max_length=256, pattern=r"^[^\x00]*$")]


class Claims(BaseModel):
    """What Talkway reads of a token."""

    sub: Annotated[_Text, Field(min_length=1), AfterValidator(_not_minted)]
    role: Role
    exp: float = Field(allow_inf_nan=False, lt=1e11)
    tenant: _Text = ""
    name: _Text | None = None
    groups: tuple[str, ...] = ()
    conversations: tuple[str, ...] | None = None


class Authenticator:
    def __init__(self, config: AuthConfig) -> None:
        self._config = config

    async def verify(self, token: str) -> Actor:
        """Raises `TalkwayError` unless `token` is good."""
        if not token:
            raise _unauthorized("A token is missing.")
        assert self._config.secret
        secret = self._config.secret.get_secret_value()
        try:
            payload = jwt.decode(token, secret, [_ALGORITHM], {"verify_aud": False})
            claims = Claims.model_validate(payload)
        except jwt.ExpiredSignatureError:
            raise _unauthorized("The token has expired.") from None
        except jwt.InvalidTokenError as error:
            raise _unauthorized(f"The token is bad: {error}") from None
        except ValidationError as error:
            raise _unauthorized(f"The token is bad: {first_fault(error)}") from None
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


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def sign_token(secret: str, sub: str, role: Role, lifetime_s: float = 3600, **claims: Any) -> str:
    """An HS256 token. `claims` are `tenant`, `name`, `groups`, `conversations` or your own."""
    given = {name: value for name, value in claims.items() if value is not None}
    payload = {"sub": sub, "role": role, "exp": round(time.time() + lifetime_s), **given}
    Claims.model_validate(payload)
    return jwt.encode(payload, secret, _ALGORITHM)


def _unauthorized(message: str) -> TalkwayError:
    return TalkwayError("unauthorized", message)
