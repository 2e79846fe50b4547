"""`/v1/openapi.json` is valid, and says what the routes do."""

import asyncio

import httpx
import jsonschema
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from harness.gateway import settings_for, token
from harness.serving import serving
from talkway import Settings, create_app
from talkway.transport import openapi

OPERATIONS = """
    checkHealth checkReadiness deleteAgent deleteConversation deleteNote downloadFile eraseOwner
    getAgent getCompaction getConversation getMetrics getOpenApi getTranscript getUsage listAgents
    listAiSdkMessages listConversations listInbox listNotes listRecords putAgent putNote
    resumeAiSdkChat runAgUi search sendAiSdkChat sendCommand uploadFile
"""
"""Generated clients name their methods after these. One may join; none may leave."""


ORDER = ("put", "post", "get", "delete")


def new_app(directory):
    return create_app(Settings.model_validate(settings_for(directory)))


async def document_of(app):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://x") as http:
        return (await http.get("/v1/openapi.json")).raise_for_status().json()


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    return asyncio.run(document_of(new_app(tmp_path_factory.mktemp("app"))))


def operations_in(document):
    return [
        (path, method, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def closed(schema):
    """Clients must ignore unknown fields, but the gateway may send none."""
    is_open = "properties" in schema and "additionalProperties" not in schema
    return schema | {"additionalProperties": False} if is_open else schema


def require_fit(document, content, value):
    schemas = {name: closed(each) for name, each in document["components"]["schemas"].items()}
    schema = content["application/json"]["schema"] | {"components": {"schemas": schemas}}
    jsonschema.Draft202012Validator(schema).validate(value)


def test_it_is_valid_and_its_names_suit_a_generator(document):
    OpenAPIV31SpecValidator(document).validate()
    assert sorted(each["operationId"] for *_, each in operations_in(document)) == OPERATIONS.split()
    # Pydantic tells two models of one name apart by their modules, which are private.
    assert [name for name in document["components"]["schemas"] if not name.isalnum()] == []


def test_every_route_but_the_pages_is_described(document, tmp_path):
    served = {
        (route.path_format, method.lower())
        for route in new_app(tmp_path).routes
        if isinstance(route, Route) and not route.path.startswith(("/web/", "/chat", "/console"))
        for method in route.methods - {"HEAD"}
    }
    assert served == {(path, method) for path, method, _ in operations_in(document)}


async def test_each_operation_takes_and_gives_what_it_says(document, stocked):
    message = {"id": "m", "role": "user"}
    parts = [{"type": "text", "text": "Hi"}]
    agent = {"approvals": {"refund": True}, "context": {"strategy": "none", "mode": "async"}}
    bodies = {
        "sendCommand": {"type": "history", "id": "h", "conversation": "0"},
        "putAgent": agent,
        "putNote": {"text": "Likes tea."},
        "sendAiSdkChat": {"id": "d", "messages": [message | {"parts": parts}]},
        "runAgUi": {"threadId": "e", "runId": "r", "messages": [message | {"content": "Hi"}]},
    }
    ids = stocked.ids | {
        "conversation": "0",
        "chat": "0",
        "scope": "s",
        "name": "n",
        "owner": "ada",
    }
    await (await stocked.join("bob")).ok("append-message", content="Anyone?")
    await (await stocked.join("olga", "operator")).ok("hand-over", to="human")

    in_order = sorted(operations_in(document), key=lambda each: ORDER.index(each[1]))
    for path, method, operation in in_order:
        name = operation["operationId"]
        request = {"uploadFile": {"content": "Text"}, "search": {"params": {"q": "refund"}}}.get(
            name, {}
        )
        if name in bodies:
            require_fit(document, operation["requestBody"]["content"], bodies[name])
            request = {"json": bodies[name]}
        async with stocked.http("ada", "user" if method == "post" else "app") as http:
            reply = (await http.request(method, path.format(**ids), **request)).raise_for_status()
        content = operation["responses"][str(reply.status_code)].get("content", {})
        media_type = reply.headers.get("content-type", "").partition(";")[0]
        assert media_type in (content or [""]) or "*/*" in content, name
        if media_type == "application/json":
            require_fit(document, content, reply.json())


async def test_it_is_made_once_and_not_at_start_up(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(openapi, "_document", lambda routes: made.append(routes) or {})
    app = new_app(tmp_path)
    async with app.router.lifespan_context(app):
        assert made == []
        for _ in range(2):
            await document_of(app)
    assert len(made) == 1


async def test_it_names_the_prefix_that_it_is_asked_under(tmp_path):
    gateway = new_app(tmp_path)
    app = Starlette(
        routes=[Mount("/my/{site}", gateway), Mount("", gateway)],
        lifespan=lambda _: gateway.router.lifespan_context(gateway),
    )
    headers = {"Authorization": f"Bearer {token('ada')}"}
    async with serving(app) as url, httpx.AsyncClient(base_url=url, headers=headers) as http:
        for prefix in ("/my/talkway", "/my/%7Ba%20b%7D", ""):
            [server] = (await http.get(f"{prefix}/v1/openapi.json")).json()["servers"]
            assert server == {"url": prefix or "/"}
            assert (await http.get(f"{prefix}/v1/conversations")).json() == {"conversations": []}
            assert (await http.get(f"{prefix}/v1/nothing")).json()["code"] == "not_found"
