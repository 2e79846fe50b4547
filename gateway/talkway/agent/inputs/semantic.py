"""Semantic search: scores passages by their vectors. In a failure, the words rank alone."""

import asyncio

import structlog

from talkway.agent.inputs.matching import in_time
from talkway.agent.providers import ProviderError
from talkway.agent.providers.embeddings import Embeddings
from talkway.base.clock import monotonic
from talkway.config.embeddings import EmbeddingsConfig
from talkway.indexing import ranking, vectors
from talkway.metrics import Metrics
from talkway_store import Posting, Scope, Store, StoreUnavailable

log = structlog.get_logger()

REST_S = 30
"""A circuit breaker: after a failure, turns don't ask the server for this long."""
_MOST_COMPARED = 5000
_REMEMBERED_RUNS = 256
_REQUEST_CHARACTERS = 1000


class SemanticSearch:
    def __init__(self, config: EmbeddingsConfig, store: Store, metrics: Metrics) -> None:
        self.embeddings = Embeddings(config)
        self._timeout_s = config.timeout_s
        self._store = store
        self._metrics = metrics
        self._failed_at = -float("inf")
        self._by_run: dict[object, dict[Posting, float]] = {}
        """An LRU cache."""

    async def nearest(self, scope: Scope, request: str, run: str | None) -> dict[Posting, float]:
        """A run keeps its first answer, even an empty one, so that its steps get the same."""
        if run is None:
            return await self._nearest(scope, request)
        key = scope.key, run, hash(request)
        if (found := self._by_run.pop(key, None)) is None:
            found = await self._nearest(scope, request)
        self._by_run[key] = found
        if len(self._by_run) > _REMEMBERED_RUNS:
            del self._by_run[next(iter(self._by_run))]
        return found

    def note_failure(self, cause: str) -> None:
        self._metrics.failed_embeddings.inc()
        if not self._is_resting():
            log.warning("embeddings_unavailable", advice=cause)
        self._failed_at = monotonic()

    def _is_resting(self) -> bool:
        return monotonic() < self._failed_at + REST_S

    async def _nearest(self, scope: Scope, request: str) -> dict[Posting, float]:
        if self._is_resting() or not (vector := await self._vector_of(request)):
            return {}
        model = self.embeddings.model(len(vector))
        try:
            stored = await in_time(self._store.vectors(scope, model, _MOST_COMPARED))
        except StoreUnavailable:
            return {}
        return vectors.nearest(vector, stored)

    async def _vector_of(self, request: str) -> vectors.Vector | None:
        text = ranking.both_ends(request, _REQUEST_CHARACTERS)
        try:
            async with asyncio.timeout(self._timeout_s):
                return (await self.embeddings.vectors([text]))[0]
        except TimeoutError:
            self.note_failure(f"No vector came within {self._timeout_s:g} s.")
        except ProviderError as error:
            self.note_failure(error.message)
        return None
