"""What doesn't fit a frame goes over HTTP."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from talkway_client.tokens import Tokens
from talkway_client.wire import AckT, encode, refusal
from talkway_protocol.commands import BaseCommand
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Error


class Http:
    def __init__(self, url: str, tokens: Tokens, timeout: float) -> None:
        self._url = url
        self._tokens = tokens
        self._timeout = timeout

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        # Made on first use: it loads certificates, and most clients never need it.
        return httpx.AsyncClient(base_url=self._url, timeout=self._timeout)

    async def request(
        self,
        method: str,
        path: str,
        *,
        media_type: str = "application/json",
        tenant: str | None = None,
        **options: Any,
    ) -> httpx.Response:
        headers = {"Content-Type": media_type}
        if tenant is not None:
            headers["Talkway-Tenant"] = quote(tenant, safe="")
        response = await self._send(method, path, headers, options)
        if response.status_code == httpx.codes.UNAUTHORIZED and self._tokens.renewable:
            self._tokens.discard()
            response = await self._send(method, path, headers, options)
        if not response.is_success:
            raise _refusal_in(response)
        return response

    async def command(self, command: BaseCommand, ack: type[AckT]) -> AckT:
        response = await self.request("POST", "/v1/commands", content=encode(command))
        return ack.model_validate_json(response.content)

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    async def _send(
        self, method: str, path: str, headers: dict[str, str], options: dict[str, Any]
    ) -> httpx.Response:
        token = await self._tokens.get()
        headers = headers | {"Authorization": f"Bearer {token}"}
        try:
            return await self._client.request(method, path, headers=headers, **options)
        except httpx.TransportError as error:
            raise TalkwayError("unavailable", f"no answer from {self._url}: {error!r}") from error


def path_of(*segments: str) -> str:
    # An id may be "..", which a URL would resolve.
    return "/v1/" + "/".join(quote(each, safe="").replace(".", "%2E") for each in segments)


def _refusal_in(response: httpx.Response) -> TalkwayError:
    try:
        return refusal(Error.model_validate_json(response.content))
    except ValueError:
        # Not the gateway's words, but those of a proxy in front of it.
        code = "too_large" if response.status_code == 413 else "unavailable"
        return TalkwayError(code, f"HTTP {response.status_code} from {response.url.host}")
