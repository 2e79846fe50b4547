import json
import re
import secrets
from collections.abc import Callable
from typing import Any

from websockets.frames import Opcode

from harness.waiting import free_port
from loadtests.compare.system import Publisher, System, install_programs
from loadtests.sockets import Socket, encode

_MESSAGE = re.compile(rb"MSG tokens\.[^\r]*\r\n([^\r]*)\r\n")


class Nats(System):
    """One server. A JetStream file keeps the tokens, and each subscriber has a push consumer."""

    def install(self) -> None:
        install_programs("nats-server")

    async def start(self) -> None:
        self._port = free_port()
        file = self.directory / "nats.conf"
        file.write_text(
            f"listen: 127.0.0.1:{free_port()}\n"
            f'jetstream {{ store_dir: "{self.directory}" }}\n'
            f"websocket {{ listen: 127.0.0.1:{self._port}, no_tls: true }}\n"
        )
        await self.start_server(["nats-server", "--config", file], self._port)
        stream = {"name": "TOKENS", "subjects": ["tokens.*"], "storage": "file"}
        await _request(await self._connect(), "STREAM.CREATE.TOKENS", stream)

    async def subscriber(self, conversation: str, place: int) -> Socket:
        socket, inbox = await self._connect(), f"inbox.{secrets.token_hex(4)}"
        socket.send(f"SUB {inbox} 1\r\n".encode())
        consumer = {
            "deliver_subject": inbox,
            "filter_subject": f"tokens.{conversation}",
            "ack_policy": "none",
            "mem_storage": True,
        }
        request = {"stream_name": "TOKENS", "config": consumer}
        await _request(socket, "CONSUMER.CREATE.TOKENS", request)
        return socket

    async def publisher(self, conversation: str, place: int) -> Publisher:
        def publication(number: int, text: str) -> bytes:
            message = f"PUB tokens.{conversation} {len(text)}\r\n{text}\r\n"
            return encode(message.encode(), Opcode.BINARY)

        return Publisher((await self._connect()).transport, publication)

    def reader(self) -> Callable[[bytes], str]:
        unread = b""

        def read(message: bytes) -> str:
            nonlocal unread
            found = list(_MESSAGE.finditer(unread := unread + message))
            unread = unread[found[-1].end() :] if found else unread
            return b"".join(match[1] for match in found).decode()

        return read

    async def _connect(self) -> Socket:
        socket = self.keep(await Socket.connect(f"http://127.0.0.1:{self._port}"))
        await socket.receive()
        socket.send(b'CONNECT {"verbose":false}\r\n')
        return socket


async def _request(socket: Socket, api: str, body: dict[str, Any]) -> None:
    inbox, data = f"reply.{secrets.token_hex(4)}", json.dumps(body)
    socket.send(f"SUB {inbox} 2\r\nPUB $JS.API.{api} {inbox} {len(data)}\r\n{data}\r\n".encode())
    while b"io.nats.jetstream" not in (reply := await socket.receive()):
        pass
    assert b'"error"' not in reply, reply
