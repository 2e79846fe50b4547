from typing import Annotated, Literal, Self

from pydantic import Field, HttpUrl, SecretStr, field_validator, model_validator

from talkway.config.section import AnyCase, Seconds, Section
from talkway_protocol.base import Role

_SHORTEST_SECRET = 32

ClaimName = Literal["sub", "role", "tenant", "name", "groups", "conversations"]
_Filled = Annotated[str, Field(min_length=1)]


class AuthConfig(Section):
    """`[auth]`"""

    secret: SecretStr | None = None
    """Signs and checks HS256 tokens."""
    jwks_url: HttpUrl | None = None
    """Where an identity provider publishes the keys of its tokens. Needs `issuer`, `audience`."""
    jwks_refresh_s: Seconds = 300
    """How soon a key that the provider has withdrawn stops counting. A new one counts at once."""
    issuer: _Filled | None = None
    """What every token's `iss` must be."""
    audience: _Filled | None = None
    """What every token's `aud` must be or list."""
    claims: dict[ClaimName, _Filled] = {}
    """For a claim of Talkway's, the token's own name for it. Dots reach into objects."""
    roles: dict[str, Annotated[Role, AnyCase]] = {}
    """The role for each value of the role claim. Of several, the first listed here counts."""
    default_role: Annotated[Role | None, AnyCase] = None
    """For a token that has no role, or none that `roles` lists. Without it, that is refused."""
    users_create: bool = True
    """Whether a user's first write creates a conversation."""
    tool_claims: tuple[str, ...] = ()
    """The claims of a principal's token that tools and agents are told."""

    @field_validator("secret")
    @classmethod
    def _is_long_enough(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and len(secret.get_secret_value().encode()) < _SHORTEST_SECRET:
            raise ValueError(
                f"needs {_SHORTEST_SECRET} bytes or more; make one with: openssl rand -hex 32"
            )
        return secret or None

    @model_validator(mode="after")
    def _can_check_a_token(self) -> Self:
        if not (self.secret or self.jwks_url):
            raise ValueError(
                "needs a secret or a jwks_url: set auth.secret, or TALKWAY_AUTH__SECRET"
            )
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError(
                "jwks_url needs issuer and audience, or a token for any other service would pass"
            )
        return self
