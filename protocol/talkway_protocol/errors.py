"""Why a command was refused, and how a socket is closed."""

from enum import IntEnum
from typing import Any, NamedTuple

from talkway_protocol.base import Failure, JsonObject


class CloseCode(IntEnum):
    TOO_LARGE = 1009
    INTERNAL = 1011
    RESTARTING = 1012
    """This node is shutting down: reconnect, with jitter."""
    TRY_AGAIN = 1013
    """The token can't be checked just now: reconnect, with jitter."""
    TOO_SLOW = 4008
    """The client read too slowly: reconnect and resume."""
    BAD_PROTOCOL = 4400
    """The client broke the protocol before `welcome`: stop."""
    BAD_TOKEN = 4401
    """The token is missing, bad or expired: get a new one."""


class _Meaning(NamedTuple):
    http_status: int
    retryable: bool = False


_MEANINGS = {
    "invalid": _Meaning(400),
    "no_search": _Meaning(400),
    "unauthorized": _Meaning(401),
    "forbidden": _Meaning(403),
    "refused": _Meaning(403),
    "not_found": _Meaning(404),
    "unknown_wait": _Meaning(404),
    "deleted": _Meaning(410),
    "too_large": _Meaning(413),
    "rate_limited": _Meaning(429, retryable=True),
    "budget_exceeded": _Meaning(429),
    "missing_cause": _Meaning(409, retryable=True),
    "missing_chunk": _Meaning(409, retryable=True),
    "busy": _Meaning(409, retryable=True),
    "internal": _Meaning(500),
    "compaction_failed": _Meaning(502, retryable=True),
    "unavailable": _Meaning(503, retryable=True),
}
# Every other code, such as `wait_closed`, says that the conversation's state rules a command out.
_CONFLICT = _Meaning(409)


class TalkwayError(Exception):
    """A refusal. Nothing was stored, except that after `unavailable` the outcome is unknown."""

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.details = details
        """More fields of the `error` frame, such as the `resume` that won a wait."""

    @property
    def retryable(self) -> bool:
        """Whether the same command may succeed later."""
        return _MEANINGS.get(self.code, _CONFLICT).retryable

    @property
    def http_status(self) -> int:
        return _MEANINGS.get(self.code, _CONFLICT).http_status

    def as_failure(self) -> Failure:
        """For the run that it ends."""
        known = {name: self.details.get(name) for name in ("detail", "resetsAt")}
        return Failure.model_validate({"code": self.code, "message": self.message, **known})

    def to_frame(self, command_id: str | None) -> JsonObject:
        return {
            "type": "error",
            "id": command_id,
            "code": self.code,
            "message": self.message,
            "retryable": self.retryable,
            **self.details,
        }
