"""`GET /v1/openapi.json`, generated from the routes and their models when it is first asked for."""

from collections.abc import Iterator, Sequence
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from starlette.convertors import PathConvertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from talkway.transport.http import json_reply
from talkway.transport.operations import Content, Operation, Resource
from talkway.transport.schemas import Schemas
from talkway_protocol.base import Id, JsonObject

_ANY_REFUSALS = (400, 401, 403, 429, 500, 503)
_MEANINGS = {
    400: "The request is malformed. The message names the field.",
    401: "The token is missing, bad or expired.",
    403: "The token doesn't allow this, or a hook has refused it.",
    404: "It doesn't exist.",
    409: "The conversation's state rules it out.",
    410: "The conversation has been deleted.",
    413: "It is past a limit of size or number.",
    429: "A rate limit or a budget is used up.",
    500: "A fault in Talkway. Its log has the cause.",
    502: "The message needed a compaction, which failed.",
    503: "It can't be served just now. Try again.",
}
_CHALLENGE = {"WWW-Authenticate": {"required": True, "schema": {"type": "string"}}}
_TENANT = {
    "name": "Talkway-Tenant",
    "in": "header",
    "description": "Which of its token's `tenants` a worker acts for, percent-encoded.",
    "schema": {"type": "string"},
}


def route(others: Sequence[BaseRoute]) -> Resource:
    @cache
    def document() -> JsonObject:
        return _document([each for each in (*others, own) if isinstance(each, Resource)])

    async def read(request: Request) -> Response:
        # A path alone, since the host that a proxy passes on may not be the public one.
        prefix = quote(request.scope.get("root_path", "")).strip("/")
        return json_reply(document() | {"servers": [{"url": f"/{prefix}"}]})

    get = Operation(read, "getOpenApi", "Get this document", {200: JsonObject}, needs_token=False)
    own = Resource("/v1/openapi.json", get=get)
    return own


def _document(resources: Sequence[Resource]) -> JsonObject:
    requests, replies = Schemas("validation", suffix="Input"), Schemas("serialization")
    paths = {
        resource.path_format: {
            method: _operation(resource, operation, requests, replies)
            for method, operation in resource.operations.items()
        }
        for resource in resources
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Talkway",
            "version": version("talkway"),
            "description": "Replies may gain fields and kinds of record: ignore unknown ones.",
        },
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
            },
            "schemas": requests.resolve() | replies.resolve(),
        },
    }


def _operation(
    resource: Resource, operation: Operation, requests: Schemas, replies: Schemas
) -> JsonObject:
    refusals = [*operation.refusals, *(_ANY_REFUSALS if operation.needs_token else ())]
    if resource.param_convertors:
        refusals.append(404)  # An id that is empty or has a slash matches no route.
    contents = dict.fromkeys(refusals, operation.refusal) | dict(operation.replies)
    described: JsonObject = {
        "operationId": operation.id,
        "summary": operation.summary,
        "tags": [resource.path.split("/")[2] if resource.path.startswith("/v1/") else "health"],
        "parameters": list(_parameters(resource, operation, requests)),
        "responses": {
            str(status): _response(status, contents[status], replies) for status in sorted(contents)
        },
    }
    if operation.description:
        described["description"] = operation.description
    if operation.body:
        described["requestBody"] = {"required": True, "content": _content(operation.body, requests)}
    if not operation.needs_token:
        described["security"] = []
    return described


def _parameters(resource: Resource, operation: Operation, schemas: Schemas) -> Iterator[JsonObject]:
    for name, convertor in resource.param_convertors.items():
        is_free = isinstance(convertor, PathConvertor)
        schema = {"type": "string", "minLength": 1} if is_free else schemas.of(Id)
        yield {"name": name, "in": "path", "required": True, "schema": schema}
    if operation.query:
        query = operation.query.model_json_schema()
        for name, schema in query["properties"].items():
            required = name in query.get("required", ())
            del schema["title"]
            words = {"description": schema.pop("description")} if "description" in schema else {}
            parameter = {"name": name, "in": "query", "required": required, **words}
            yield parameter | {"schema": _without_null(schema)}
    if operation.needs_token:
        yield _TENANT


def _without_null(schema: JsonObject) -> JsonObject:
    """A query string has no null: such a parameter is left out."""
    match schema:
        case {"anyOf": [dict(kind), {"type": "null"}]}:
            return kind
    return schema


def _response(status: int, content: Content, schemas: Schemas) -> JsonObject:
    response: JsonObject = {"description": _MEANINGS.get(status, HTTPStatus(status).phrase)}
    if status == HTTPStatus.UNAUTHORIZED:
        response["headers"] = _CHALLENGE
    if content:
        response["content"] = _content(content, schemas)
    return response


def _content(content: Content, schemas: Schemas) -> JsonObject:
    kinds: dict[str, Any] = content if isinstance(content, dict) else {"application/json": content}
    return {media_type: {"schema": schemas.of(kind)} for media_type, kind in kinds.items()}
