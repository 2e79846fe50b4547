"""Any commands, from anyone, in any order: `decide` and `fold` keep the promises."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import deadlines, lease_of
from talkway.conversation.draft import Draft
from talkway.conversation.fold import fold
from talkway.conversation.internal import Lapse
from talkway.conversation.names import names_of
from talkway.conversation.published import state_seen_by
from talkway.conversation.rules import Agent, ApprovalPolicy, Rules, ToolPolicy
from talkway.conversation.state import State, from_checkpoint, to_checkpoint
from talkway.hub.commits.batch import Batch, fingerprint_of
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import RECORD
from talkway_protocol.settings import ConversationSettings
from talkway_protocol.state import is_blocked
from talkway_protocol.transcript import Transcript
from talkway_protocol.visibility import all_seen_by

MINUTE = timedelta(minutes=1)
TOOLS = {
    "plain": ToolPolicy(),
    "again": ToolPolicy(idempotent=True),
    "page": ToolPolicy(client=True),
    "both": ToolPolicy(client=True, approval=ApprovalPolicy()),
    "gated": ToolPolicy(approval=ApprovalPolicy(expires_in=MINUTE)),
    "two": ToolPolicy(approval=ApprovalPolicy(quorum=2, allow_self=False)),
    "later": ToolPolicy(approval=ApprovalPolicy(blocking=False, expires_in=10 * MINUTE)),
}
RULES = Rules(
    tools=TOOLS, waiting_messages=4, open_waits=4, unlisted=Agent(max_steps=6), summarizer="mock"
)
SECRET = "not for users"

ADA, BOB = (Actor(id=name, role="user", conversations=("c",)) for name in ("ada", "bob"))
OLGA, OMAR = (Actor(id=name, role="operator") for name in ("olga", "omar"))
WORKERS = [Actor(id=name, role="agent") for name in ("one", "two")]
people = st.sampled_from([ADA, ADA, BOB, OLGA, OMAR, Actor(id="ada", role="viewer")])
staff = st.sampled_from([OLGA, OMAR])


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state, self.draft, self.now = State(), Draft(), datetime(2026, 1, 1, tzinfo=UTC)
        self.log, self.indexed, self.named, self.accepted = [], {}, {}, []
        self.ids = (f"m{number}" for number in count())

    def commit(self, decide=lambda batch: None):
        batch = Batch(self.state, self.draft, RULES, self.now, self.indexed, self.named)
        try:
            ack = decide(batch)
        except TalkwayError:
            ack = None
        stored = [RECORD.validate_json(payload) for payload in batch.payloads]
        if batch.closes_draft:
            if shown := self.draft.content():
                [kept] = [r for r in stored if r.id == self.state.claim.draft_id]
                assert kept.content == shown
            self.draft = Draft()
        self.state = batch.state
        self.log += stored
        self.indexed |= batch.ids
        self.named |= {name: record for record in stored for name in names_of(record)}
        return ack

    def send(self, actor, kind, **fields):
        command = kind(id=next(self.ids), conversation="c", **fields)
        if ack := self.resend(actor, command):
            self.accepted.append((actor, command, ack))
        return ack

    def resend(self, actor, command):
        mark = fingerprint_of(actor, command)
        return self.commit(
            lambda batch: batch.screen(command, actor, mark) or batch.add(command, actor, mark)
        )

    def work(self, kind, **fields):
        claim = self.state.claim
        return self.send(Actor(id=claim.worker, role="agent"), kind, claim=claim.id, **fields)

    def of(self, kind):
        return [record for record in self.log if record.kind == kind]

    def pick(self, data, kind):
        """Mostly a recent one, which is likely to be open."""
        return data.draw(st.sampled_from([r.id for r in self.of(kind)[::-1][:4]] or ["none"]))

    # People

    @rule(actor=people, kind=st.sampled_from([c.SendMessage, c.SendMessage, c.AppendMessage]))
    def write(self, actor, kind):
        self.send(actor, kind, content="Hello", context={"page": SECRET})

    @precondition(lambda self: self.state.waits)
    @rule(actor=people | staff, decision=st.sampled_from(["approve"] * 3 + ["deny", "answer"]))
    def decide_newest(self, actor, decision):
        self.send(actor, c.ResumeWait, wait=self.state.waits[-1].id, decision=decision)

    @rule(actor=people, data=st.data())
    def meddle(self, actor, data):
        when_busy = st.sampled_from(["queue", "reject", "interrupt"])
        choices = [
            (c.Cancel, lambda: {"run": self.pick(data, "run-started")}),
            (c.Regenerate, lambda: {"run": self.pick(data, "run-started")}),
            (c.ResumeWait, lambda: {"wait": self.pick(data, "wait"), "decision": "approve"}),
            (
                c.SendMessage,
                lambda: {"content": "x", "supersedes": self.pick(data, "user-message")},
            ),
            (c.Redact, lambda: {"record": self.pick(data, "user-message")}),
            (c.HandOver, lambda: {"to": data.draw(st.sampled_from(["agent", "human"]))}),
            (c.Reply, lambda: {"content": "A person here."}),
            (c.AddNote, lambda: {"content": SECRET}),
            (
                c.Configure,
                lambda: {"settings": ConversationSettings(when_busy=data.draw(when_busy))},
            ),
        ]
        kind, fields = data.draw(st.sampled_from(choices))
        self.send(actor, kind, **fields())

    @precondition(lambda self: self.of("user-message"))
    @rule(data=st.data(), edits=st.booleans())
    def revise_as_the_state_says(self, data, edits):
        offered = state_seen_by("user", self.state, RULES).editable
        message = self.named[self.pick(data, "user-message")]
        author = Actor(id=message.author.id, role=message.author.role, conversations=("c",))
        if edits and len(self.state.queue) < RULES.waiting_messages:
            ack = self.send(author, c.SendMessage, content="Rather", supersedes=message.id)
            assert bool(ack) == offered.allows_edit(author.author, message)
        elif not edits:
            run = self.of("run-started")[-1].id if self.of("run-started") else "none"
            ack = self.send(author, c.Regenerate, run=run)
            assert bool(ack) == offered.allows_regenerate(author.author)

    @precondition(lambda self: self.accepted)
    @rule(data=st.data())
    def send_again(self, data):
        actor, command, ack = data.draw(st.sampled_from(self.accepted))
        length = len(self.log)
        assert (self.resend(actor, command), len(self.log)) == (ack, length)

    # Workers

    @precondition(lambda self: self.state.run_status == "claimable")
    @rule(worker=st.sampled_from(WORKERS))
    def claim(self, worker):
        assert self.send(worker, c.ClaimRun, run=self.state.run.id)
        self.draft.add(("reasoning", SECRET))

    @precondition(lambda self: self.state.claim)
    @rule(names=st.lists(st.sampled_from(sorted(TOOLS)), max_size=3))
    def finish_message(self, names):
        self.draft.add(("text", "Some words."))
        arguments = {
            name: "{}" if TOOLS[name].client else f'{{"key":"{SECRET}"}}' for name in names
        }
        self.work(
            c.FinishMessage, calls=[c.NewCall(name=n, arguments_json=arguments[n]) for n in names]
        )

    @precondition(lambda self: self.state.claim and self.state.calls)
    @rule(data=st.data(), reports=st.booleans())
    def run_tool(self, data, reports):
        call = data.draw(st.sampled_from(list(self.state.calls)))
        self.work(c.StartTool, call=call)
        if reports:
            self.work(c.ReportResult, call=call, status="ok", result_json=f'"{SECRET}"')

    @precondition(lambda self: self.state.claim)
    @rule(how=st.sampled_from(["release", "lapse", "end", "ask", "write"]))
    def take_another_step(self, how):
        match how:
            case "release":
                assert self.work(c.ReleaseRun, checkpoint=SECRET)
            case "lapse":
                self.lapse()
            case "end":
                assert self.work(c.EndRun, outcome="completed")
            case "ask":
                self.work(c.OpenWait, reason="input", prompt=SECRET, roles=["operator"])
            case "write":
                self.draft.add(("text", "Half a"))

    @precondition(lambda self: self.of("run-claimed"))
    @rule(worker=st.sampled_from(WORKERS), data=st.data())
    def write_without_the_claim(self, worker, data):
        claim, held = self.pick(data, "run-claimed"), self.state.claim
        if not (held and (held.id, held.worker) == (claim, worker.id)):
            assert not self.send(worker, c.FinishMessage, claim=claim, content="Forged")

    # Time

    def lapse(self):
        self.commit(lambda batch: batch.add_internal(Lapse(lease_of(self.state.claim.id))))

    @precondition(lambda self: self.state.waits)
    @rule(minutes=st.sampled_from([2, 20]))
    def let_time_pass(self, minutes):
        self.now += minutes * MINUTE
        self.commit()

    # The promises

    @invariant()
    def causes_come_before_effects(self):
        seen = set()
        for seq, record in enumerate(self.log, 1):
            assert (record.seq, record.id in seen) == (seq, False)
            assert set(record.causes) <= seen
            seen.add(record.id)

    @invariant()
    def the_log_alone_gives_the_state(self):
        assert reduce(fold, self.log, State()) == self.state
        assert from_checkpoint(to_checkpoint(self.state)) == self.state

    @invariant()
    def runs_take_turns_and_each_has_one_author(self):
        stages = [r.kind for r in self.log if r.kind in ("run-started", "run-ended")]
        assert set(stages[::2]) <= {"run-started"}
        assert set(stages[1::2]) <= {"run-ended"}
        for run in self.of("run-started"):
            causes = [self.named[cause] for cause in run.causes]
            assert {r.author.id for r in causes if r.kind == "user-message"} <= {run.principal.id}

    @invariant()
    def waits_and_calls_end_once(self):
        resumed = [resume.wait for resume in self.of("resume")]
        assert Counter([*resumed, *(wait.id for wait in self.state.waits)]) == Counter(
            r.id for r in self.of("wait")
        )
        answered = [result.call for result in self.of("tool-result")]
        calls = Counter(r.id for r in self.of("tool-call"))
        assert Counter([*answered, *self.state.calls]) == calls

    @invariant()
    def a_tool_starts_once_and_only_as_its_policy_allows(self):
        for call, starts in Counter(start.call for start in self.of("tool-started")).items():
            policy = TOOLS[self.named[call].name]
            assert starts == 1 or policy.idempotent
            assert not policy.client
            if policy.approval:
                [wait] = [wait for wait in self.of("wait") if wait.call == call]
                [resume] = [resume for resume in self.of("resume") if resume.wait == wait.id]
                start = next(start for start in self.of("tool-started") if start.call == call)
                assert (resume.decision, resume.seq < start.seq) == ("approve", True)
                votes = [resume, *(vote for vote in self.of("vote") if vote.wait == wait.id)]
                approvers = {vote.author.id for vote in votes if vote.author.role == "operator"}
                if not policy.approval.allow_self:
                    approvers.discard(self.named[wait.run].principal.id)
                assert len(approvers) >= policy.approval.quorum

    @invariant()
    def the_status_follows_from_the_claim_and_the_waits(self):
        idle = "waiting" if is_blocked(self.state.shared) else "claimable"
        assert self.state.run_status == (
            self.state.run and ("running" if self.state.claim else idle)
        )

    @invariant()
    def something_always_comes_next(self):
        if self.state.run:
            assert is_blocked(self.state.shared) or deadlines(self.state, RULES)
        else:
            assert not self.state.queue or self.state.handler == "human"
            assert all(self.state.wait_on(id) or self.state.queue for id in self.state.calls)

    @invariant()
    def users_see_nothing_private(self):
        seen = [*all_seen_by("user", self.log), state_seen_by("user", self.state, RULES)]
        assert not [item for item in seen if SECRET.encode() in item.to_json()]

    @invariant()
    def the_transcript_places_every_record_once(self):
        transcript = Transcript(self.log)
        aside = [record for entry in transcript.superseded for record in entry.walk()]
        assert sorted(r.seq for r in transcript.records() + aside) == [r.seq for r in self.log]

    @invariant()
    def an_edit_would_end_exactly_the_calls_that_it_sets_aside(self):
        order = {record.id: n for n, record in enumerate(Transcript(self.log).records())}
        assert {*self.state.calls, *(wait.id for wait in self.state.waits)} <= order.keys()
        offered = state_seen_by("user", self.state, RULES).editable
        for message in self.of("user-message"):
            if offered.allows_edit(message.author, message):
                after = {call for call in self.state.calls if order[call] > order[message.id]}
                assert {call.record.id for call in self.state.calls_after(message.seq)} == after

    def teardown(self):
        """Whatever has happened, the next message is answered."""
        self.send(OLGA, c.HandOver, to="agent")
        while self.state.run:
            assert self.send(OLGA, c.Cancel, run=self.state.run.id)
        assert self.send(ADA, c.SendMessage, content="Anyone?").run


TestConversation = Conversation.TestCase
TestConversation.settings = settings(
    max_examples=120,
    stateful_step_count=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
