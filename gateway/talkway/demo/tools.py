from talkway.agent.tools import ToolContext, tool


@tool(approval={"roles": ["operator"], "expires_in_s": 3600}, visible=True)
async def rollback(service: str, context: ToolContext) -> dict[str, object]:
    """Rolls a service back to its previous release."""
    return {
        "service": service,
        "approvedBy": context.approvers,
        "note": "This is the demo's tool. No service was touched.",
    }
