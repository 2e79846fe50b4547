"""The token that the socket and the HTTP requests share."""

import inspect
from collections.abc import Awaitable, Callable

TokenSource = str | Callable[[], str | Awaitable[str]]


class Tokens:
    def __init__(self, source: TokenSource) -> None:
        self._source = source
        self._token: str | None = None

    @property
    def renewable(self) -> bool:
        return callable(self._source)

    async def get(self) -> str:
        if self._token is None:
            token = self._source() if callable(self._source) else self._source
            # A token read from a file often ends in a newline.
            self._token = (await token if inspect.isawaitable(token) else token).strip()
        return self._token

    def discard(self) -> None:
        """The next `get` asks the source again."""
        self._token = None
