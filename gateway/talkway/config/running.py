"""The small tables: the server, the runs, the budgets, Redis and its archive."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints

from talkway.config.section import AnyCase, Seconds, Section


def _as_browsers_send_it(origin: str) -> str:
    origin = origin.strip().lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+", origin):
        raise ValueError('must be like https://app.example.com, with no path, or be "*"')
    return re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", origin)


class ServerConfig(Section):
    """`[server]`"""

    pages: bool = True
    """Whether to serve `/chat` and `/console`."""
    heartbeat_s: Seconds = 20
    """The longest that a socket stays quiet."""
    tick_ms: float = Field(default=25, ge=0, le=1000)
    """How long tokens gather before they are stored and sent. 0 sends each at once."""
    drain_s: Seconds = 20
    """How long runs get to reach a point of rest after SIGTERM."""
    allowed_origins: tuple[Annotated[str, AfterValidator(_as_browsers_send_it)], ...] = ("*",)
    """The sites whose pages may open a socket or call the API, beside the gateway's own."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    """The least important of Talkway's events that is logged."""
    log_details: bool = False
    """Whether to log the messages of exceptions and libraries, which may quote text or keys."""


class RunsConfig(Section):
    """`[runs]`"""

    lease_s: Seconds = 10
    max_steps: PositiveInt = 50
    """Generations in one run."""
    idle_s: Seconds = 300
    """A claim with no write and no running tool lapses after this."""
    unclaimed_s: Seconds = 300
    """A run fails after this with no worker. Waiting for a busy worker's slot doesn't count."""
    max_concurrent: PositiveInt = 1000
    """Runs that one process's built-in agent works on. The others queue, fairly."""


class BudgetConfig(Section):
    """One `[[budgets]]` table."""

    per: Annotated[Literal["user", "tenant", "conversation"], AnyCase]
    tokens: PositiveInt
    """Of input and output together."""
    every: Annotated[Literal["day", "month"], AnyCase] = "day"


class RedisConfig(Section):
    """`[redis]`"""

    prefix: str = "talkway"
    shards: PositiveInt = 16
    replicas: int = Field(default=0, ge=0)
    """How many replicas must have a tool's start before the tool runs."""


class ArchiveConfig(Section):
    """`[archive]`"""

    url: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(repr=False)
    idle_s: Seconds = 86_400
    """A conversation leaves Redis this long after its last record."""
