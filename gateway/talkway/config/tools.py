import os
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    JsonValue,
    SecretStr,
    model_validator,
)

from talkway.config.section import AnyCase, Seconds, Section, fit_for_a_header
from talkway.conversation.rules import ApprovalPolicy, ToolPolicy
from talkway.conversation.schemas import reference_fault, schema_fault
from talkway_protocol.base import JsonObject

TIMEOUT_S = 30
CLIENT_TIMEOUT_S = 300
"""A page may have to ask its user first."""


def _usable_schema(schema: JsonObject) -> JsonObject:
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("not a JSON Schema: $schema is a URI")
    if fault := schema_fault(schema) or reference_fault(schema):
        raise ValueError(fault)
    return schema


def _describes_an_object(schema: JsonObject) -> JsonObject:
    if schema.get("type", "object") != "object":
        raise ValueError('arguments are named, so their schema needs type = "object"')
    return {"type": "object"} | schema


def _from_environment(value: object) -> object:
    match value:
        case {"env": str(name), **rest} if not rest:
            if name not in os.environ:
                raise ValueError(f"the environment variable {name} is not set")
            return os.environ[name]
    return value


Schema = Annotated[dict[str, JsonValue], AfterValidator(_usable_schema)]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
"""What every provider accepts."""
Secret = Annotated[SecretStr, BeforeValidator(_from_environment)]
"""Text, or `{ env = "NAME" }`: no `TALKWAY_` variable reaches into a list of tables."""
SigningSecret = Annotated[Secret, Field(min_length=32)]
FunctionName = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
"""`module:name`"""
Headers = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")],
    Annotated[Secret, AfterValidator(fit_for_a_header)],
]


class ApprovalConfig(Section):
    """`approval`: who must agree before a call runs."""

    roles: tuple[Annotated[Literal["user", "operator", "app"], AnyCase], ...] = Field(
        default=("operator",), min_length=1
    )
    groups: tuple[str, ...] = ()
    quorum: int = Field(default=1, ge=1)
    allow_self: bool = True
    expires_in_s: Seconds | None = None
    when: Schema | None = None
    blocking: bool = True
    editable: tuple[str, ...] = ()
    """The arguments that an approver may correct."""

    def policy(self) -> ApprovalPolicy:
        return ApprovalPolicy(
            roles=self.roles,
            groups=self.groups,
            quorum=self.quorum,
            allow_self=self.allow_self,
            expires_in=timedelta(seconds=self.expires_in_s) if self.expires_in_s else None,
            when=self.when,
            blocking=self.blocking,
            editable=self.editable,
        )


def table_or_switch(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    return value


Approval = Annotated[ApprovalConfig | None, BeforeValidator(table_or_switch)]
"""`true` asks any one operator. `false` lifts an approval that the tool would inherit."""


class ToolConfig(Section):
    """One `[[tools]]` table.

    Without `url`, `function` or `client` it is a policy alone: for your own agent's tool, or on
    top of the Python or MCP tool of that name.
    """

    name: ToolName
    description: str = ""
    parameters: Annotated[Schema, AfterValidator(_describes_an_object)] | None = None

    url: HttpUrl | None = None
    headers: Headers = Field(default_factory=dict)
    signing_secret: SigningSecret | None = None
    function: FunctionName | None = None
    client: bool = False

    approval: Approval = None
    idempotent: bool = False
    visible: bool = False
    timeout_s: Seconds | None = None

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if sum(map(bool, (self.url, self.function, self.client))) > 1:
            raise ValueError(f"the tool {self.name} takes only one of url, function and client")
        if not self.url and (self.headers or self.signing_secret):
            raise ValueError(f"the tool {self.name} has headers or a signing_secret, but no url")
        return self

    def over(self, inherited: "ToolConfig") -> "ToolConfig":
        """The keys that this table gives, and the other's for the rest."""
        return inherited.model_copy(update=self.given())

    def policy(self) -> ToolPolicy:
        timeout_s = self.timeout_s or (CLIENT_TIMEOUT_S if self.client else TIMEOUT_S)
        return ToolPolicy(
            parameters=self.parameters,
            approval=self.approval.policy() if self.approval else None,
            idempotent=self.idempotent,
            visible=self.visible,
            client=self.client,
            timeout=timedelta(seconds=timeout_s),
        )


class McpServerConfig(Section):
    """One `[[mcp_servers]]` table."""

    name: str = Field(min_length=1)
    """For messages and logs."""
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The program and its arguments. No shell reads them."""
    env: dict[str, Secret] = Field(default_factory=dict)
    url: HttpUrl | None = None
    headers: Headers = Field(default_factory=dict)

    allow: tuple[str, ...] | None = None
    """The server's tools to offer, by its own names. Without it, all."""
    prefix: str = Field(default="", pattern=r"^[A-Za-z0-9_-]*$")
    """Put before each name, to keep two servers' tools apart."""
    approval: Approval = None
    timeout_s: Seconds | None = None
    cite: bool = True
    """Whether the resource links in its results become sources, which users see."""

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError(f"the MCP server {self.name} needs either a command or a url")
        if self.env if self.url else self.headers:
            raise ValueError(f"in {self.name}, env goes with a command and headers with a url")
        return self
