"""Schemathesis, with all its checks, against a gateway on Redis.

The suite makes a short pass that is the same each time. For a deep one, as each role:

    FUZZ_EXAMPLES=200 scripts/test tests/openapi/test_schemathesis.py

`object_level_authorization` stays idle. It wants each object hidden from every other token, while
staff may read all of a tenant's. tests/gateway/test_access.py tests who may read what.
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from harness.gateway import token

HERE = Path(__file__).parent
ROLES = ("app", "user", "operator", "agent")
DEEP = os.environ.get("FUZZ_EXAMPLES")
# The coverage phase tries each boundary of each field, which alone takes 30 s.
SHORT = ("--max-examples", "10", "--generation-deterministic", "--phases", "fuzzing,stateful")


@pytest.fixture
def elsewhere(monkeypatch, stocked, model, shared_redis):
    """Stops the gateway from reaching anything but Redis and the model, and lists what it tried."""
    ours = {("127.0.0.1", urlsplit(url).port) for url in (model.base_url, shared_redis.url)}
    tried = []

    def guarded(function, address_in):
        def call(*arguments, **options):
            if (address := address_in(arguments)) not in ours:
                tried.append(address)
                raise PermissionError(address)
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda a: a[1]))
    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda a: a[:2]))
    return tried


@pytest.mark.timeout(7200 if DEEP else 600)
@pytest.mark.parametrize("role", ROLES if DEEP else ROLES[:1])
async def test_the_gateway_does_what_its_document_says(stocked, elsewhere, role, tmp_path):
    tokens = {each: token("ada", each, lifetime_s=7200) for each in ROLES}
    environment = {
        "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"),
        "FUZZ_TOKEN": tokens[role],
        "FUZZ_SCENE": json.dumps([stocked.url, role, tokens, stocked.ids]),
    }
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("--config-file", HERE / "schemathesis.toml", "run", f"{stocked.url}/v1/openapi.json"),
        *("--checks", "all", *(("--max-examples", DEEP) if DEEP else SHORT)),
        env=os.environ | environment,
        cwd=tmp_path,
    )
    try:
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
    assert elsewhere == []

    with pytest.raises(httpx.ConnectError):  # The guard works: even the gateway's port is shut.
        await stocked.get("/healthz")
    assert elsewhere
