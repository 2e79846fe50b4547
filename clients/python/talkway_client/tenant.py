"""What the gateway says of a whole tenant."""

from datetime import date

from talkway_protocol.base import WireModel


class AgentSummary(WireModel):
    name: str
    description: str | None = None


class DailyUsage(WireModel):
    """The tokens of one agent with one model, on one day in UTC."""

    day: date
    agent: str
    model: str | None = None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    """The part of `prompt_tokens` that the provider read from its cache."""
