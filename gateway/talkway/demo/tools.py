import asyncio

from talkway.agent.tools import ToolContext, tool

_PROBE_S = 0.25


@tool(approval={"roles": ["operator"], "expires_in_s": 3600}, visible=True)
async def rollback(service: str, context: ToolContext) -> dict[str, object]:
    """Rolls a service back to its previous release."""
    return {
        "service": service,
        "approvedBy": context.approvers,
        "note": "This is the demo's tool. No service was touched.",
    }


@tool(visible=True)
async def check(service: int, cluster: str, context: ToolContext) -> str:
    """Checks one service."""
    for probe in ("Connecting", "Measuring"):
        context.progress(f"{probe}: service {service} on {cluster}")
        await asyncio.sleep(_PROBE_S)
    return "Pretend that it is healthy."
