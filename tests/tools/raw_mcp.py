"""An MCP server that is written without an SDK, so that a test says what its every byte is.

Each tool replies with the text of its argument `result`, or else with the request that it got.
"""

import json
import sys
import uuid

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.routing import Route

SAY = {"name": "say", "inputSchema": {"type": "object"}}


def answer(text, tools):
    request = json.loads(text)
    if "id" not in request:
        return None
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
            result = json.dumps({"protocolVersion": "2025-06-18", **about})
        case "tools/list":
            result = json.dumps({"tools": tools})
        case "tools/call":
            echo = json.dumps({"content": [{"type": "text", "text": f"Got {text}"}]})
            result = request["params"]["arguments"].get("result", echo)
        case _:
            error = {"code": -32601, "message": "Method not found"}
            return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error})
    return f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}'


class RawServer:
    def __init__(self, tools=(SAY,), *, events=False, refusal=None):
        self.tools, self.calls, self.handshakes = list(tools), [], 0
        self.after_running = None
        """A reply that takes the place of a call's result."""
        self._events, self._refusal = events, refusal or Response(status_code=400)
        self._session = None
        routes = [Route("/mcp", self._handle, methods=["POST"])]
        self.app = Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, 1)])

    def restart(self):
        self._session = None

    async def _handle(self, request):
        text = (await request.body()).decode()
        method = json.loads(text).get("method")
        if method == "initialize":
            self._session, self.handshakes = uuid.uuid4().hex, self.handshakes + 1
        elif request.headers.get("mcp-session-id", "") != self._session:
            return Response(status_code=400) if method == "server/discover" else self._refusal
        if method == "tools/call":
            self.calls.append(text)
            if self.after_running:
                return self.after_running
        if (reply := answer(text, self.tools)) is None:
            return Response(status_code=202)
        headers = {"mcp-session-id": self._session}
        if self._events:
            return Response(f"data: {reply}\r\n\r\n", 200, headers, "text/event-stream")
        return Response(reply, 200, headers, "application/json")


if __name__ == "__main__":
    print("A banner, which is no message.", flush=True)
    for line in sys.stdin:
        if reply := answer(line, [SAY]):
            print(reply, flush=True)
