"""Who is acting, and what they may access. Authority comes from here and from nowhere else."""

from dataclasses import dataclass, field, replace

from talkway_protocol.base import Author, JsonObject, Role
from talkway_protocol.errors import TalkwayError
from talkway_protocol.privacy import Audience

_AUDIENCES: dict[Role, Audience] = {
    "viewer": "user",
    "user": "user",
    "agent": "agent",
    "operator": "operator",
    "app": "operator",
}

PEOPLE: frozenset[Role] = frozenset({"user", "operator", "app"})
STAFF: frozenset[Role] = frozenset({"operator", "app"})
APPS: frozenset[Role] = frozenset({"app"})
AGENTS: frozenset[Role] = frozenset({"agent"})

EVERY_TENANT = "*"

HUB = Author(id="tw_hub", role="system")
"""Signs the records that nobody asked for."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Actor:
    """What a verified token says."""

    id: str
    role: Role
    tenant: str = ""
    name: str | None = None
    groups: tuple[str, ...] = ()
    conversations: tuple[str, ...] | None = None
    """The ids that it may access. Each may end in `*`."""
    claims: JsonObject | None = field(default=None, hash=False)
    """The claims that the settings allow tools to learn."""
    agent: str | None = None
    """The agent of the conversations that it creates."""
    tenants: tuple[str, ...] = ()
    """Those that a worker serves beside its own. `*` is all."""
    expires_at: float | None = None

    @property
    def audience(self) -> Audience:
        return _AUDIENCES[self.role]

    @property
    def author(self) -> Author:
        return Author(id=self.id, role=self.role, name=self.name)

    def serves(self, tenant: str) -> bool:
        return tenant == self.tenant or tenant in self.tenants or EVERY_TENANT in self.tenants

    def acting_for(self, tenant: str | None) -> "Actor":
        """The same actor, in the tenant that its command or request names."""
        if tenant is None or tenant == self.tenant:
            return self
        if not self.serves(tenant):
            raise TalkwayError("forbidden", "This token doesn't serve that tenant.")
        return replace(self, tenant=tenant)

    def can_access(self, conversation: str, owner: str | None) -> bool:
        """`owner` is None for a conversation that doesn't exist yet."""
        if self.conversations is not None:
            return any(_matches(pattern, conversation) for pattern in self.conversations)
        return self.audience != "user" or owner in (None, self.id)

    def require_access(self, conversation: str, owner: str | None) -> None:
        if not self.can_access(conversation, owner):
            raise TalkwayError("forbidden", f"This token has no access to {conversation}.")

    def require_role(self, roles: frozenset[Role], action: str) -> None:
        if self.role not in roles:
            allowed = " or ".join(sorted(roles))
            raise TalkwayError("forbidden", f"{action} needs the role {allowed}, not {self.role}.")


def _matches(pattern: str, conversation: str) -> bool:
    if pattern.endswith("*"):
        return conversation.startswith(pattern[:-1])
    return conversation == pattern
