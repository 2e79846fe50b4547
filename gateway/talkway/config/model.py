from typing import Annotated, Literal

from pydantic import Field, HttpUrl, SecretStr

from talkway.config.section import AnyCase, Seconds, Section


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
    temperature: float | None = None
    timeout_s: Seconds = 120
    """The longest silence of the provider, before or within its answer."""
    hosted_compaction: bool = False
    """Whether this Responses route really compacts. A 200 doesn't prove it."""
    chain_responses: bool = False
    """Whether to let a Responses route store turns, and send `previous_response_id`."""
