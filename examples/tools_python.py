"""A Python tool with an approval. Put it beside the settings file, and name it there:

[[tools]]
name = "refund"
function = "tools_python:refund"
"""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from talkway import ToolContext, tool

OVER_100 = {"properties": {"euros": {"exclusiveMinimum": 100}}}


@tool(approval={"when": OVER_100, "expires_in_s": 3600}, visible=True)
async def refund(order: str, euros: Annotated[Decimal, Field(gt=0)], context: ToolContext):
    """Refunds part or all of one of the customer's orders."""
    if not order.startswith(f"{context.principal.id}-"):
        raise LookupError("This customer has no such order.")
    return {"refunded": euros, "approvedBy": context.approvers}
