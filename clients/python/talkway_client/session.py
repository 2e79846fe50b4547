"""Hands each frame to whoever waits for it, on whichever socket it comes."""

from typing import Protocol
from urllib.parse import urlsplit

from talkway_client.connection import Connection
from talkway_client.http import Http
from talkway_client.outbox import Outbox
from talkway_client.tokens import Tokens, TokenSource
from talkway_client.wire import log
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, ClaimLost, Error, Offer, ServerFrame

_SECURE = {"http": "", "ws": "", "https": "s", "wss": "s"}


class Receiver(Protocol):
    """A subscription or a claim."""

    def _reconnected(self) -> None: ...
    def _receive(self, frame: ServerFrame) -> None: ...
    def _end(self, error: TalkwayError) -> None: ...


class Session:
    def __init__(self, url: str, token: TokenSource, timeout: float) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in _SECURE or not parts.hostname:
            raise ValueError("the gateway's URL must look like http://host:port or https://host")
        path = parts.path.rstrip("/").removesuffix("/v1/ws")
        rest = f"{_SECURE[parts.scheme]}://{parts.netloc}{path}"
        tokens = Tokens(token)
        self.outbox = Outbox(timeout)
        self.http = Http(f"http{rest}", tokens, timeout)
        self.connection = Connection(f"ws{rest}/v1/ws", tokens, self.outbox, self)
        self.receivers: dict[str, Receiver] = {}
        """By channel, or by claim."""

    async def close(self) -> None:
        self.ended(TalkwayError("closed", "the client is closed"))
        await self.connection.close()
        await self.http.close()

    def opened(self) -> None:
        for receiver in list(self.receivers.values()):
            receiver._reconnected()

    def received(self, frame: ServerFrame) -> None:
        if isinstance(frame, Ack | Error) and frame.id:
            self.outbox.settle(frame)
        elif receiver := self.receivers.get(_addressee(frame)):
            receiver._receive(frame)
        elif isinstance(frame, Error) and frame.code != "claim_lost":
            log.warning("The gateway refused a frame: %s: %s", frame.code, frame.message)

    def ended(self, error: TalkwayError) -> None:
        for receiver in list(self.receivers.values()):
            receiver._end(error)
        self.outbox.close(error)


def _addressee(frame: ServerFrame) -> str:
    match frame:
        case Offer():
            return f"runs/{frame.agent}"
        case ClaimLost() | Error():
            return getattr(frame, "claim", "")
        case _:
            return getattr(frame, "channel", "")
