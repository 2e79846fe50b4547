"""`POST /v1/ag-ui`, for `HttpAgent`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from talkway.transport.adapters.ag_ui.events import Events, error_event
from talkway.transport.adapters.ag_ui.requests import Outcome, RunInput, carry_out, parse_input
from talkway.transport.adapters.events import EventStream, refusing
from talkway.transport.adapters.narrator import Emit
from talkway.transport.adapters.parsing import parse_body
from talkway.transport.adapters.services import Services
from talkway.transport.adapters.visit import Visit
from talkway.transport.http import json_reply
from talkway_protocol.errors import TalkwayError


def routes(services: Services) -> list[BaseRoute]:
    async def run(request: Request) -> Response:
        actor = await services.auth.authenticate(request)
        budget = services.hub.budget(actor)
        given = await parse_body(request, services.limits.body_bytes, budget, parse_input)
        traceparent = request.headers.get("traceparent")
        visit = await Visit.begin(services, actor, given.fields.thread_id, traceparent)
        return _stream(visit, given, await carry_out(visit, given))

    return [Route("/v1/ag-ui", refusing(run, _refusal), methods=["POST"])]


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
