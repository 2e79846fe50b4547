"""The shop's own code: two tools and a hook. talkway.toml names them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from talkway import ToolContext


@dataclass
class Order:
    item: str
    euros: Decimal
    refunded: Decimal = Decimal(0)


# Your database goes here. Until then, each customer has bought the same two things.
ORDERS: dict[tuple[str, str], dict[str, Order]] = {}


def orders_of(context: ToolContext) -> dict[str, Order]:
    """The customer comes from their token, never from what the model wrote."""
    bought = {"A-1": Order("Helmet", Decimal(80)), "A-2": Order("Bell", Decimal("12.50"))}
    return ORDERS.setdefault((context.tenant, context.principal.id), bought)


async def list_orders(context: ToolContext) -> dict[str, Order]:
    """Lists the customer's orders."""
    return orders_of(context)


async def refund(order: str, euros: Annotated[Decimal, Field(gt=0)], context: ToolContext) -> str:
    """Refunds part or all of one of the customer's orders."""
    found = orders_of(context).get(order)
    if found is None:
        raise LookupError("This customer has no such order.")
    if euros > found.euros - found.refunded:
        raise ValueError(f"Only {found.euros - found.refunded} euros are left to refund.")
    found.refunded += euros
    return f"Refunded {euros} euros for order {order}."


# No checksum: a mistyped number, or one that runs into its expiry date, must go too.
CARD_NUMBER = re.compile(r"\d(?:[\s.-]?\d){12,}")


async def remove_card_numbers(message: dict[str, str]) -> dict[str, str]:
    text, found = CARD_NUMBER.subn("[card number]", message["text"])
    return {"text": text} if found else {}
