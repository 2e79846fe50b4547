"""All of `talkway.toml`, and what the rules and the store take from it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from pydantic import Field, model_validator

from talkway.config.auth import AuthConfig
from talkway.config.context import ContextConfig
from talkway.config.limits import Limits
from talkway.config.model import ModelConfig
from talkway.config.running import AgentConfig, RedisConfig, RunsConfig, ServerConfig
from talkway.config.section import Section
from talkway.config.tools import McpServerConfig, ToolConfig
from talkway.config.webhooks import WebhookConfig
from talkway.context.spec import window_of
from talkway.conversation.rules import Rules, ToolPolicy
from talkway_store import Store, create_store

# Meant for answers, such as a forced tool choice, or for one API's route.
_NOT_INHERITED = frozenset({"extra_body", "chain_responses"})


class Settings(Section):
    store: str = Field(default="sqlite:///talkway.db", repr=False)
    retention_days: float | None = Field(default=None, gt=0, le=36500)
    """Deletes a conversation this long after its last record. Without it, all are kept."""
    redis: RedisConfig = RedisConfig()
    server: ServerConfig = ServerConfig()
    auth: AuthConfig = Field(default={}, validate_default=True)
    model: ModelConfig | None = None
    summarizer: ModelConfig | None = None
    agent: AgentConfig = AgentConfig()
    context: ContextConfig = ContextConfig()
    runs: RunsConfig = RunsConfig()
    limits: Limits = Limits()
    tools: tuple[ToolConfig, ...] = ()
    mcp_servers: tuple[McpServerConfig, ...] = ()
    webhooks: tuple[WebhookConfig, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _summarizer_inherits(cls, tables: Any) -> Any:
        model, own = tables.get("model"), tables.get("summarizer") or {}
        if isinstance(model, ModelConfig):
            model = model.model_dump(mode="python", exclude_unset=True)
        if not (isinstance(model, dict) and isinstance(own, dict)):
            return tables
        inherited = {key: value for key, value in model.items() if key not in _NOT_INHERITED}
        if "base_url" in own and _place(own["base_url"]) != _place(model.get("base_url")):
            inherited.pop("api_key", None)
        return {**tables, "summarizer": inherited | own}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for tool in self.tools:
            if tool.signing_secret and tool.signing_secret == self.auth.secret:
                raise ValueError(
                    f"the signing_secret of {tool.name} is auth.secret, "
                    "with which that tool could sign any token"
                )
        limits = self.limits
        if max(limits.record_bytes, limits.open_wait_bytes) >= limits.frame_bytes:
            raise ValueError("limits.frame_bytes must exceed record_bytes and open_wait_bytes")
        return self

    def create_store(self) -> Store:
        return create_store(self.store, **self.redis.model_dump())

    def rules(self, tools: Mapping[str, ToolPolicy]) -> Rules:
        window = window_of(self.model.context_window if self.model else None)
        return Rules(
            defaults=self.context.defaults(),
            tools=tools,
            users_create=self.auth.users_create,
            can_compact=self.summarizer is not None,
            lease=timedelta(seconds=self.runs.lease_s),
            idle=timedelta(seconds=self.runs.idle_s),
            unclaimed=timedelta(seconds=self.runs.unclaimed_s),
            stale_after=timedelta(seconds=self.context.stale_after_s),
            max_steps=self.runs.max_steps,
            request_tokens=window // 2,
            record_bytes=self.limits.record_bytes,
            causes=self.limits.causes,
            waiting_messages=self.limits.waiting_messages,
            open_waits=self.limits.open_waits,
            open_wait_bytes=self.limits.open_wait_bytes,
        )


def _place(base_url: object) -> str:
    return str(base_url).strip().rstrip("/")
