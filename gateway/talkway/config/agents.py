"""`[agent]` and `[agents.*]`, and the same keys as a tenant stores them."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator
from pydantic.alias_generators import to_camel

from talkway.config.context import ContextDefaults
from talkway.config.section import Section
from talkway.config.tools import Approval, ApprovalConfig, ToolName, table_or_switch
from talkway.conversation.rules import HUMAN
from talkway_protocol.base import Id, not_minted


def _not_human(name: str) -> str:
    if name.lower() == HUMAN:
        raise ValueError(f"{HUMAN} means a person, so no agent has that name")
    return name


AgentName = Annotated[Id, AfterValidator(not_minted), AfterValidator(_not_human)]
_Target = Annotated[Id, AfterValidator(lambda to: HUMAN if to.lower() == HUMAN else to)]
_ToolPattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9_*-]{1,64}$")]


class AgentConfig(Section):
    description: str = Field(default="", max_length=1024)
    """Tells another agent's model when to hand over to this one."""
    instructions: str = ""
    model: str | None = None
    """A key of `[models]`. Without it, `[model]`."""
    tools: tuple[_ToolPattern, ...] | None = None
    """Without it, `default` has all and any other none."""
    approvals: Mapping[ToolName, Approval] = Field(default_factory=dict)
    """In place of the tools' own."""
    hands_to: tuple[_Target, ...] = ()
    max_steps: PositiveInt | None = None
    context: ContextDefaults = ContextDefaults()
    external: bool = False
    auto_title: bool = False

    def over(self, inherited: "AgentConfig") -> "AgentConfig":
        """The keys that this table gives, and the other's for the rest."""
        merged: dict[str, Any] = {
            "context": self.context.over(inherited.context),
            "approvals": {**inherited.approvals, **self.approvals},
        }
        return inherited.model_copy(update=self.given() | merged)


def _without_nulls(table: object) -> object:
    """Serialisers write null for what is unset, and that must not undo the file's value."""
    if not isinstance(table, dict):
        return table
    return {key: value for key, value in table.items() if value is not None}


_NullIsUnset = BeforeValidator(_without_nulls)


class _TenantContext(ContextDefaults, alias_generator=to_camel, frozen=True):
    pass


class _TenantApproval(ApprovalConfig, alias_generator=to_camel, frozen=True):
    pass


_TenantGate = Annotated[
    _TenantApproval | None,
    BeforeValidator(table_or_switch, json_schema_input_type=_TenantApproval | bool | None),
]


class TenantAgent(AgentConfig, alias_generator=to_camel, frozen=True):
    """The body of `PUT /v1/agents/{name}`."""

    approvals: Annotated[Mapping[ToolName, _TenantGate], _NullIsUnset] = Field(default_factory=dict)
    context: Annotated[_TenantContext, _NullIsUnset] = _TenantContext()

    _drop_nulls = model_validator(mode="before")(_without_nulls)
