"""One socket after another: opening, watching, refreshing and reconnecting."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime
from typing import Protocol

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from talkway_client.backoff import Backoff
from talkway_client.outbox import Outbox
from talkway_client.tokens import Tokens
from talkway_client.wire import build, decode, log
from talkway_protocol.acks import RefreshAck
from talkway_protocol.base import PROTOCOL_VERSION
from talkway_protocol.commands import Hello, Refresh
from talkway_protocol.errors import CloseCode, TalkwayError
from talkway_protocol.frames import Error, ServerFrame, Welcome

HANDSHAKE_S = 10.0
STABLE_AFTER_S = 30.0
"""Only a socket that lasted this long resets the backoff, or a flapping gateway gets no rest."""
MISSED_HEARTBEATS = 2
REFRESH_AHEAD_S = 60.0


class Listener(Protocol):
    def opened(self) -> None: ...
    def received(self, frame: ServerFrame) -> None: ...
    def ended(self, error: TalkwayError) -> None: ...


class Connection:
    welcome: Welcome

    def __init__(self, url: str, tokens: Tokens, outbox: Outbox, listener: Listener) -> None:
        self._url = url
        self._tokens = tokens
        self._outbox = outbox
        self._listener = listener
        self._socket: ClientConnection | None = None
        self._task: asyncio.Task[None] | None = None
        self._silent_beats = 0

    @property
    def connected(self) -> bool:
        return self._socket is not None

    @property
    def is_past_first_release(self) -> bool:
        """False for a gateway of release 0.1, which refuses the fields that came later."""
        return self.welcome.may_redact is not None

    async def open(self) -> None:
        """Makes one attempt, so that a wrong address or token shows at once."""
        await self._connect()
        self._task = asyncio.create_task(self._stay_connected())

    def drop(self) -> None:
        """Abandons the socket without a closing handshake. Another will follow."""
        if self._socket:
            self._socket.transport.abort()
            self._socket = None

    async def close(self) -> None:
        socket, self._socket = self._socket, None
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if socket:
            await socket.close()

    async def _stay_connected(self) -> None:
        backoff = Backoff()
        while True:
            opened_at = time.monotonic()
            try:
                error = await self._converse(self._socket) if self._socket else None
            finally:
                self.drop()
            if time.monotonic() - opened_at >= STABLE_AFTER_S:
                backoff = Backoff()
            while error is None or self._may_pass(error):
                log.info("Reconnecting after: %s", error)
                await asyncio.sleep(backoff.next_delay())
                if (error := await self._try_to_connect()) is None:
                    break
            else:
                self._listener.ended(error)
                return

    def _may_pass(self, error: TalkwayError) -> bool:
        return self._tokens.renewable if error.code == "unauthorized" else error.retryable

    async def _try_to_connect(self) -> TalkwayError | None:
        try:
            await self._connect()
        except TalkwayError as error:
            return error
        except Exception as error:
            log.warning("The token callback failed", exc_info=True)
            return TalkwayError("unavailable", f"no token: {type(error).__name__}")
        return None

    async def _connect(self) -> None:
        async with asyncio.timeout(self._outbox.timeout):
            hello = Hello(protocol=PROTOCOL_VERSION, token=await self._tokens.get())
        try:
            async with asyncio.timeout(HANDSHAKE_S):
                # The gateway bounds its frames, and heartbeats do the job of pings.
                socket = await connect(
                    self._url, max_size=None, ping_interval=None, compression=None, close_timeout=2
                )
                self.welcome = await self._greet(socket, hello)
        except (OSError, WebSocketException) as error:
            raise self._explain(error) from error
        self._socket = socket
        self._outbox.rewind(self.welcome)
        self._listener.opened()

    async def _greet(self, socket: ClientConnection, hello: Hello) -> Welcome:
        try:
            await socket.send(hello.to_json(), text=True)
            while not isinstance(frame := decode(await socket.recv()), Welcome):
                if isinstance(frame, Error):
                    log.warning("The gateway refused the connection: %s", frame.message)
        except BaseException:
            socket.transport.abort()
            raise
        return frame

    async def _converse(self, socket: ClientConnection) -> TalkwayError:
        """Works the socket until it is lost, and says why."""
        chores = [self._write(socket), self._watch(), self._keep_token_fresh()]
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            while True:
                frame = decode(await socket.recv())
                self._silent_beats = 0
                if frame:
                    self._listener.received(frame)
        except ConnectionClosed as closed:
            return self._explain(closed)
        except Exception as error:
            log.exception("Could not handle a frame")
            return TalkwayError("internal", f"could not handle a frame: {error!r}")
        finally:
            for task in tasks:
                task.cancel()

    async def _write(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                await socket.send(await self._outbox.next_frame(), text=True)

    async def _watch(self) -> None:
        """Counts beats and not seconds, so a blocked event loop doesn't pass for a dead socket."""
        self._silent_beats = 0
        while self._silent_beats <= MISSED_HEARTBEATS:
            await asyncio.sleep(self.welcome.heartbeat_s)
            self._silent_beats += 1
        log.info("The gateway has gone silent")
        self.drop()

    async def _keep_token_fresh(self) -> None:
        expires_at = self.welcome.expires_at
        backoff = Backoff()
        while expires_at and self._tokens.renewable:
            left = (expires_at - datetime.now(UTC)).total_seconds()
            # A skewed clock, or a callback that gives the old token, must not make this spin.
            await asyncio.sleep(max(left - REFRESH_AHEAD_S, left / 2, backoff.next_delay()))
            try:
                self._tokens.discard()
                command = build(Refresh, token=await self._tokens.get())
                renewed = (await self._outbox.request(command, RefreshAck)).expires_at
            except Exception:
                log.warning("Could not refresh the token", exc_info=True)
                continue
            if renewed > expires_at:
                backoff = Backoff()
            expires_at = renewed

    def _explain(self, error: Exception) -> TalkwayError:
        close = error.rcvd if isinstance(error, ConnectionClosed) else None
        if close and close.code == CloseCode.BAD_TOKEN:
            self._tokens.discard()
            return TalkwayError("unauthorized", close.reason or "the token was refused")
        if close and close.code == CloseCode.BAD_PROTOCOL:
            return TalkwayError("invalid", close.reason or "the gateway speaks another protocol")
        cause = str(error) or "timed out"
        return TalkwayError("unavailable", f"no connection to {self._url}: {cause}")
