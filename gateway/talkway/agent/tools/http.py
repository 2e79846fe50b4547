"""A tool behind a URL: the arguments are the body of a POST, and the reply is the result."""

import re
from urllib.parse import parse_qsl

import httpx

from talkway.agent.tools import results
from talkway.agent.tools.interface import ToolContext, ToolOutcome
from talkway.base.requests import signed_headers
from talkway.base.streams import read_at_most
from talkway.config.tools import ToolConfig
from talkway.context.results import unescaped

_TEXT_TYPE = re.compile(r"text/|[^;]*(json|xml)\s*(;|$)", re.IGNORECASE)


async def post(
    client: httpx.AsyncClient, tool: ToolConfig, arguments_json: str, context: ToolContext
) -> ToolOutcome:
    body = arguments_json.encode()
    request = client.stream(
        "POST", str(tool.url), content=body, headers=_headers(tool, body, context)
    )
    try:
        async with request as response:
            reply = await read_at_most(response.aiter_bytes(), results.MAX_RESULT_BYTES)
    except httpx.ConnectError:
        return results.failure("The tool could not be reached, so it did not run.")
    except httpx.HTTPError as error:
        kind = type(error).__name__
        return results.failure(f"The tool's reply broke off ({kind}). It may have taken effect.")

    if reply is None:
        return results.too_large()
    text = _text_of(reply, response)
    if not response.is_success:
        return results.failure(
            f"HTTP {response.status_code}: {unescaped(text) or response.reason_phrase}"
        )
    for source in response.headers.get_list("Talkway-Source", split_commas=True):
        fields = dict(parse_qsl(source))
        context.cite(fields.get("url", ""), fields.get("title"))
    return results.from_text(text or "null")


def _text_of(body: bytes, response: httpx.Response) -> str:
    if response.charset_encoding or _TEXT_TYPE.match(response.headers.get("content-type", "")):
        return body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
    return results.readable(body)


def _headers(tool: ToolConfig, body: bytes, context: ToolContext) -> httpx.Headers:
    claims = {"aud": tool.name, **context.to_wire()}
    headers = signed_headers(tool.headers, tool.signing_secret, claims, body)
    headers["Idempotency-Key"] = context.call
    return headers
