"""`/v1/ws`: `hello`, then commands until the socket or its token ends."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from itertools import count

from starlette.types import Receive, Scope, Send

from talkway.auth import Authenticator
from talkway.conversation.actor import AGENTS, Actor
from talkway.conversation.manage import may_create, may_delete
from talkway.hub import SERVICES, Frame, Hub
from talkway.transport.connection import Connection
from talkway.transport.connections import Connections
from talkway.transport.decoding import decode_command, decode_hello, plain_chunk, refusal_of
from talkway_protocol.acks import RefreshAck
from talkway_protocol.base import PROTOCOL_VERSION
from talkway_protocol.commands import Refresh
from talkway_protocol.errors import CloseCode, TalkwayError
from talkway_protocol.frames import Heartbeat, Welcome

_HEARTBEAT = Frame(Heartbeat())
_COMMANDS_IN_ONE_TURN = 32
_LONG_FRAME = 16 * 1024


class SocketEndpoint:
    def __init__(
        self, hub: Hub, connections: Connections, auth: Authenticator, heartbeat_s: float
    ) -> None:
        self.hub = hub
        self.auth = auth
        self.heartbeat_s = heartbeat_s
        self.limits = hub.limits
        self._connections = connections
        self._wire_limits = self.limits.to_wire()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._connections.accept(
            scope, receive, send, self.limits.frame_bytes
        ) as connection:
            if actor := await self._greet(connection):
                await _Handler(self, connection, actor).serve()

    async def _greet(self, connection: Connection) -> Actor | None:
        late = (CloseCode.BAD_PROTOCOL, f"No hello within {self.limits.hello_s:g} s.")
        timer = asyncio.get_running_loop().call_later(self.limits.hello_s, connection.close, *late)
        data = await connection.receive()
        timer.cancel()
        if data is None:
            return None
        try:
            hello = decode_hello(data)
            if hello.protocol != PROTOCOL_VERSION:
                raise TalkwayError("invalid", f"protocol: this gateway speaks {PROTOCOL_VERSION}.")
            actor = await self.auth.verify(hello.token)
        except TalkwayError as error:
            connection.close(_close_code_of(error), error.message)
            return None
        welcome = Welcome(
            actor=actor.author,
            heartbeat_s=self.heartbeat_s,
            limits=self._wire_limits,
            expires_at=_expiry_of(actor),
            tenant=actor.tenant,
            groups=list(actor.groups),
            conversations=None if actor.conversations is None else list(actor.conversations),
            may_create=may_create(actor, self.hub.rules),
            may_delete=may_delete(actor, self.hub.rules),
            may_redact=actor.role in self.hub.rules.redact_roles,
            traces=True if self.hub.traces else None,
        )
        connection.send(Frame(welcome))
        return actor


class _Handler:
    __slots__ = ("_connection", "_endpoint", "_expiry", "_heartbeat", "_session")

    def __init__(self, endpoint: SocketEndpoint, connection: Connection, actor: Actor) -> None:
        self._endpoint = endpoint
        self._connection = connection
        self._session = endpoint.hub.session(actor, connection)
        self._expiry = self._close_on_expiry(actor)
        self._beat()

    async def serve(self) -> None:
        if self._session.actor.role in AGENTS:
            self._connection.shortcut = self._take_chunk
        try:
            for number in count(1):
                if (data := await self._connection.receive()) is None:
                    return
                await self._take(data)
                # A full read buffer never makes `receive` wait, and others need their turn.
                if number % _COMMANDS_IN_ONE_TURN == 0 or len(data) > _LONG_FRAME:
                    await asyncio.sleep(0)
        finally:
            self._connection.shortcut = None
            self._expiry.cancel()
            self._heartbeat.cancel()
            self._session.close()

    def _take_chunk(self, data: bytes) -> bool:
        chunk = plain_chunk(data)
        return chunk is not None and self._session.worker.continue_draft(*chunk)

    async def _take(self, data: bytes) -> None:
        hub, actor = self._endpoint.hub, self._session.actor
        try:
            if actor.role in SERVICES:
                refresh = self._submit(data)
            else:
                refresh = await hub.throttle(actor).run(partial(self._submit, data))
            if refresh:
                await self._refresh(refresh)
        except TalkwayError as error:
            self._connection.send(Frame(await hub.throttle(actor).finish(refusal_of(data, error))))

    def _submit(self, data: bytes) -> Refresh | None:
        """Returns the one command that isn't for the hub."""
        command = decode_command(data, self._endpoint.limits.json_depth)
        if isinstance(command, Refresh):
            return command
        self._session.submit(command)
        return None

    async def _refresh(self, command: Refresh) -> None:
        self._endpoint.hub.charge(self._session.actor)
        actor = await self._endpoint.auth.verify(command.token)
        self._session.change_actor(actor)
        self._expiry.cancel()
        self._expiry = self._close_on_expiry(actor)
        ack = RefreshAck(id=command.id, expires_at=_expiry_of(actor), groups=list(actor.groups))
        self._connection.send(Frame(ack))

    def _close_on_expiry(self, actor: Actor) -> asyncio.TimerHandle:
        assert actor.expires_at
        expired = (CloseCode.BAD_TOKEN, "The token has expired.")
        left_s = actor.expires_at - time.time()
        return asyncio.get_running_loop().call_later(left_s, self._connection.close, *expired)

    def _beat(self) -> None:
        quiet, self._connection.quiet = self._connection.quiet, True
        if quiet:
            self._connection.send(_HEARTBEAT)
        interval_s = self._endpoint.heartbeat_s / 2
        self._heartbeat = asyncio.get_running_loop().call_later(interval_s, self._beat)


def _close_code_of(error: TalkwayError) -> CloseCode:
    if error.retryable:
        return CloseCode.TRY_AGAIN
    return CloseCode.BAD_TOKEN if error.code == "unauthorized" else CloseCode.BAD_PROTOCOL


def _expiry_of(actor: Actor) -> datetime:
    assert actor.expires_at
    return datetime.fromtimestamp(actor.expires_at, UTC)
