"""Serves scripted replies to valid requests, and a 400 to all others."""

import asyncio
import contextlib
import inspect
import json
from collections import defaultdict, deque

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from harness.model import responses
from harness.model.offline import ROUTES, check, model_config, new_reply, stream_of
from harness.model.prompt import Rejected, TooLong, call_key, require
from harness.model.steps import Hold, HttpError, Pause, Say, Think
from harness.model.vendors import objection_to
from harness.serving import serving

APIS = tuple(ROUTES)
DEFAULT_ANSWER = "Hello from the mock model."
SUMMARY = {
    "goal": "Help the user.",
    "state": ["The mock model summarised the conversation."],
    "decisions": [],
    "actions": [],
    "evidence": [],
    "blockers": [],
    "nextStep": "Answer the latest message.",
}


class MockModel:
    def __init__(self, context_window=None, *, windows=None, hosted=True):
        self.context_window = context_window
        self.windows = windows or {}
        self.hosted = hosted
        """Whether the Responses route compacts. If not, it refuses each way of asking."""
        self.requests, self.headers, self.prompts, self.rejections = [], [], [], []
        self.objections = []
        """The valid prompts that a vendor's rule or `refuse` turned down."""
        self._rules = [objection_to]
        self.stored = {}
        """The items of each stored response, by its id. Clear it to lose the chains."""
        self._queues = defaultdict(deque)
        self._compactions = deque()
        self._responders = {}
        self._signed_calls = defaultdict(dict)
        self._answering = set()
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        server = serving(self._serve, interface="asgi3", lifespan="off", ws="none")
        self.base_url = await self._exits.enter_async_context(server) + "/v1"
        return self

    async def __aexit__(self, *_):
        for task in self._answering:
            task.cancel()
        await self._exits.aclose()

    def config(self, api="chat-completions", **settings):
        """A `ModelConfig` that points here."""
        defaults = {"base_url": self.base_url, "context_window": self.context_window}
        return model_config(api, **defaults | settings)

    def reply(self, *steps, model=None, json=False):
        """Queues the reply to one request."""
        self._queues[model or json].append(steps)

    def reply_to_compact(self, *steps):
        """Queues a `Hold` or an `HttpError` for one request to `/responses/compact`."""
        self._compactions.append(steps)

    def respond(self, function, *, model=None, json=False):
        """Has `function(prompt)` answer whenever no reply is queued."""
        self._responders[model or json] = function

    def refuse(self, rule):
        """Has `rule(prompt)` see each request first. A step that it returns is the whole reply."""
        self._rules.append(rule)

    async def _serve(self, scope, receive, send):
        request = Request(scope, receive)
        try:
            body = await request.json()
        except ClientDisconnect:
            return
        self.requests.append(body)
        self.headers.append(dict(request.headers))
        api = self._api_at(scope["path"])
        if api is None:
            await JSONResponse({"error": {"message": "Not found"}}, 404)(scope, receive, send)
            return
        try:
            prompt = self._accept(api, body, scope["path"] == responses.COMPACT_PATH)
        except Rejected as rejection:
            await self._reject(api, rejection)(scope, receive, send)
            return
        objection = next(filter(None, (rule(prompt) for rule in self._rules)), None)
        (self.objections if objection else self.prompts).append(prompt)
        answering = asyncio.create_task(self._answer(prompt, objection, scope, send))
        hanging_up = asyncio.create_task(receive())
        self._answering.add(answering)
        await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        self._answering.remove(answering)
        hanging_up.cancel()
        answering.cancel(_CLIENT_LEFT)
        with contextlib.suppress(asyncio.CancelledError):
            await answering

    def _api_at(self, path):
        if path == responses.COMPACT_PATH:
            return "responses" if self.hosted else None
        return next((api for api in APIS if path == ROUTES[api].PATH), None)

    def _accept(self, api, body, compacts):
        if compacts:
            require(not {"store", "stream"} & set(body), "compaction takes no store or stream")
        else:
            require(body.get("stream") is True, "the mock only streams")
        if api == "responses":
            body = self._with_stored_input(body)
        window = self.windows.get(body.get("model"), self.context_window)
        prompt = check(api, body, window, self._signed_calls[api, body.get("model")])
        if not self.hosted:
            if any(message.role == "compaction" for message in prompt.messages):
                raise _Unsupported("Cannot determine type of 'item'")
            if "context_management" in body:
                raise _Unsupported("Unknown parameter: 'context_management'.")
        return prompt

    def _with_stored_input(self, body):
        body = dict(body)
        if previous := body.pop("previous_response_id", None):
            if previous not in self.stored:
                raise _Unsupported(f"Previous response with id '{previous}' not found.")
            body["input"] = self.stored[previous] + body["input"]
        return body

    def _reject(self, api, rejection):
        if not isinstance(rejection, _Unsupported):
            self.rejections.append(str(rejection))
        route = ROUTES[api]
        if isinstance(rejection, TooLong):
            error = route.error(route.TOO_LONG.format(rejection), "context_length_exceeded")
        else:
            error = route.error(str(rejection))
        return JSONResponse(error, 400)

    async def _script(self, prompt):
        keys = (prompt.model, prompt.wants_json)
        for key in keys:
            if self._queues[key]:
                return list(self._queues[key].popleft())
        for key in keys:
            steps = self._responders[key](prompt) if key in self._responders else None
            steps = await steps if inspect.isawaitable(steps) else steps
            if steps is not None:
                return list(steps) if isinstance(steps, list | tuple) else [steps]
        return [Say(json.dumps(SUMMARY) if prompt.wants_json else DEFAULT_ANSWER)]

    async def _answer(self, prompt, objection, scope, send):
        compacts = scope["path"] == responses.COMPACT_PATH
        if objection:
            steps = [objection]
        elif compacts:
            steps = list(self._compactions.popleft()) if self._compactions else []
        else:
            steps = await self._script(prompt)
        while steps and isinstance(steps[0], Hold | Pause):
            await _wait(steps.pop(0))
        if steps and isinstance(steps[0], HttpError):
            await _http_error(ROUTES[prompt.api], steps[0])(scope, None, send)
        elif compacts:
            await JSONResponse(responses.compacted(new_reply(steps, prompt)))(scope, None, send)
        else:
            await self._stream(new_reply(steps, prompt), send)

    async def _stream(self, reply, send):
        prompt = reply.prompt
        for call in reply.calls[:1]:
            signed_calls = self._signed_calls[prompt.api, prompt.model]
            signed_calls[call_key(call.name, call.arguments)] = bool(reply.only(Think))
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for event in stream_of(reply):
            if isinstance(event, Hold | Pause):
                await _wait(event)
                continue
            if isinstance(event, dict) and "response" in event and prompt.body.get("store", True):
                response = event["response"]
                self.stored[response.get("id")] = prompt.body["input"] + response.get("output", [])
            await send({"type": "http.response.body", "body": _sse(event), "more_body": True})
        await send({"type": "http.response.body"})


def said_to(model):
    """The texts of the newest model input."""
    return [message.text for message in model.prompts[-1].messages]


class _Unsupported(Rejected):
    """The request is valid, but the route lacks what it asks for."""


_CLIENT_LEFT = "the client left"


async def _wait(step):
    if isinstance(step, Pause):
        await asyncio.sleep(step.seconds)
    else:
        step.reached.set()
        try:
            await step.event.wait()
        except asyncio.CancelledError as cancelled:
            if _CLIENT_LEFT in cancelled.args:
                step.closed.set()
            raise


def _http_error(route, step):
    body = step.body or route.error(f"Scripted {step.status}.", passing=step.status >= 429)
    headers = {name: str(value) for name, value in step.headers.items()}
    return Response(body if isinstance(body, str) else json.dumps(body), step.status, headers)


def _sse(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    # Raw UTF-8, as providers send it; only half a surrogate pair needs its escape.
    data = json.dumps(event, ensure_ascii=False)
    return f"{name}data: {data}\n\n".encode(errors="backslashreplace")
