"""All of `talkway.toml`, and what the rules and the store take from it."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, Self

from pydantic import Field, model_validator

from talkway.config.agents import AgentConfig, AgentName
from talkway.config.auth import AuthConfig
from talkway.config.context import ContextConfig
from talkway.config.embeddings import EmbeddingsConfig
from talkway.config.hooks import HookConfig
from talkway.config.limits import Limits
from talkway.config.model import ModelConfig
from talkway.config.roster import Roster
from talkway.config.running import (
    ArchiveConfig,
    BudgetConfig,
    RedisConfig,
    RunsConfig,
    ServerConfig,
)
from talkway.config.section import Section
from talkway.config.tools import McpServerConfig, ToolConfig
from talkway.config.webhooks import WebhookConfig
from talkway.conversation.rules import DEFAULT_AGENT, Rules, TokenBudget, ToolPolicy
from talkway.indexing import RecordIndexer
from talkway_protocol.base import Id
from talkway_store import Store, create_store

# Meant for answers, such as a forced tool choice, or for one API's route.
_NOT_INHERITED = frozenset({"extra_body", "chain_responses"})

_NO_INDEX = "since there is no search index. With Redis, set archive.url."
NO_RECALL = f"recall_tokens and recall_tool do nothing, {_NO_INDEX}"
NO_EMBEDDINGS = f"[embeddings] does nothing, {_NO_INDEX}"


class Settings(Section):
    store: str = Field(default="sqlite:///talkway.db", repr=False)
    retention_days: float | None = Field(default=None, gt=0, le=36500)
    """Deletes a conversation this long after its last record. Without it, all are kept."""
    redis: RedisConfig = RedisConfig()
    archive: ArchiveConfig | None = None
    server: ServerConfig = ServerConfig()
    auth: AuthConfig = Field(default={}, validate_default=True)
    model: ModelConfig | None = None
    models: dict[Id, ModelConfig] = {}
    summarizer: ModelConfig | None = None
    embeddings: EmbeddingsConfig | None = None
    agent: AgentConfig = AgentConfig()
    agents: dict[AgentName, AgentConfig] = {}
    context: ContextConfig = ContextConfig()
    runs: RunsConfig = RunsConfig()
    limits: Limits = Limits()
    tools: tuple[ToolConfig, ...] = ()
    mcp_servers: tuple[McpServerConfig, ...] = ()
    hooks: tuple[HookConfig, ...] = ()
    budgets: tuple[BudgetConfig, ...] = ()
    webhooks: tuple[WebhookConfig, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _models_inherit(cls, tables: Any) -> Any:
        model, named = tables.get("model"), tables.get("models")
        if isinstance(model, ModelConfig):
            model = model.model_dump(mode="python", exclude_unset=True)
        if not isinstance(model, dict):
            return tables
        heirs = {"summarizer": _inheriting(model, tables.get("summarizer") or {})}
        if isinstance(named, dict):
            heirs["models"] = {name: _inheriting(model, own) for name, own in named.items()}
        return tables | heirs

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for tool in self.tools:
            if tool.signing_secret and tool.signing_secret == self.auth.secret:
                raise ValueError(
                    f"the signing_secret of {tool.name} is auth.secret, "
                    "with which that tool could sign any token"
                )
        for number, hook in enumerate(self.hooks):
            if hook.signing_secret and hook.signing_secret == self.auth.secret:
                raise ValueError(
                    f"hooks.{number}.signing_secret is auth.secret, "
                    "with which that hook could sign any token"
                )
        if DEFAULT_AGENT in self.agents:
            raise ValueError(f"agents.{DEFAULT_AGENT}: that agent's table is [agent]")
        roster = self.roster()
        for name, config in roster.configs.items():
            for fault in roster.faults(name, config, roster.configs):
                raise ValueError(f"{table_of(name)}.{fault}")
        limits = self.limits
        if max(limits.record_bytes, limits.open_wait_bytes) >= limits.frame_bytes:
            raise ValueError("limits.frame_bytes must exceed record_bytes and open_wait_bytes")
        return self

    def index_warnings(self, store: Store) -> Iterator[tuple[str, str]]:
        """A log's event and its advice, for each setting that needs an index that `store` lacks."""
        if store.has_index:
            return
        defaults = (agent.defaults for agent in self.roster().agents().values())
        if any(each.recall_tokens or each.recall_tool for each in defaults):
            yield "recall_off", NO_RECALL
        if self.embeddings:
            yield "embeddings_off", NO_EMBEDDINGS

    def create_store(self) -> Store:
        options = self.redis.model_dump()
        if self.archive:
            options |= {"archive": self.archive.url, "idle_s": self.archive.idle_s}
        return create_store(self.store, indexer=RecordIndexer(), **options)

    def roster(self) -> Roster:
        models: dict[str | None, ModelConfig] = {None: self.model} if self.model else {}
        return Roster(
            configs={DEFAULT_AGENT: self.agent, **self.agents},
            models=models | self.models,
            has_summarizer=self.summarizer is not None,
            context=self.context,
            max_steps=self.runs.max_steps,
        )

    def rules(self, tools: Mapping[str, ToolPolicy], *, has_index: bool = False) -> Rules:
        roster = self.roster()
        return Rules(
            agents=roster.agents(),
            unlisted=roster.unlisted(),
            tools=tools,
            budgets=tuple(TokenBudget(**dict(budget)) for budget in self.budgets),
            users_create=self.auth.users_create,
            users_delete=self.auth.users_delete,
            redact_roles=frozenset(self.auth.redact_roles),
            summarizer=self.summarizer.name if self.summarizer else None,
            has_index=has_index,
            lease=timedelta(seconds=self.runs.lease_s),
            idle=timedelta(seconds=self.runs.idle_s),
            unclaimed=timedelta(seconds=self.runs.unclaimed_s),
            stale_after=timedelta(seconds=self.context.stale_after_s),
            record_bytes=self.limits.record_bytes,
            causes=self.limits.causes,
            waiting_messages=self.limits.waiting_messages,
            open_waits=self.limits.open_waits,
            open_wait_bytes=self.limits.open_wait_bytes,
        )


def table_of(agent: str) -> str:
    return "agent" if agent == DEFAULT_AGENT else f"agents.{agent}"


def _inheriting(model: dict[str, Any], own: Any) -> Any:
    if not isinstance(own, dict):
        return own
    inherited = {key: value for key, value in model.items() if key not in _NOT_INHERITED}
    if "base_url" in own and _place(own["base_url"]) != _place(model.get("base_url")):
        inherited.pop("api_key", None)
    return inherited | own


def _place(base_url: object) -> str:
    return str(base_url).strip().rstrip("/")
