"""What each tenant's back end does: it stores its agents first, and reads its usage last."""

from collections import Counter
from functools import partial

import orjson

from loadtests.chaos.deployment import Deployment, agent_table, eventually, token
from loadtests.chaos.evidence import Json
from loadtests.chaos.ledger import usage_name
from loadtests.chaos.roster import STORED, TENANTS


async def store_agents(deployment: Deployment) -> None:
    for tenant, agents in STORED.items():
        for name, agent in agents.items():
            body = orjson.dumps(agent_table(name, agent, "handsTo"))
            await _request(deployment, tenant, "PUT", f"/v1/agents/{name}", body)


async def read_usage(deployment: Deployment) -> Counter[str]:
    totals = Counter[str]()
    for tenant in TENANTS:
        for row in (await _request(deployment, tenant, "GET", "/v1/usage"))["usage"]:
            for field in ("prompt", "completion", "cached"):
                name = usage_name(tenant, row["agent"], row["model"], field)
                totals[name] += row[f"{field}Tokens"]
    return totals


async def _request(
    deployment: Deployment, tenant: str, method: str, path: str, body: bytes = b""
) -> Json:
    url = deployment.urls[0] + path
    send = partial(deployment.request, method, url, token("shop", "app", tenant), body)

    async def attempt() -> tuple[int, bytes] | None:
        reply = await send()
        return None if reply[0] == 503 else reply

    status, text = await eventually(attempt) or (503, b"")
    if status != 200:
        raise RuntimeError(f"{method} {path} gave {status}: {text!r}")
    return orjson.loads(text)
