"""python-socketio with its Redis manager, which relays and stores nothing."""

import sys

import socketio
import uvicorn

port, url = sys.argv[1:]
server = socketio.AsyncServer(
    async_mode="asgi",
    client_manager=socketio.AsyncRedisManager(url),
    transports=["websocket"],
    async_handlers=False,  # Or one stream's tokens could overtake each other.
)


@server.event
async def join(sid: str, room: str) -> None:
    await server.enter_room(sid, room)


@server.event
async def token(sid: str, room: str, text: str) -> None:
    await server.emit("token", text, room=room)


uvicorn.run(
    socketio.ASGIApp(server), port=int(port), log_level="warning", ws_per_message_deflate=False
)
