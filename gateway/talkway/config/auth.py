import json
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from talkway.config.section import AnyCase, Seconds, Section
from talkway_protocol.base import Role

_SHORTEST_SECRET = 32

ClaimName = Literal["sub", "role", "tenant", "name", "groups", "conversations", "agent", "tenants"]
_Filled = Annotated[str, Field(min_length=1)]


def _one_or_more(value: object) -> object:
    """Of a variable, only a list is JSON: an audience may be all digits."""
    if isinstance(value, str) and value.startswith('["'):
        value = json.loads(value)
    values = value if isinstance(value, list | tuple) else [value]
    if value is None or (values and all(each and isinstance(each, str) for each in values)):
        return value
    raise ValueError("must be text in quotes, or a list of such, and not empty")


_OneOrMore = Annotated[str | tuple[str, ...] | None, NoDecode, BeforeValidator(_one_or_more)]


def each_of(setting: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (setting,) if isinstance(setting, str) else setting or ()


class AuthConfig(Section):
    """`[auth]`"""

    secret: SecretStr | None = None
    """Signs and checks HS256 tokens."""
    jwks_url: HttpUrl | None = None
    """Where an identity provider publishes the keys of its tokens. Needs `issuer`, `audience`."""
    jwks_refresh_s: Seconds = 300
    """How soon a key that the provider has withdrawn stops counting. A new one counts at once."""
    issuer: _OneOrMore = None
    """What every token's `iss` must be. Of several, any."""
    audience: _OneOrMore = None
    """What every token's audience claim must be or list. Of several, any."""
    audience_claim: _OneOrMore = None
    """The claim that is checked in place of `aud`, such as `client_id`. Of several, any."""
    claims: dict[ClaimName, _Filled] = {}
    """For a claim of Talkway's, the token's own name for it. Dots reach into objects."""
    roles: dict[str, Annotated[Role, AnyCase]] = {}
    """The role for each value of the role claim. Of several, the first listed here counts."""
    default_role: Annotated[Role | None, AnyCase] = None
    """For a token that has no known role. Without it, such a token is refused."""
    users_create: bool = True
    """Whether a user's first write creates a conversation."""
    users_delete: bool = False
    """Whether a user may delete a conversation that they own."""
    redact_roles: tuple[Annotated[Literal["operator", "app"], AnyCase], ...] = ("operator", "app")
    tool_claims: tuple[str, ...] = ()
    """The claims of a principal's token that tools and agents are told."""

    @property
    def audience_claims(self) -> tuple[str, ...]:
        return each_of(self.audience_claim or "aud")

    @field_validator("secret")
    @classmethod
    def _is_long_enough(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and len(secret.get_secret_value().encode()) < _SHORTEST_SECRET:
            raise ValueError(
                f"needs {_SHORTEST_SECRET} bytes or more; make one with: openssl rand -hex 32"
            )
        if secret and "-----BEGIN" in secret.get_secret_value():
            raise ValueError("is a PEM key, not a shared secret; for such keys, set jwks_url")
        return secret or None

    @model_validator(mode="after")
    def _can_check_a_token(self) -> Self:
        if not (self.secret or self.jwks_url):
            raise ValueError(
                "needs a secret or a jwks_url. If a gateway is running, use its secret, as in the "
                "terminal that started it. Otherwise make one with: "
                "export TALKWAY_AUTH__SECRET=$(openssl rand -hex 32)"
            )
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError(
                "jwks_url needs issuer and audience, or a token for any other service would pass. "
                "Where tokens have no aud, name another claim in audience_claim"
            )
        if self.audience_claim and not self.audience:
            raise ValueError("audience_claim needs an audience to compare it with")
        return self
