"""How the hub reaches a client."""

from typing import Protocol

import orjson
from pydantic_core import to_json

from talkway_protocol.base import JsonObject, WireModel
from talkway_protocol.frames import Delta


class Frame:
    """Built once, and shared by everyone who gets it."""

    __slots__ = ("_body", "_data", "encoded")

    def __init__(self, body: WireModel | JsonObject) -> None:
        self._body = body
        self._data: bytes | None = None
        self.encoded: bytes | None = None
        """Where a transport keeps its own form of the frame, for the next socket."""

    @property
    def body(self) -> WireModel | JsonObject:
        """An `error` is a plain object; any other frame is its model."""
        return self._body

    @property
    def data(self) -> bytes:
        if self._data is None:
            self._data = to_json(self._body, exclude_none=True)
        return self._data


class DeltaFrame(Frame):
    """Makes its model only on request: that would be a tenth of a token's whole cost."""

    __slots__ = ("fields",)

    def __init__(self, channel: str, message: str, part: int, part_type: str, text: str) -> None:
        self.fields: JsonObject = {
            "channel": channel,
            "type": "delta",
            "message": message,
            "part": part,
            "partType": part_type,
            "text": text,
        }
        self._body = self.fields
        self._data = orjson.dumps(self.fields)
        self.encoded = None

    @property
    def body(self) -> Delta:
        if not isinstance(self._body, Delta):
            self._body = Delta.model_validate(self._body)
        return self._body


class Encoded(Frame):
    """Bytes in another protocol's form, for a connection to carry."""

    __slots__ = ()

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.encoded = None


class Outlet(Protocol):
    def send(self, frame: Frame) -> None:
        """Never waits and never raises. An outlet that falls too far behind closes itself."""

    @property
    def congested(self) -> bool:
        """Whether `drain` would wait."""

    async def drain(self) -> None:
        """Returns when there is room for a replay's next frame, or the outlet has closed."""

    def close(self, code: int, reason: str = "") -> None:
        """Sends the client away, to try another node."""


class NoOutlet:
    """For a caller that only wants replies."""

    congested = False

    def send(self, frame: Frame) -> None:
        pass

    async def drain(self) -> None:
        pass

    def close(self, code: int, reason: str = "") -> None:
        pass
