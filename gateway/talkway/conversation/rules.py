"""What a deployment has settled for all its conversations. `decide` reads it and never the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase

from talkway_protocol.base import MINTED_PREFIX, JsonObject, Role
from talkway_protocol.settings import ConversationSettings, merged

BUILT_IN_AGENT = "default"
BUILT_IN_WORKER = MINTED_PREFIX + "agent"
"""The id under which the built-in agent sends its commands."""
RECORD_OVERHEAD = 1024
"""The bytes that a record is allowed beside its content or its result."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalPolicy:
    roles: tuple[Role, ...] = ("operator",)
    groups: tuple[str, ...] = ()
    """If any are named, a decider must also be in one of them."""
    quorum: int = 1
    allow_self: bool = True
    expires_in: timedelta | None = None
    when: JsonObject | None = None
    """A JSON Schema. Only arguments that match it are gated."""
    blocking: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolPolicy:
    """What the hub enforces for a tool, whichever agent calls it."""

    parameters: JsonObject | None = None
    approval: ApprovalPolicy | None = None
    idempotent: bool = False
    visible: bool = False
    client: bool = False
    """It runs in the principal's page, which has `timeout` to answer."""
    timeout: timedelta = timedelta(seconds=30)
    incomplete: bool = False
    """No MCP server offers the tool now, and one that comes to may add to this."""


_UNGATED = ToolPolicy()


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    defaults: ConversationSettings = field(default_factory=ConversationSettings)
    tools: Mapping[str, ToolPolicy] = field(default_factory=dict)
    """By name, or by a pattern such as `wiki_*`."""
    users_create: bool = True
    can_compact: bool = True
    lease: timedelta = timedelta(seconds=10)
    idle: timedelta = timedelta(seconds=300)
    unclaimed: timedelta = timedelta(seconds=300)
    stale_after: timedelta = timedelta(seconds=600)
    max_steps: int = 50
    max_lapses: int = 3
    request_tokens: int = 64_000
    """How much of the waiting messages one run takes, so that they fit the model together."""
    record_bytes: int = 256 * 1024
    causes: int = 16
    waiting_messages: int = 100
    open_waits: int = 64
    open_wait_bytes: int = 512 * 1024

    def policy_of(self, tool: str) -> ToolPolicy:
        matches = (policy for name, policy in self.tools.items() if fnmatchcase(tool, name))
        return self.tools.get(tool) or next(matches, _UNGATED)

    def settings_with(self, stored: JsonObject) -> ConversationSettings:
        """What a conversation has stored with `configure`, over the defaults."""
        if not stored:
            return self.defaults
        return ConversationSettings.model_validate(merged(self.defaults.to_wire(), stored))
