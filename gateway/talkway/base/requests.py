"""How the gateway posts to your own endpoints: tools and hooks."""

import hashlib
import ssl
import time
from collections.abc import Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
import jwt
from pydantic import SecretStr

from talkway.base.traces import trace_headers

TOKEN_HEADER = "Talkway-Token"

_TOKEN_LIFE_S = 60


@cache
def tls_context() -> ssl.SSLContext:
    """For all of a process's clients: loading the certificates blocks for tens of milliseconds."""
    return httpx.create_ssl_context()


def http_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=tls_context(),
        timeout=None,  # each endpoint has its own, over the whole call
        # A POST isn't sent twice, so drop an idle connection before its server does.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=1),
        # A cookie from one principal's call must not travel with another's.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


def signed_headers(
    own: Mapping[str, SecretStr],
    secret: SecretStr | None,
    claims: Mapping[str, object],
    body: bytes,
) -> httpx.Headers:
    headers = httpx.Headers({name: value.get_secret_value() for name, value in own.items()})
    headers["Content-Type"] = "application/json"
    headers.update(trace_headers())
    if secret:
        payload = {
            "iss": "talkway",
            "exp": int(time.time()) + _TOKEN_LIFE_S,
            **claims,
            "bodySha256": hashlib.sha256(body).hexdigest(),
        }
        headers[TOKEN_HEADER] = jwt.encode(payload, secret.get_secret_value(), "HS256")
    return headers
