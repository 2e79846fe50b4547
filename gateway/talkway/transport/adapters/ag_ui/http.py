"""`POST /v1/ag-ui`, for `HttpAgent`."""

from typing import Literal

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from talkway.transport.adapters.ag_ui.events import Events, error_event
from talkway.transport.adapters.ag_ui.requests import (
    AgUiRun,
    Outcome,
    RunInput,
    carry_out,
    parse_input,
)
from talkway.transport.adapters.events import EventStream, refusing
from talkway.transport.adapters.narrator import Emit
from talkway.transport.adapters.parsing import parse_body
from talkway.transport.adapters.services import Services
from talkway.transport.adapters.visit import Visit
from talkway.transport.http import json_reply
from talkway.transport.operations import EVENTS, Operation, Resource
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Error


class AgUiError(BaseModel):
    type: Literal["RUN_ERROR"]
    code: str
    message: str


def routes(services: Services) -> list[BaseRoute]:
    async def run(request: Request) -> Response:
        actor = await services.auth.authenticate(request)
        throttle = services.hub.throttle(actor)
        given = await parse_body(request, services.limits.body_bytes, throttle, parse_input)
        traceparent = request.headers.get("traceparent")
        visit = await Visit.begin(services, actor, given.fields.thread_id, traceparent)
        return _stream(visit, given, await carry_out(visit, given))

    post = Operation(
        refusing(run, _refusal),
        "runAgUi",
        "Run the agent for an AG-UI client",
        {200: EVENTS},
        description="Each event's `data` is an AG-UI event, as JSON.",
        body=AgUiRun,
        refusals=[404, 409, 410, 413, 502],
        refusal=AgUiError | Error,
    )
    return [Resource("/v1/ag-ui", post=post)]


def _stream(visit: Visit, given: RunInput, outcome: Outcome) -> Response:
    plan, history = outcome

    def narrate(emit: Emit) -> Events:
        events = Events(emit, visit, given.fields.run_id)
        if history is None:
            events.expect_results(given.unanswered)
        else:
            events.snapshot(history, given.ids)
        for under_way in plan.runs:
            events.run_started(under_way)
        return events

    return EventStream(visit, plan, narrate)


def _refusal(request: Request, error: TalkwayError) -> Response:
    return json_reply(error_event(error), error.http_status)
