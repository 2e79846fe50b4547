"""The lives of calls, waits and compactions, as the tables that `decide` and `fold` run.

A run's table is in `talkway_protocol.state`, since clients run it too.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeVar

from talkway_protocol.context import CompactionStatus
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ResultStatus, Verdict, WaitReason

_Stage = TypeVar("_Stage")
_Event = TypeVar("_Event")


class Refused(NamedTuple):
    code: str
    message: str


def advance(
    lifecycle: Mapping[_Stage, Mapping[_Event, _Stage | Refused]],
    stage: _Stage,
    event: _Event,
    **details: object,
) -> _Stage:
    """The next stage. Raises the `TalkwayError` that the table has, and `KeyError` for a bug."""
    outcome = lifecycle[stage][event]
    if isinstance(outcome, Refused):
        raise TalkwayError(outcome.code, outcome.message, **details)
    return outcome


# A call is open from its `tool-call` to its `tool-result`.
#
#   ready        The active run may start it.
#   gated        A blocking wait holds it, and its run.
#   deferred     A non-blocking approval holds it. Its run goes on, and may end.
#   approved     It was deferred, and waits for the run that its approval starts.
#   started      Its tool is running.
#   interrupted  Its claim ended while it ran. Only an idempotent one stays open.

CallStage = Literal["ready", "gated", "deferred", "approved", "started", "interrupted"]
CallEvent = Literal[
    "gate", "defer", "correct", "approve", "take", "start", "report", "fail", "lose-claim", "close"
]
"""A worker may `start` a call, `report` its result, or `fail` it. The hub does the rest."""


def _refusing_workers(code: str, message: str) -> dict[CallEvent, Refused]:
    return dict.fromkeys(("start", "report", "fail"), Refused(code, message))


_UNDECIDED = _refusing_workers("not_approved", "This call is still waiting for a decision.")
_NOT_TAKEN = _refusing_workers("not_approved", "The run that the decision starts carries this out.")
_NOT_STARTED = Refused("not_started", "Send start-tool before you run a tool.")
_STARTED = Refused("already_started", "This call has been started under this claim.")

CALL: Mapping[CallStage | None, Mapping[CallEvent, CallStage | Refused | None]] = {
    "ready": {
        "gate": "gated",
        "defer": "deferred",
        "start": "started",
        "report": _NOT_STARTED,
        "fail": None,
        "close": None,
    },
    "gated": {"correct": "gated", "approve": "ready", "close": None, **_UNDECIDED},
    "deferred": {"correct": "deferred", "approve": "approved", "close": None, **_UNDECIDED},
    "approved": {"take": "ready", "close": None, **_NOT_TAKEN},
    "started": {
        "start": _STARTED,
        "report": None,
        "fail": None,
        "lose-claim": "interrupted",
        "close": None,
    },
    "interrupted": {"start": "started", "report": None, "fail": None, "close": None},
    None: _refusing_workers("call_closed", "This call isn't open."),
}


class HubResult(NamedTuple):
    """A call's result that no tool reported."""

    status: ResultStatus
    error: str | None = None
    """Without one, the result is the answer's value."""


NEVER_RAN = HubResult("cancelled", "The call was cancelled and did not run.")
OVERTAKEN = HubResult(
    "cancelled",
    "The user sent a new message before it started. Read that, and call again if it still fits.",
)
CUT_SHORT = HubResult("unknown", "The tool was cut short. It may or may not have taken effect.")

# A wait is open until one `resume` ends it. These are the verdicts that each kind can have, and
# the result that its call, if it has one, then gets. None leaves the call open.

WAIT: Mapping[WaitReason, Mapping[Verdict, HubResult | None]] = {
    "approval": {
        "approve": None,
        "deny": HubResult("denied", "A person denied this call. It did not run."),
        "expired": HubResult(
            "denied", "The approval expired before anyone decided. The call did not run."
        ),
        "cancelled": NEVER_RAN,
    },
    "client-tool": {
        "answer": HubResult("ok"),
        "deny": HubResult("error", "The user's page did not run the tool."),
        "expired": HubResult("error", "The user's page didn't answer."),
        "cancelled": HubResult(
            "cancelled", "The call was cancelled. The user's page may have run it."
        ),
    },
    "input": {"answer": None, "deny": None, "expired": None, "cancelled": None},
}

# One compaction is pending at a time. Its events are the statuses that its records have. It fails
# on an error, a lapsed lease, age, an edit, a regeneration or a redaction.

CompactionStage = Literal["idle", "pending"]
_ENDED = Refused("compaction_closed", "This compaction has ended already.")

COMPACTION: Mapping[CompactionStage, Mapping[CompactionStatus, CompactionStage | Refused]] = {
    "idle": {
        CompactionStatus.PENDING: "pending",
        CompactionStatus.COMPLETED: _ENDED,
        CompactionStatus.FAILED: _ENDED,
    },
    "pending": {
        CompactionStatus.PENDING: Refused("busy", "A compaction is pending already."),
        CompactionStatus.COMPLETED: "idle",
        CompactionStatus.FAILED: "idle",
    },
}
