from typing import Annotated, Literal, Self

from pydantic import Field, HttpUrl, model_validator

from talkway.config.section import AnyCase, Section
from talkway.config.tools import FunctionName, Headers, SigningSecret
from talkway.conversation.screening import HookEvent


class HookConfig(Section):
    """One `[[hooks]]` table."""

    on: Annotated[HookEvent, AnyCase]
    url: HttpUrl | None = None
    headers: Headers = Field(default_factory=dict)
    signing_secret: SigningSecret | None = None
    function: FunctionName | None = None
    timeout_s: float = Field(default=2, gt=0, le=30)
    on_error: Annotated[Literal["refuse", "allow"], AnyCase] = "refuse"

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if bool(self.url) == bool(self.function):
            raise ValueError("a hook needs either a url or a function")
        if self.function and (self.headers or self.signing_secret):
            raise ValueError("headers and a signing_secret go with a url")
        return self
