import re
from typing import Annotated, Any, Literal

from pydantic import Field, HttpUrl, JsonValue

from talkway.config.section import AnyCase, ApiKey, Seconds, Section
from talkway.context.spec import window_of

Api = Literal["chat-completions", "responses", "anthropic"]

LEAST_OUTPUT_TOKENS = 1024
"""The default output limit goes no lower, however full the window is."""
_ANSWERS_SHARE = 8
_ONLY_IN_CHAT = re.compile(
    r"audio|\w+_penalty|logit_bias|logprobs|max_(completion_)?tokens|modalities|n|prediction"
    r"|reasoning_effort|response_format|seed|stop|stream_options|verbosity|web_search_options"
)


def _default_api(settings: dict[str, Any]) -> Api:
    """OpenAI's newer models can't both reason and call tools on Chat Completions."""
    url = settings.get("base_url")
    is_openai = url and f".{url.host}".endswith(".api.openai.com")
    extras = settings.get("extra_body", ())
    needs_chat = settings.get("accepts_audio") or any(map(_ONLY_IN_CHAT.fullmatch, extras))
    return "responses" if is_openai and not needs_chat else "chat-completions"


class ModelConfig(Section):
    """`[model]`, and `[summarizer]` once it has inherited from it."""

    base_url: HttpUrl
    name: str = Field(min_length=1)
    api_key: ApiKey = None
    context_window: int | None = None
    """In tokens. Without a positive figure, 128,000 is assumed."""
    max_output_tokens: int = Field(default=32_000, ge=1)
    """Includes reasoning. Unless it is set, it gives way to the window and to the provider."""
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
    api: Annotated[Api, AnyCase] = Field(default_factory=_default_api)

    @property
    def least_output_tokens(self) -> int:
        """What every input must leave of the window."""
        is_set = "max_output_tokens" in self.model_fields_set
        return self.max_output_tokens if is_set else LEAST_OUTPUT_TOKENS

    @property
    def reserved_output_tokens(self) -> int:
        """What history must leave of the window."""
        return self._bounded(window_of(self.context_window) // _ANSWERS_SHARE)

    @property
    def input_room(self) -> int:
        return window_of(self.context_window) - self.reserved_output_tokens

    def output_limit(self, input_tokens: int, window: int) -> int:
        """The rest of the window, even if the input takes twice what it was estimated at."""
        free = window - input_tokens
        reserved = min(window // _ANSWERS_SHARE, free)
        return self._bounded(max(free - max(input_tokens, LEAST_OUTPUT_TOKENS), reserved))

    def _bounded(self, tokens: int) -> int:
        return max(self.least_output_tokens, min(tokens, self.max_output_tokens))
