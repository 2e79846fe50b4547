from typing import Annotated, Literal

from pydantic import Field, HttpUrl, JsonValue, SecretStr, field_validator

from talkway.config.section import AnyCase, Seconds, Section, fit_for_a_header


class ModelConfig(Section):
    """`[model]`, and `[summarizer]` once it has inherited from it."""

    api: Annotated[Literal["chat-completions", "responses", "anthropic"], AnyCase] = (
        "chat-completions"
    )
    base_url: HttpUrl
    name: str = Field(min_length=1)
    api_key: SecretStr | None = None
    context_window: int | None = None
    """In tokens. Without a positive figure, 128,000 is assumed."""
    max_output_tokens: int = Field(default=1024, ge=1)
    temperature: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    reasoning_effort: Annotated[str | None, AnyCase] = None
    """Turns reasoning on, in the provider's own word for how much: `low`, `high` and so on."""
    accepts_images: bool = True
    accepts_audio: bool = False
    """A model that can't take a file is told that there is one, and isn't sent it."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """Top-level fields for every generation request. They replace Talkway's own."""
    max_retries: int = Field(default=3, ge=0, le=20)
    timeout_s: Seconds = 120
    """The longest silence of the provider, before or within its answer."""
    hosted_compaction: bool = False
    """Whether this Responses route really compacts. A 200 doesn't prove it."""
    chain_responses: bool = False
    """Whether to let a Responses route store turns, and send `previous_response_id`."""

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        return (key and fit_for_a_header(key)) or None
