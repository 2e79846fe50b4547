"""`decide`, one row for each case: what came before, a command, and what it stores or why not."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import get_args

import pytest

from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import UNCLAIMED, lease_of
from talkway.conversation.decide import decide
from talkway.conversation.internal import EndCompaction, Expire, Lapse, TakeSteering
from talkway.conversation.lifecycles import CALL, CallEvent, CallStage, Refused
from talkway.conversation.names import names_of
from talkway.conversation.published import overview, state_seen_by
from talkway.conversation.rules import Agent, ApprovalPolicy, Rules, ToolPolicy
from talkway.conversation.state import State
from talkway.conversation.transaction import Facts
from talkway_protocol import commands as c
from talkway_protocol.acks import ACKS
from talkway_protocol.context import CompactionStatus
from talkway_protocol.errors import TalkwayError
from talkway_protocol.settings import ContextStrategy, ConversationSettings

HOUR = timedelta(hours=1)
RULES = Rules(
    unlisted=Agent(defaults=ConversationSettings(context_strategy=ContextStrategy.COMPACTION)),
    summarizer="mock",
    tools={
        "again": ToolPolicy(idempotent=True),
        "page": ToolPolicy(client=True),
        "both": ToolPolicy(client=True, approval=ApprovalPolicy()),
        "gated": ToolPolicy(approval=ApprovalPolicy(expires_in=HOUR)),
        "later": ToolPolicy(approval=ApprovalPolicy(blocking=False)),
        "soon": ToolPolicy(approval=ApprovalPolicy(blocking=False, expires_in=HOUR)),
        "two": ToolPolicy(approval=ApprovalPolicy(blocking=False, quorum=2)),
    },
)
ACTORS = {
    "ada": Actor(id="ada", role="user"),
    "bob": Actor(id="bob", role="user", conversations=("c",)),
    "ada-as-staff": Actor(id="ada", role="operator"),
    "ada-upgraded": Actor(id="ada", role="user", claims={"plan": "pro"}),
    "ada-renamed": Actor(id="ada", role="user", name="Ada L."),
    "shop": Actor(id="shop", role="app"),
    "olga": Actor(id="olga", role="operator"),
    "bot": Actor(id="bot", role="agent"),
}


class Scene:
    """Plays steps such as `send:m1` or `call:gated`. Each acts on the newest run, call or wait."""

    def __init__(self, script):
        self.state, self.log = State(), []
        self.now, self.numbers = datetime(2026, 1, 1, tzinfo=UTC), count()
        for step in script.split():
            self.play(step)

    def play(self, step):
        """Returns the records that it stored, each as its kind and any outcome."""
        name, *arguments = step.split(":")
        before = len(self.log)
        getattr(self, name)(*arguments)
        return " ".join(map(outline, self.log[before:]))

    def decide(self, command, actor=None):
        named = {name: record for record in self.log for name in names_of(record)}
        facts = Facts(
            rules=RULES,
            actor=actor,
            now=self.now,
            mint_id=lambda: f"tw_{next(self.numbers)}",
            named=named,
        )
        tx = decide(self.state, command, facts)
        assert actor is None or type(tx.ack) is ACKS[type(command)]
        self.state, self.log = tx.state, self.log + tx.records

    def do(self, who, kind, id=None, **fields):
        if issubclass(kind, c.ClaimedCommand):
            fields["claim"] = self.newest("run-claimed")
        command = kind(id=id or f"id{next(self.numbers)}", conversation="c", **fields)
        self.decide(command, ACTORS[who])

    def newest(self, kind):
        return [record.id for record in self.log if record.kind == kind][-1]

    def send(self, id=None, who="ada", when_busy=None):
        self.do(who, c.SendMessage, id, content=f"Text {id}", when_busy=when_busy)

    def steer(self, id=None, who="ada"):
        self.send(id, who, "steer")

    def take(self):
        self.decide(TakeSteering(self.state.claim.id))

    def withdraw(self, message, who="ada"):
        self.do(who, c.WithdrawMessage, message=message)

    def notice(self, answer="", who="shop"):
        self.do(who, c.PostNotice, content="It has left", answer=bool(answer))

    def append(self, id=None):
        self.do("ada", c.AppendMessage, id, content=f"Text {id}")

    def edit(self, message, when_busy=None):
        self.do("ada", c.SendMessage, content="Rather", supersedes=message, when_busy=when_busy)

    def regenerate(self, who="ada"):
        self.do(who, c.Regenerate, run=self.newest("run-started"))

    def cancel(self):
        self.do("ada", c.Cancel, run=self.newest("run-started"))

    def resume(self, decision, who="olga", value="null"):
        value = json.loads(value.replace("=", ":"))
        self.do(who, c.ResumeWait, wait=self.newest("wait"), decision=decision, value=value)

    def hand(self, to):
        self.do("olga", c.HandOver, to=to)

    def redact(self, name):
        ids = [record.id for record in self.log if name in (record.id, record.kind)]
        self.do("olga", c.Redact, record=ids[-1] if ids else name)

    def compact(self):
        self.do("olga", c.Compact)

    def summarize_all(self):
        """It has read further than it set out to."""
        self.summarize(seen_seq=self.state.seq)

    def summarize(self, **fields):
        started = self.state.shared.compactions[-1]
        done = started.model_copy(update={"status": CompactionStatus.COMPLETED} | fields)
        self.decide(EndCompaction(started.id, done))

    def claim(self):
        self.do("bot", c.ClaimRun, run=self.newest("run-started"))

    def call(self, tool):
        self.do("bot", c.FinishMessage, calls=[c.NewCall(name=tool, arguments_json='{"euros":1}')])

    def say(self):
        self.do("bot", c.FinishMessage, content="An answer")

    def ask(self, reason):
        self.do("bot", c.OpenWait, reason=reason, prompt="Well?", roles=["operator"])

    def start(self):
        self.do("bot", c.StartTool, call=self.newest("tool-call"))

    def report(self, status):
        call = self.newest("tool-call")
        self.do("bot", c.ReportResult, call=call, status=status, result_json="1")

    def release(self):
        self.do("bot", c.ReleaseRun)

    def end(self):
        self.do("bot", c.EndRun, outcome="completed")

    def lapse(self):
        self.decide(Lapse(lease_of(self.state.claim.id)))

    def abandon(self):
        self.decide(Lapse(UNCLAIMED))

    def expire(self):
        self.now += 2 * HOUR
        self.decide(Expire())


def outline(record):
    outcome = getattr(record, "decision", None) or getattr(record, "outcome", None)
    outcome = record.status if record.kind == "tool-result" else outcome
    return f"{record.kind}:{outcome}" if outcome else record.kind


WORKING = "send:m claim"
DEFERRED = f"{WORKING} call:later end"
WITHDRAWN = "resume:cancelled tool-result:cancelled"

RUNS = [
    ("", "send", "conversation-created user-message run-started"),
    ("send", "send", "user-message"),
    ("hand:human", "send:m:bob", "user-message"),
    ("send", "claim", "run-claimed"),
    (WORKING, "claim", "run_taken"),
    (f"{WORKING} release", "claim", "run-claimed"),
    (f"{WORKING} call:gated release", "claim", "run_taken"),
    (f"{WORKING} call:gated release resume:approve", "claim", "run-claimed"),
    (f"{WORKING} call:both release resume:approve", "claim", "run_taken"),
    (f"{WORKING} call:both release resume:approve resume:answer:ada", "claim", "run-claimed"),
    (f"{WORKING} send", "end", "run-ended:completed run-started"),
    (f"{WORKING} end", "claim", "run_ended"),
    (f"{WORKING} end", "cancel", "run_ended"),
    (f"{WORKING} release", "end", "claim_lost"),
    (f"{WORKING} lapse claim lapse claim", "lapse", "run-released run-ended:failed"),
    ("send", "expire", ""),
    ("send", "abandon", "run-ended:failed"),
    (WORKING, "abandon", ""),
]
CALLS = [
    (f"{WORKING} call:plain", "start", "tool-started"),
    (f"{WORKING} call:plain", "report:ok", "not_started"),
    (f"{WORKING} call:plain", "report:error", "tool-result:error"),
    (f"{WORKING} call:plain", "cancel", "tool-result:cancelled run-ended:cancelled"),
    (f"{WORKING} call:plain start", "start", "already_started"),
    (f"{WORKING} call:plain start", "lapse", "tool-result:unknown run-released"),
    (f"{WORKING} call:plain start report:ok", "report:ok", "call_closed"),
    (f"{WORKING} call:again start", "lapse", "run-released"),
    (f"{WORKING} call:again start lapse claim", "start", "tool-started"),
    (f"{WORKING} call:again start lapse", "cancel", "tool-result:unknown run-ended:cancelled"),
    (f"{WORKING} call:gated", "start", "not_approved"),
    (f"{WORKING} call:gated resume:approve", "start", "tool-started"),
    (f"{WORKING} call:later", "report:error", "not_approved"),
    (f"{WORKING} call:later resume:approve", "start", "not_approved"),
    (f"{DEFERRED} resume:approve claim", "start", "tool-started"),
]
WAITS = [
    (f"{WORKING} call:gated", "resume:deny", "resume:deny tool-result:denied"),
    (f"{WORKING} call:gated", "expire", "resume:expired tool-result:denied"),
    (f"{WORKING} call:gated", "cancel", f"{WITHDRAWN} run-ended:cancelled"),
    (f"{WORKING} call:gated", "resume:answer", "invalid"),
    (f"{WORKING} call:gated", "resume:approve:ada", "forbidden"),
    (f"{WORKING} call:gated resume:deny", "resume:approve", "wait_closed"),
    (f"{WORKING} call:gated", 'resume:approve:olga:{"euros"=1.0}', "resume:approve"),
    (f"{WORKING} call:gated", 'resume:approve:olga:{"euros"=2}', "invalid"),
    (f"{WORKING} call:gated", 'resume:approve:olga:{"euros"=true}', "invalid"),
    (f"{WORKING} call:gated", "resume:approve:olga:{}", "invalid"),
    (f"{WORKING} call:two", 'resume:approve:olga:{"euros"=2}', "invalid"),
    (f"{WORKING} ask:approval", 'resume:approve:olga:{"euros"=2}', "invalid"),
    (f"{WORKING} call:two", "resume:approve", "vote"),
    (f"{WORKING} call:two resume:approve", "resume:approve", "already_voted"),
    (f"{WORKING} call:page", "resume:answer:ada:5", "resume:answer tool-result:ok"),
    (f"{WORKING} call:page", "resume:deny:ada", "resume:deny tool-result:error"),
    (f"{WORKING} call:page", "resume:answer:bob", "forbidden"),
    (f"{WORKING} ask:input", "resume:approve", "invalid"),
    (DEFERRED, "resume:approve", "resume:approve run-started"),
]
EDITS = [
    (DEFERRED, "edit:m", f"{WITHDRAWN} user-message run-started"),
    (DEFERRED, "regenerate", f"{WITHDRAWN} run-started"),
    (f"{WORKING} call:two end resume:approve", "regenerate", f"{WITHDRAWN} run-started"),
    (f"{DEFERRED} send", "edit:m", f"run-ended:cancelled {WITHDRAWN} user-message run-started"),
    (f"{DEFERRED} edit:m", "resume:approve", "wait_closed"),
    (f"{DEFERRED} resume:approve", "edit:m", "too_late"),
    # An approval that the transcript has before the replaced part stays open.
    (f"{DEFERRED} send:n claim end", "edit:n", "user-message run-started"),
    (f"{DEFERRED} send claim end", "regenerate", "run-started"),
    (f"{WORKING} send:n call:later end claim end", "edit:n", "user-message run-started"),
    (
        f"{WORKING} send:b:bob send:n end claim call:later end claim end",
        "edit:n",
        "user-message run-started",
    ),
    (f"{WORKING} end append:a regenerate claim end", "edit:a", "user-message run-started"),
    (f"{WORKING} append:n", "edit:n", "busy"),
    (f"{WORKING} send", "regenerate", "busy"),
    (f"{WORKING} edit:m", "edit:m", "superseded"),
    (f"{WORKING} end send:b:bob", "edit:m", "too_late"),
    (f"{WORKING} end", "regenerate:bob", "forbidden"),
    (f"{WORKING} end hand:human hand:agent", "regenerate", "too_late"),
]
STOPPED = "assistant-message tool-call tool-result:cancelled"
STEERING = [
    (f"{WORKING} steer", "take", "run-steered"),
    (f"{WORKING} steer take", "take", ""),
    (f"{WORKING} send", "take", ""),
    (f"{WORKING} steer:s:bob", "take", ""),
    (f"{WORKING} steer:s:ada-as-staff", "take", ""),
    (f"{WORKING} steer:s:ada-upgraded", "take", ""),
    (f"{WORKING} steer:s:ada-renamed", "take", "run-steered"),
    (f"{WORKING} hand:human steer", "take", ""),
    (f"{WORKING} steer hand:human", "take", "run-steered"),
    (f"{WORKING} call:plain", "steer", "user-message tool-result:cancelled"),
    (f"{WORKING} call:plain", "steer:s:bob", "user-message"),
    (f"{WORKING} call:plain start", "steer", "user-message"),
    (f"{WORKING} call:gated", "steer", "user-message"),
    (f"{WORKING} call:page", "steer", "user-message"),
    (f"{WORKING} call:gated resume:approve", "steer", "user-message tool-result:cancelled"),
    (f"{WORKING} call:later resume:approve", "steer", "user-message tool-result:cancelled"),
    (f"{WORKING} call:gated steer resume:approve", "start", "tool-started"),
    (f"{DEFERRED} send claim resume:approve", "steer", "user-message tool-result:cancelled"),
    (f"{DEFERRED} send:b:bob claim resume:approve", "steer:s:bob", "user-message"),
    (f"{WORKING} steer", "call:gated", STOPPED),
    (f"{WORKING} steer say", "call:plain", STOPPED),
    (f"{WORKING} steer take", "call:plain", "assistant-message tool-call"),
    (f"{WORKING} steer call:plain", "call:plain", f"{STOPPED} run-ended:cancelled run-started"),
    (
        f"{WORKING} call:later steer call:plain call:plain",
        "resume:deny",
        "resume:deny tool-result:denied",
    ),
    (f"{WORKING} call:plain start steer call:plain", "call:plain", STOPPED),
    (f"{WORKING} steer call:plain take steer", "call:plain", STOPPED),
    (f"{WORKING} steer say", "end", "run-ended:completed run-started"),
    (f"{WORKING} steer", "cancel", "run-ended:cancelled run-started"),
    (f"{WORKING} steer take say", "end", "run-ended:completed"),
    (f"{WORKING} say steer take", "end", "run-ended:completed run-started"),
    (f"{WORKING} steer:s take say end", "edit:s", "user-message run-started"),
    (f"{WORKING} send:n steer:s take say end claim end", "edit:s", "superseded"),
    (WORKING, "send:n:ada:reject", "busy"),
    (WORKING, "send:n:ada:interrupt", "run-ended:cancelled user-message run-started"),
]
WAITING = [
    (f"{WORKING} send:n", "withdraw:n", "message-withdrawn"),
    (f"{WORKING} send:n withdraw:n", "end", "run-ended:completed"),
    (f"{WORKING} send:n withdraw:n", "withdraw:n", "superseded"),
    (f"{WORKING} send:n withdraw:n end", "edit:n", "superseded"),
    (f"{WORKING} send:n", "withdraw:n:bob", "invalid"),
    (f"{WORKING} send:n end", "withdraw:n", "too_late"),
    (f"{WORKING} steer:s take", "withdraw:s", "too_late"),
    (f"{WORKING} steer:s withdraw:s", "call:plain", "assistant-message tool-call"),
    (f"{WORKING} send:n send:b:bob", "edit:n", "user-message message-withdrawn"),
    (f"{WORKING} send:n edit:n", "take", ""),
    (f"{WORKING} send:n edit:n:steer", "take", "run-steered"),
    (f"{WORKING} steer:s edit:s", "take", "run-steered"),
    (f"{WORKING} steer:s edit:s:queue", "take", ""),
]
NOTICES = [
    ("append", "notice", "notice"),
    ("append", "notice:answer", "notice run-started"),
    ("append", "notice:answer:bot", "notice run-started"),
    (
        "append notice:answer:bot claim",
        "call:page",
        "assistant-message tool-call tool-result:error",
    ),
    ("", "notice::bot", "not_found"),
    ("append", "notice::olga", "forbidden"),
    (WORKING, "notice:answer", "notice"),
    (f"{WORKING} notice:answer", "end", "run-ended:completed run-started"),
    ("append hand:human", "notice:answer", "notice"),
    ("append notice:answer claim steer", "take", ""),
    (f"{WORKING} end notice", "edit:m", "user-message run-started"),
    (f"{WORKING} end notice:answer claim end", "edit:m", "too_late"),
    (f"{WORKING} end notice:answer claim end", "regenerate", "forbidden"),
]
COMPACTIONS = [
    ("append", "compact", "compaction-started"),
    ("append compact", "compact", "busy"),
    ("append compact", "summarize", "compaction-completed"),
    ("append compact summarize", "summarize", "compaction_closed"),
    ("append compact", "expire", "compaction-failed"),
    ("append:a compact", "edit:a", "compaction-failed user-message run-started"),
    ("append:a compact", "redact:a", "compaction-failed redaction"),
    ("append compact append:a", "redact:a", "redaction"),
    ("append compact append:a redact:a", "summarize", "compaction-completed"),
    ("append compact append:a redact:a", "summarize_all", "redacted"),
]
REDACTIONS = [
    ("append", "redact:nothing", "not_found"),
    (DEFERRED, "redact:tool-call", "busy"),
    (DEFERRED, "redact:wait", "busy"),
    (f"{WORKING} call:two resume:approve", "redact:vote", "busy"),
    (f"{DEFERRED} resume:deny", "redact:tool-call", "redaction"),
]


@pytest.mark.parametrize(
    ("before", "step", "expected"),
    RUNS + CALLS + WAITS + EDITS + STEERING + WAITING + NOTICES + COMPACTIONS + REDACTIONS,
)
def test_a_command(before, step, expected):
    scene = Scene(before)
    try:
        outcome = scene.play(step)
    except TalkwayError as error:
        outcome = error.code
    assert outcome == expected


@pytest.mark.parametrize(
    ("script", "messages", "regenerable"),
    [
        ("send:m", "m", True),
        (f"{WORKING} send:n", "m n", False),
        (f"{WORKING} end append:a regenerate claim end", "m a", True),
        (f"{WORKING} end send:n claim end edit:n claim end", "m id", True),
        (f"{WORKING} end send:b:bob claim end send:n", "n", True),
        (f"{WORKING} call:gated resume:deny end", "", False),
        (f"{WORKING} end hand:human send:n", "n", False),
    ],
)
def test_what_the_state_offers_to_edit(script, messages, regenerable):
    scene, ada = Scene(script), ACTORS["ada"].author
    editable = state_seen_by("user", scene.state, RULES).editable
    offered = [r.id.rstrip("0123456789") for r in scene.log if editable.allows_edit(ada, r)]
    assert (offered, editable.allows_regenerate(ada)) == (messages.split(), regenerable)


@pytest.mark.parametrize(
    ("script", "preview"),
    [
        ("append:a append:b redact:a", "Text b"),
        ("append:a append:b redact:b", "Text a"),
        ("append:a append:b redact:conversation-created", "Text b"),
        ("append:a redact:a", ""),
        (f"{WORKING} say say say say end regenerate", "Text m"),
        ("append:a append:b edit:b redact:user-message", "Text a"),
    ],
)
def test_the_preview_is_the_newest_message_that_is_left(script, preview):
    assert overview("c", Scene(script).state, ()).preview == preview


@pytest.mark.parametrize(("edited", "told"), [("m", False), ("n", True)])
def test_an_expiry_is_told_only_of_a_call_that_the_edit_leaves(edited, told):
    scene = Scene(f"{WORKING} call:soon end send:n claim expire edit:{edited}")
    assert (scene.newest("resume") in scene.state.run.requests) == told


def test_a_worker_gets_an_answer_at_every_stage_of_a_call():
    assert CALL.keys() == {*get_args(CallStage), None}
    for events in CALL.values():
        assert {"start", "report", "fail"} <= events.keys() <= set(get_args(CallEvent))
        assert all(isinstance(to, Refused) or to in CALL for to in events.values())
