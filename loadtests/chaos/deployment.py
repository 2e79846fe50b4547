"""What the load needs of the gateways under test, be they processes or simulated."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from loadtests.chaos.archive import Archive
from loadtests.chaos.evidence import BUDGET, GATED, IDEMPOTENT, INSTRUCTIONS, Json, Loss
from loadtests.chaos.hooks import HOOKS
from loadtests.chaos.roster import CLIENT_TOOL, IN_THE_FILE, SUMMARIZER, Profile
from talkway import sign_token
from talkway_client import Client, TalkwayError
from talkway_store import Key, Store, StoreUnavailable

T = TypeVar("T")

GATEWAYS = 3
PATIENCE_S = 90.0
"""What takes longer is stuck. The Python client alone may wait 15 s before each reconnect."""
WAIT_S = 3
"""How long each wait stays open."""
IDLE_S = 0.2
"""With an archive, a conversation leaves the live store after a rest this long."""

_SECRET = "a secret for the chaos test, of 32 bytes or more"
_TOKEN_LIFE_S = 365 * 86_400
_POLL_S = 0.2
_APPROVAL = {"roles": ["operator"], "expires_in_s": WAIT_S}
_EDITABLE = _APPROVAL | {"editable": ["euros"]}
_HOOK_TIMEOUT_S = 30
"""Longer than any pause, so that a hook refuses only for the text."""

TOOLS: dict[str, Json] = {
    GATED[0]: {"approval": _EDITABLE},
    GATED[1]: {"approval": _EDITABLE | {"quorum": 2, "blocking": False}},
    GATED[2]: {"approval": _APPROVAL | {"blocking": False}},
    IDEMPOTENT[0]: {"idempotent": True, "visible": True},
    "ship": {"parameters": {"properties": {"euros": {"type": "number"}}}},
}
"""The policies of those that a worker runs."""


def settings(model_url: str, urls: dict[str, str], *, hooks_answers: bool) -> Json:
    """All but the store. A tool or a hook that isn't in `urls` is a function."""
    tools = [{"name": name, "url": urls.get(name), **policy} for name, policy in TOOLS.items()]
    places = [
        {"url": urls[hook.__name__]} if urls else {"function": f"{hook.__module__}:{hook.__name__}"}
        for hook in HOOKS
    ]
    events = ["user-message", *["answer"] * hooks_answers]
    agents = {name: agent_table(name, agent, "hands_to") for name, agent in IN_THE_FILE.items()}
    agents["billing"] |= {"auto_title": True, "approvals": {GATED[0]: _EDITABLE | {"quorum": 2}}}
    return {
        "auth": {"secret": _SECRET},
        "server": {"heartbeat_s": 1, "drain_s": 1, "pages": False},
        "model": {"base_url": model_url, "name": "mock"},
        "summarizer": {"name": SUMMARIZER},
        "models": {name: {"name": name} for name in ("small", "large")},
        "agent": agents.pop("default") | {"model": None},
        "agents": agents,
        "hooks": [{"on": on, "timeout_s": _HOOK_TIMEOUT_S} | at for on in events for at in places],
        "budgets": [
            {"per": "user", "tokens": BUDGET, "every": "month"},
            # Nobody reaches it. It gives each conversation a counter to check.
            {"per": "conversation", "tokens": 1000 * BUDGET, "every": "month"},
        ],
        "context": {"max_messages": 8, "threshold_tokens": 1200, "tokenizer": "bytes"},
        "runs": {"lease_s": 2},
        "limits": {"commands_per_s": 10_000, "backlog_bytes": 1 << 20, "hold_s": 1},
        "tools": [*tools, {"name": CLIENT_TOOL, "client": True, "timeout_s": WAIT_S}],
    }


def agent_table(name: str, agent: Profile, hands_to_key: str) -> Json:
    return {
        "instructions": f"{INSTRUCTIONS} You are {name}.",
        "tools": agent.tools,
        hands_to_key: agent.hands_to,
    } | ({"external": True} if agent.external else {"model": agent.model})


class Transport(Protocol):
    def is_closing(self) -> bool: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...


class Socket(Protocol):
    @property
    def transport(self) -> Transport: ...

    def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Raises `ConnectionError` once it is closed."""

    def close(self) -> None: ...


class Deployment(Protocol):
    urls: Sequence[str]
    store: Store
    """The checker's own connection, which passes no gateway."""
    archive: Archive | None

    async def dial(self, url: str) -> Socket:
        """Raises `OSError` if the gateway is out of reach."""

    async def request(
        self, method: str, url: str, token: str, body: bytes = b""
    ) -> tuple[int, bytes]:
        """The status and the body. It is 503 if there was no answer."""

    def expose(self, key: Key, losses: list[Loss]) -> None:
        """Until `replicate`, a failover may take the log's newest writes, and adds to `losses`."""

    def replicate(self, key: Key) -> None: ...

    def written_log(self, key: Key) -> list[Json] | None:
        """As its appends left it, without asking the archive. None if that can't be known."""

    def take_deleted_log(self, key: Key) -> list[Json] | None:
        """All that it had at its deletion, with nothing erased. None if that can't be known."""


def token(sub: str, role: Any, tenant: str, *conversations: str, **claims: Any) -> str:
    claims |= {"tenant": tenant, "conversations": list(conversations) or None}
    return sign_token(_SECRET, sub, role, _TOKEN_LIFE_S, **claims)


async def connect(choose_url: Callable[[], str], credentials: str) -> Client:
    """The Python client, which reconnects by itself only once it has been connected."""
    while True:
        with suppress(TalkwayError):
            return await Client(choose_url(), credentials).connect()
        await asyncio.sleep(_POLL_S)


async def eventually(attempt: Callable[[], Awaitable[T]]) -> T | None:
    """Its first true result, or None when patience ends. The checker then finds what is wrong."""
    end = time.monotonic() + PATIENCE_S
    while time.monotonic() < end:
        with suppress(StoreUnavailable):
            if result := await attempt():
                return result
        await asyncio.sleep(_POLL_S)
    return None
