"""What a deployment has settled for all its conversations. `decide` reads it and never the file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Literal

from talkway.conversation.actor import STAFF
from talkway_protocol.base import MINTED_PREFIX, JsonObject, Role
from talkway_protocol.settings import ConversationSettings, merged

DEFAULT_AGENT = "default"
HUMAN = "human"
"""In `hands_to`, and so no agent's name."""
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
    editable: tuple[str, ...] = ()
    """The arguments that an approver may correct."""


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
class Agent:
    """What differs from one agent to the next."""

    description: str = ""
    instructions: str = ""
    model: str | None = None
    """A key of `[models]`. None is `[model]`."""
    model_name: str | None = None
    """What its usage is booked under, unless a worker names another."""
    external: bool = True
    """Your own workers answer."""
    tools: tuple[str, ...] = ("*",)
    """Names, or patterns such as `wiki_*`."""
    brings_tools: bool = False
    """It may also call whatever the settings don't declare, as its workers run that."""
    approvals: Mapping[str, ApprovalPolicy | None] = field(default_factory=dict)
    """In place of the tools' own."""
    hands_to: tuple[str, ...] = ()
    auto_title: bool = False
    max_steps: int = 50
    defaults: ConversationSettings = field(default_factory=ConversationSettings)
    request_tokens: int = 64_000
    """How much of the waiting messages one run takes, so that they fit the model together."""
    fault: str | None = None
    """Why it can't answer: what a tenant has stored no longer fits the settings."""

    def has_tool(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.tools)

    def settings_with(self, stored: JsonObject) -> ConversationSettings:
        """What a conversation has stored with `configure`, over the defaults."""
        if not stored:
            return self.defaults
        return ConversationSettings.model_validate(merged(self.defaults.to_wire(), stored))


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenBudget:
    per: Literal["user", "tenant", "conversation"]
    tokens: int
    every: Literal["day", "month"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """One tenant's: the deployment's, with that tenant's changes to `agents`."""

    agents: Mapping[str, Agent] = field(default_factory=dict)
    unlisted: Agent = field(default_factory=Agent)
    """Stands for any other name, which only your own workers know."""
    tools: Mapping[str, ToolPolicy] = field(default_factory=dict)
    """By name, or by a pattern such as `wiki_*`."""
    budgets: tuple[TokenBudget, ...] = ()
    users_create: bool = True
    users_delete: bool = False
    redact_roles: frozenset[Role] = STAFF
    summarizer: str | None = None
    """Its model's name. Without one, nothing can be compacted."""
    has_index: bool = False
    """Without a search index, nothing can be recalled."""
    lease: timedelta = timedelta(seconds=10)
    idle: timedelta = timedelta(seconds=300)
    unclaimed: timedelta = timedelta(seconds=300)
    stale_after: timedelta = timedelta(seconds=600)
    max_lapses: int = 3
    record_bytes: int = 256 * 1024
    causes: int = 16
    waiting_messages: int = 100
    open_waits: int = 64
    open_wait_bytes: int = 512 * 1024

    def agent(self, name: str) -> Agent:
        return self.agents.get(name, self.unlisted)

    @property
    def longest_queue(self) -> int:
        """Steering may pass a full queue, but not without end: what no run takes stays there."""
        return 2 * self.waiting_messages

    def policy_of(self, tool: str, agent: Agent | None = None) -> ToolPolicy:
        """Only its `approval` depends on the agent."""
        matches = (policy for name, policy in self.tools.items() if fnmatchcase(tool, name))
        policy = self.tools.get(tool) or next(matches, _UNGATED)
        if agent and tool in agent.approvals:
            return replace(policy, approval=agent.approvals[tool])
        return policy

    def declares(self, tool: str) -> bool:
        """Whether a tool has this name, or an MCP server that is down may come to offer one."""
        return self.policy_of(tool) is not _UNGATED

    def may_call(self, agent: Agent, tool: str) -> bool:
        return agent.has_tool(tool) or (agent.brings_tools and tool not in self.tools)
