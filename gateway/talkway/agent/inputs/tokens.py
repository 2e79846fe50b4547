"""Counts with tiktoken once its vocabulary has loaded, and by bytes until then."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable

import structlog

from talkway.config.context import Tokenizer
from talkway.context.counting import BY_BYTES, Counter

log = structlog.get_logger()

# A long run of one character makes tiktoken slow, and then panic.
_SLICE_CHARACTERS = 8192
_PATIENCE_S = 5
_CACHED_COUNTS = 100_000


class Tokens:
    def __init__(self, tokenizer: Tokenizer | None) -> None:
        self.counter = BY_BYTES
        # tiktoken downloads what it lacks, and a gateway doesn't reach out unless it is asked to.
        default = "o200k_base" if os.environ.get("TIKTOKEN_CACHE_DIR") else "bytes"
        self._tokenizer = tokenizer or default
        # A daemon, since the download has no timeout and must not keep the process alive.
        self._loader = threading.Thread(target=self._load, name="tiktoken", daemon=True)

    def start(self) -> None:
        self._loader.start()

    async def loaded(self) -> None:
        """Gives the vocabulary a few seconds. A running gateway never waits for it."""
        await asyncio.to_thread(self._loader.join, _PATIENCE_S)

    def _load(self) -> None:
        if self._tokenizer == "bytes":
            return
        try:
            import tiktoken

            encode = tiktoken.get_encoding(self._tokenizer).encode_ordinary
        except Exception as error:
            log.warning("tokenizer_unavailable", name=self._tokenizer, error=type(error).__name__)
        else:
            self.counter = Counter("tiktoken", functools.partial(_count, encode, {}))


def _count(encode: Callable[[str], list[int]], counts: dict[int, int], text: str) -> int:
    """Each turn counts much the same texts. They are remembered by hash, so none is kept."""
    tokens = counts.get(hash(text))
    if tokens is None:
        starts = range(0, len(text), _SLICE_CHARACTERS)
        tokens = sum(len(encode(text[start : start + _SLICE_CHARACTERS])) for start in starts)
        if len(counts) >= _CACHED_COUNTS:
            counts.clear()
        counts[hash(text)] = tokens
    return tokens
