"""What every kind of tool is given, and what it gives back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from talkway.config.tools import ToolConfig
from talkway_protocol.base import JsonObject, Principal
from talkway_protocol.reporting import Noted, Progress, Sources


class ToolSetupError(Exception):
    """A tool can't be used as it is set up. The message is one line, and says what to change."""


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Whom a call serves. It comes from tokens and the log, and none of it from the model."""

    tenant: str
    conversation: str
    call: str
    """The same on a second run after a crash, so it serves as an idempotency key."""
    principal: Principal
    approvers: tuple[str, ...]
    """The `sub` of each person who approved the call."""
    remember: Callable[[str, str, str | None], Awaitable[None]]
    """Takes a scope, a name and the text to keep. None forgets."""
    _progress: Progress | None = field(default=None, repr=False, compare=False)
    _sources: Sources = field(default_factory=Sources, repr=False, compare=False)

    def progress(self, text: str) -> Noted:
        """Says how far the call is, to whoever may see its result. Any thread may call it."""
        return self._progress.set(text) if self._progress else Noted()

    def cite(self, url: str, title: str | None = None) -> Noted:
        """Has the run's answer show this source to everyone, unless the call fails."""
        return self._sources.cite(url, title)

    def to_wire(self) -> JsonObject:
        """What a tool in another process is told."""
        return {
            "tenant": self.tenant,
            "conversation": self.conversation,
            "call": self.call,
            "principal": self.principal.to_wire(),
            "approvers": list(self.approvers),
        }


@dataclass(frozen=True, slots=True)
class ToolOutcome:
    status: Literal["ok", "error"]
    result_json: str
    """Strict JSON, with no NUL and no half of a surrogate pair."""


ToolRunner = Callable[[str, ToolContext], Awaitable[ToolOutcome]]
"""Takes the arguments as JSON text. It may raise or hang: the toolbox sees to both."""


@dataclass(frozen=True, slots=True)
class ServerStatus:
    """What came of the last attempt to list an MCP server's tools."""

    name: str
    tools: int
    """How many are offered."""
    error: str | None
    skipped: list[str]
    """A sentence for each tool that isn't offered."""


class Tool(NamedTuple):
    config: ToolConfig
    run: ToolRunner | None
    """None if it runs in a page."""
