"""Gives the index's passages their vectors. It follows the index, so nothing waits for it."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import structlog

from talkway.agent.inputs.loader import Snapshot
from talkway.agent.inputs.semantic import SemanticSearch
from talkway.agent.providers import ProviderError, ProviderTimeout
from talkway.agent.providers.embeddings import TIMEOUT_S
from talkway.data import upkeep
from talkway.files import Files
from talkway.hub import Hub
from talkway.indexing.passages import Text, origins_under, passage, text_of_part
from talkway.indexing.vectors import signs
from talkway_protocol.errors import TalkwayError
from talkway_store import Key, Store, StoreUnavailable, Unembedded

log = structlog.get_logger()

RETRY_S = 10
HOLD_MS = 2 * TIMEOUT_S * 1000
"""A batch that fails is tried again this much later, and others have their turn meanwhile."""
_LARGEST_BATCH = 32


class _File(NamedTuple):
    name: tuple[Key, str, Text]
    words: str


class Embedder:
    def __init__(self, semantic: SemanticSearch, store: Store, hub: Hub, files: Files) -> None:
        self._semantic = semantic
        self._embeddings = semantic.embeddings
        self._store = store
        self._hub = hub
        self._files = files
        self._batch = _LARGEST_BATCH
        self._last_file: _File | None = None

    async def run(self) -> None:
        while True:
            try:
                # No passage is held until the server answers, and its dimensions are known.
                await self._embeddings.probe()
                while True:
                    await self._embed_waiting()
                    await asyncio.sleep(upkeep.PAUSE_S)
            except ProviderError as error:
                self._semantic.note_failure(error.message)
            except StoreUnavailable:
                pass  # The upkeep reports it.
            except Exception as error:
                log.error("embedding_failed", exc_info=error)
            await asyncio.sleep(RETRY_S)

    async def _embed_waiting(self) -> None:
        try:
            while await self._embed_batch():
                await asyncio.sleep(0)
        except ProviderTimeout:
            # A server that is too slow for a batch would be so for each retry of it.
            self._batch = max(self._batch // 2, 1)
            raise
        finally:
            self._last_file = None  # Its text may be erased meanwhile, and must not stay in memory.

    async def _embed_batch(self) -> bool:
        """False if there was nothing to do."""
        model = self._embeddings.model(self._embeddings.dimensions)
        texts = await self._take_texts(model)
        asked = {each: text for each, text in texts.items() if text.strip()}
        made = dict(zip(asked, await self._embeddings.vectors([*asked.values()]), strict=True))
        # The reply may have other dimensions than the one before.
        by_model = defaultdict[str, dict[Unembedded, bytes | None]](dict)
        for each in texts:
            if vector := made.get(each):
                by_model[self._embeddings.model(len(vector))][each] = signs(vector)
            else:
                by_model[model][each] = None
                if each in asked:
                    log.warning("passage_not_embedded", **each.key._asdict(), seq=each.seq)
        for name, vectors in by_model.items():
            await self._store.put_vectors(name, vectors)
        return bool(texts)

    async def _take_texts(self, model: str) -> dict[Unembedded, str]:
        by_log = defaultdict[Key, list[Unembedded]](list)
        for each in await self._store.take_unembedded(model, self._batch, HOLD_MS):
            by_log[each.key].append(each)
        texts: dict[Unembedded, str] = {}
        for key, passages in by_log.items():
            with suppress(TalkwayError, StoreUnavailable):  # The other logs may be readable.
                texts |= await self._texts(key, passages)
        return texts

    async def _texts(self, key: Key, passages: Sequence[Unembedded]) -> dict[Unembedded, str]:
        """From the log as it is now, since the index lags. Empty if a model may not get it."""
        with self._hub.holding(key) as live:
            await live.sync()
            settings = Snapshot.of(live).settings
            records = await live.log.pick({each.seq for each in passages if not each.is_replaced})
        origins, texts = origins_under(settings), dict.fromkeys(passages, "")
        for each in sorted(passages):
            record = records.get(each.seq)
            if record and (text := text_of_part(record, each.part)) and text.origin in origins:
                texts[each] = passage(await self._read(key, record.id, text), each.part)
        return texts

    async def _read(self, key: Key, record: str, text: Text) -> str:
        """The last file is kept, since a large one has passages for a thousand batches."""
        if text.file_id is None:
            return text.words
        name = (key, record, text)
        if not (self._last_file and self._last_file.name == name):
            self._last_file = _File(name, await text.read(partial(self._files.text, key)))
        return self._last_file.words
