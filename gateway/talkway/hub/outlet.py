"""How the hub reaches a client."""

from typing import Protocol

from pydantic_core import to_json

from talkway_protocol.base import JsonObject, WireModel


class Frame:
    """Built once, and shared by everyone who gets it."""

    __slots__ = ("_data", "body", "encoded")

    def __init__(self, body: WireModel | JsonObject) -> None:
        self.body = body
        """A reply is a plain object; any other frame is its model."""
        self._data: bytes | None = None
        self.encoded: bytes | None = None
        """Where a transport keeps its own form of the frame, for the next socket."""

    @property
    def data(self) -> bytes:
        if self._data is None:
            self._data = to_json(self.body, exclude_none=True)
        return self._data


class Outlet(Protocol):
    def send(self, frame: Frame) -> None:
        """Never waits and never raises. An outlet that falls too far behind closes itself."""

    @property
    def congested(self) -> bool:
        """Whether `drain` would wait."""

    async def drain(self) -> None:
        """Returns when there is room for a replay's next frame, or the outlet has closed."""


class NoOutlet:
    """For a caller that only wants replies."""

    congested = False

    def send(self, frame: Frame) -> None:
        pass

    async def drain(self) -> None:
        pass
