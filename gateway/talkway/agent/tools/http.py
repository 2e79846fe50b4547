"""A tool behind a URL: the arguments are the body of a POST, and the reply is the result."""

import hashlib
import re
import time
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import jwt

from talkway.agent.tools import results
from talkway.agent.tools.interface import ToolContext, ToolOutcome
from talkway.base.streams import read_at_most
from talkway.config.tools import ToolConfig
from talkway.context.results import unescaped

TOKEN_HEADER = "Talkway-Token"
_TOKEN_LIFE_S = 60
_TEXT_TYPE = re.compile(r"text/|[^;]*(json|xml)\s*(;|$)", re.IGNORECASE)


def http_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        timeout=None,  # each tool has its own, over the whole call
        # A POST isn't sent twice, so drop an idle connection before its server does.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=1),
        # A cookie from one principal's call must not travel with another's.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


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
    return results.from_text(text or "null")


def _text_of(body: bytes, response: httpx.Response) -> str:
    if response.charset_encoding or _TEXT_TYPE.match(response.headers.get("content-type", "")):
        return body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
    return results.readable(body)


def _headers(tool: ToolConfig, body: bytes, context: ToolContext) -> httpx.Headers:
    headers = httpx.Headers(
        {name: value.get_secret_value() for name, value in tool.headers.items()}
    )
    headers["Content-Type"] = "application/json"
    headers["Idempotency-Key"] = context.call
    if tool.signing_secret:
        claims = {
            "iss": "talkway",
            "aud": tool.name,
            "exp": int(time.time()) + _TOKEN_LIFE_S,
            **context.to_wire(),
            "bodySha256": hashlib.sha256(body).hexdigest(),
        }
        headers[TOKEN_HEADER] = jwt.encode(claims, tool.signing_secret.get_secret_value(), "HS256")
    return headers
