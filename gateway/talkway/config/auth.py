from typing import Self

from pydantic import SecretStr, field_validator, model_validator

from talkway.config.section import Section

_SHORTEST_SECRET = 32


class AuthConfig(Section):
    """`[auth]`"""

    secret: SecretStr | None = None
    """Signs and checks HS256 tokens."""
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
        return secret

    @model_validator(mode="after")
    def _can_check_a_token(self) -> Self:
        if not self.secret:
            raise ValueError("needs a secret: set auth.secret, or TALKWAY_AUTH__SECRET")
        return self
