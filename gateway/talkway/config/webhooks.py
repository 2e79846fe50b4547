import base64
from typing import Annotated, Literal

from pydantic import Field, HttpUrl, SecretStr, field_validator

from talkway.config.section import AnyCase, Seconds, Section
from talkway.config.tools import Secret

WebhookEvent = Literal[
    "wait.opened",
    "wait.closed",
    "conversation.escalated",
    "conversation.deleted",
    "customer.waiting",
    "feedback.given",
    "run.completed",
    "run.failed",
]

_DEFAULT_EVENTS: tuple[WebhookEvent, ...] = ("wait.opened", "conversation.escalated", "run.failed")
"""It never grows: a receiver that pages someone for each event must get no new kind unasked."""

_SHORTEST_KEY = 24
"""In bytes, as Standard Webhooks asks."""


def _decoded(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


class WebhookConfig(Section):
    """One `[[webhooks]]` table."""

    url: HttpUrl
    secret: Secret
    events: tuple[Annotated[WebhookEvent, AnyCase], ...] = Field(
        default=_DEFAULT_EVENTS, min_length=1
    )
    waiting_after_s: Seconds = 300
    """How long a customer waits for a person before `customer.waiting`."""
    timeout_s: float = Field(default=10, gt=0, le=30)
    give_up_after_s: Seconds = 24 * 3600

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr) -> SecretStr:
        if len(_decoded(secret)) < _SHORTEST_KEY:
            raise ValueError(
                f"needs {_SHORTEST_KEY} or more bytes in base64; "
                "make one with: echo whsec_$(openssl rand -base64 32)"
            )
        return secret

    @property
    def key(self) -> bytes:
        return _decoded(self.secret)
