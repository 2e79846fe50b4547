"""An identity provider's public keys, kept current while it rotates them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx
import orjson
import structlog
from jwt import PyJWK, PyJWTError

from talkway.base.clock import monotonic
from talkway.base.streams import read_at_most
from talkway.base.tasks import Tasks
from talkway_protocol.errors import TalkwayError

log = structlog.get_logger()

_TIMEOUT_S = 5
_PAUSE_S = 1
"""Between two fetches, however many tokens name a key that doesn't exist."""
_MOST_BYTES = 1024 * 1024
_PUBLIC_KEY_TYPES = ("RSA", "EC", "OKP")


class KeysUnavailable(Exception):
    """The message is a few words that quote nothing, so it may be logged."""


class KeySet:
    def __init__(self, url: str, refresh_s: float) -> None:
        self._url = url
        self._refresh_s = refresh_s
        self._keys: list[PyJWK] = []
        self._tasks = Tasks()
        self._turn = asyncio.Lock()
        self._next_fetch: asyncio.Task[bool] | None = None
        self._rests_until = 0.0

    @asynccontextmanager
    async def kept_current(self) -> AsyncIterator[None]:
        """Doesn't wait for the provider, whose outage must not keep a node from starting."""
        async with httpx.AsyncClient() as self._http:
            self._fetch_soon()
            self._tasks.every(self._refresh_s, self._fetch_soon)
            try:
                yield
            finally:
                await self._tasks.stop()

    async def find(self, key_id: str | None) -> PyJWK | None:
        """A known key needs no request, also during an outage. Raises `TalkwayError`."""
        if not self._known(key_id) and not await asyncio.shield(self._fetch_soon()):
            raise TalkwayError("unavailable", "The token's key can't be fetched. Try again.")
        return self._known(key_id)

    def _known(self, key_id: str | None) -> PyJWK | None:
        if key_id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == key_id), None)

    def _fetch_soon(self) -> asyncio.Task[bool]:
        """Callers share a fetch until it begins: one that has begun may miss the newest key."""
        self._next_fetch = self._next_fetch or self._tasks.spawn(self._fetch())
        return self._next_fetch

    async def _fetch(self) -> bool:
        async with self._turn:
            await asyncio.sleep(self._rests_until - monotonic())
            self._next_fetch, self._rests_until = None, monotonic() + _PAUSE_S
            try:
                self._keys = await fetch_keys(self._http, self._url)
            except KeysUnavailable as error:
                log.warning("jwks_unavailable", cause=str(error))
                return False
            return True


async def fetch_keys(http: httpx.AsyncClient, url: str) -> list[PyJWK]:
    """The published keys that can check a signature. Raises `KeysUnavailable`."""
    try:
        async with asyncio.timeout(_TIMEOUT_S), http.stream("GET", url, timeout=None) as response:
            if response.status_code != 200:
                raise KeysUnavailable(f"status {response.status_code}")
            body = await read_at_most(response.aiter_bytes(), _MOST_BYTES)
    except (httpx.HTTPError, TimeoutError) as error:
        raise KeysUnavailable(type(error).__name__) from error
    if body is None:
        raise KeysUnavailable(f"over {_MOST_BYTES} bytes")
    return _signing_keys(body)


def _signing_keys(document: bytes) -> list[PyJWK]:
    try:
        entries = [dict(entry) for entry in orjson.loads(document)["keys"]]
    except (ValueError, TypeError, KeyError):
        raise KeysUnavailable("not a JSON Web Key Set") from None
    keys = []
    for entry in entries:
        # A published symmetric key would let every reader sign.
        if entry.get("kty") in _PUBLIC_KEY_TYPES and entry.get("use", "sig") == "sig":
            with suppress(PyJWTError, ValueError, TypeError, NotImplementedError):
                keys.append(PyJWK(entry))
    return keys
