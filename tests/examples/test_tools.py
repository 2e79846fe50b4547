"""The example tools work as the guide says."""

import httpx

from examples import tools_http, tools_python
from harness.serving import serving
from harness.tools import call, endpoint, toolbox


async def test_the_python_example_serves_only_its_principal():
    async with toolbox(tools_python.refund) as box:
        own = await call(box, "refund", order="ada-1", euros=19.99)
        others = await call(box, "refund", order="bob-1", euros=19.99)
    assert own == ("ok", {"refunded": "19.99", "approvedBy": ["olga", "omar"]})
    assert others == ("error", {"error": "LookupError: This customer has no such order."})


async def test_the_http_example_takes_only_what_the_gateway_signed(monkeypatch):
    monkeypatch.setenv("ROLLBACK_SECRET", "s" * 32)
    table = {"name": "rollback", "signing_secret": "s" * 32}
    async with serving(tools_http.app) as url, endpoint() as spy, httpx.AsyncClient() as client:
        async with toolbox(tools=[table | {"url": f"{url}/rollback"}]) as box:
            outcome = await call(box, "rollback", service="api")
        assert outcome == ("ok", {"rolledBack": "api", "for": "ada", "by": ["olga", "omar"]})

        async with toolbox(tools=[table | {"url": spy.url}]) as box:
            await call(box, "rollback", service="api")
        for headers in ({}, {"Talkway-Token": spy.requests[0].headers["talkway-token"]}):
            reply = await client.post(f"{url}/rollback", json={"service": "db"}, headers=headers)
            assert reply.status_code == 401
