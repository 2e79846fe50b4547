"""Asks OpenAI's `/embeddings`, or a server like it, for the vectors of texts."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from talkway.agent.providers import failures
from talkway.agent.providers.dialect import bearer
from talkway.agent.providers.endpoint import Endpoint
from talkway.agent.providers.interface import ProviderError
from talkway.config.embeddings import EmbeddingsConfig
from talkway.indexing.vectors import Vector

TIMEOUT_S = 60
"""A server may have to load its model first. A turn doesn't wait that long."""

_PROBE = "This is a connection test."
_SHORTEST_CUT = 200


class _Item(BaseModel):
    index: int = 0
    embedding: Annotated[list[FiniteFloat], Field(min_length=1)]


class _Reply(BaseModel):
    data: list[_Item]


class Embeddings:
    """Its calls raise `ProviderError` if the server is down, or would refuse any text."""

    def __init__(self, config: EmbeddingsConfig) -> None:
        self.dimensions = 0
        """Of the latest reply."""
        self._name = config.name
        self._endpoint = Endpoint(config.base_url, config.api_key, bearer, TIMEOUT_S)

    def model(self, dimensions: int) -> str:
        """Vectors can be compared only if this is the same."""
        return f"{self._name}/{dimensions}"

    async def probe(self) -> None:
        await self._ask([_PROBE])

    async def vectors(self, texts: Sequence[str]) -> list[Vector | None]:
        """None for a text that is refused. Servers' limits differ, so it halves what is too much.

        Any refusal may be about length: llama.cpp answers 500 to a text past its batch size.
        """
        try:
            return [*await self._ask(texts)] if texts else []
        except ProviderError as error:
            if error.blame is None:
                raise
        if half := len(texts) // 2:
            return await self.vectors(texts[:half]) + await self.vectors(texts[half:])
        if len(text := texts[0].strip()) > _SHORTEST_CUT:
            return await self.vectors([text[: len(text) // 2]])
        await self.probe()
        return [None]

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _ask(self, texts: Sequence[str]) -> list[Vector]:
        body = {"model": self._name, "input": texts}
        async with self._endpoint.post("embeddings", body) as response:
            reply = await response.read()
        try:
            items = sorted(_Reply.model_validate_json(reply).data, key=lambda item: item.index)
        except ValidationError:
            items = []
        if len(items) != len(texts) or len({len(item.embedding) for item in items}) != 1:
            broken = failures.broken("it doesn't have one vector for each text")
            broken.blame = "unclear"  # A model may overflow on one text.
            raise broken
        self.dimensions = len(items[0].embedding)
        return [item.embedding for item in items]
