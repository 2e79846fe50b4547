from pydantic import Field, HttpUrl

from talkway.config.section import ApiKey, Section


class EmbeddingsConfig(Section):
    """`[embeddings]`: a server with OpenAI's `/embeddings`."""

    base_url: HttpUrl
    name: str = Field(min_length=1)
    api_key: ApiKey = None
    timeout_s: float = Field(default=2, gt=0, le=30)
    """The longest that a turn waits for its request's vector."""
