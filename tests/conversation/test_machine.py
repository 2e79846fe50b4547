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
from talkway.conversation.handovers import MOST_IN_A_RUN
from talkway.conversation.internal import Lapse, RecordModelCall
from talkway.conversation.names import names_of
from talkway.conversation.published import state_seen_by
from talkway.conversation.rules import Agent, ApprovalPolicy, Rules, TokenBudget, ToolPolicy
from talkway.conversation.spending import counter_of
from talkway.conversation.state import State, from_checkpoint, to_checkpoint
from talkway.hub.commits.batch import Batch, fingerprint_of
from talkway_protocol import commands as c
from talkway_protocol.base import Usage
from talkway_protocol.context import Estimate, InputAccount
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
    "gated": ToolPolicy(approval=ApprovalPolicy(expires_in=MINUTE, editable=("euros",))),
    "two": ToolPolicy(approval=ApprovalPolicy(quorum=2, allow_self=False, editable=("euros",))),
    "later": ToolPolicy(approval=ApprovalPolicy(blocking=False, expires_in=10 * MINUTE)),
}
AGENTS = {
    "default": Agent(max_steps=6, tools=tuple(TOOLS), hands_to=("second", "human")),
    "second": Agent(max_steps=6, tools=("plain", "two", "later"), hands_to=("default",)),
}
BUDGET = TokenBudget(per="user", tokens=1000, every="day")
RULES = Rules(
    agents=AGENTS,
    tools=TOOLS,
    budgets=(BUDGET,),
    waiting_messages=4,
    open_waits=4,
    summarizer="mock",
)
SECRET = "not for users"

ADA, BOB = (Actor(id=name, role="user", conversations=("c",)) for name in ("ada", "bob"))
OLGA, OMAR = (Actor(id=name, role="operator") for name in ("olga", "omar"))
SHOP, VISITOR = Actor(id="shop", role="app"), Actor(id="vic", role="user")
"""The visitor's token names no conversation, so only owning it gives access."""
WORKERS = [Actor(id=name, role="agent") for name in ("one", "two")]
people = st.sampled_from([ADA, ADA, BOB, OLGA, OMAR, Actor(id="ada", role="viewer")])
staff = st.sampled_from([OLGA, OMAR])


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state, self.draft, self.now = State(), Draft(), datetime(2026, 1, 1, tzinfo=UTC)
        self.log, self.indexed, self.named, self.accepted = [], {}, {}, []
        self.ids = (f"m{number}" for number in count())
        self.spent = Counter()
        self.approved = {}
        """The arguments that each approval was sent for, or None for the model's."""
        self.callers = {}
        """The agent that made each call."""

    def commit(self, decide=lambda batch: None):
        batch = Batch(
            self.state, self.draft, RULES, self.now, self.indexed, self.named, "c", self.spent
        )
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
        self.callers |= {r.id: self.state.answering for r in stored if r.kind == "tool-call"}
        self.spent.update(batch.amounts)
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

    def take_the_run(self):
        if self.state.run_status == "claimable":
            self.send(WORKERS[0], c.ClaimRun, run=self.state.run.id)
        return self.state.claim

    def read_the_input(self):
        account = InputAccount(estimate=Estimate(tokens=5, method="bytes"))
        read = RecordModelCall(self.state.claim.id, account, self.state.seq)
        if self.commit(lambda batch: batch.add_internal(read)):
            assert self.spent_by(self.state.run.principal.id) - 5 < BUDGET.tokens

    def spent_by(self, user):
        return self.spent[counter_of(BUDGET, self.now, "c", user)]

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

    @precondition(lambda self: self.state.run)
    @rule(
        approvals=st.lists(st.tuples(staff, st.sampled_from([1, None, 2])), min_size=2, max_size=4)
    )
    def correct(self, approvals):
        if not any(wait.editable for wait in self.state.waits) and self.take_the_run():
            self.finish_message(["two"])
        if not (wait := next((wait for wait in self.state.waits if wait.editable), None)):
            return
        approve = {"wait": wait.id, "decision": "approve"}
        assert not self.send(OLGA, c.ResumeWait, arguments_json='{"key":"other"}', **approve)
        for actor, euros in approvals:
            arguments = euros and f'{{"key":"{SECRET}","euros":{euros}}}'
            if ack := self.send(actor, c.ResumeWait, arguments_json=arguments, **approve):
                self.approved[self.log[ack.seq - 1].id] = arguments

    @precondition(lambda self: self.log)
    @rule(actor=people | st.just(SHOP), data=st.data())
    def look_after(self, actor, data):
        owner, is_staff = self.state.owner, actor.role in ("operator", "app")
        match data.draw(st.sampled_from(["title", "metadata", "owner", "feedback", "agent"])):
            case "title":
                ack = self.send(actor, c.UpdateConversation, title="Orders")
                assert bool(ack) == (is_staff or (actor.role, actor.id) == ("user", owner))
            case "metadata":
                ack = self.send(actor, c.UpdateConversation, metadata={"plan": SECRET})
                assert bool(ack) == is_staff
            case "owner":
                heir = data.draw(st.sampled_from(["vic", "ada"]))
                self.send(actor, c.UpdateConversation, owner=heir)
                assert self.state.owner == (heir if actor is SHOP else owner)
                ack = self.send(VISITOR, c.UpdateConversation, title="Mine")
                assert bool(ack) == (self.state.owner == "vic")
            case "feedback":
                record, comment = self.pick(data, "assistant-message"), SECRET * is_staff
                ack = self.send(actor, c.GiveFeedback, record=record, rating="up", comment=comment)
                assert bool(ack) == (record != "none" and actor.role != "viewer")
            case "agent":
                agent = data.draw(st.sampled_from(sorted(AGENTS)))
                ack = self.send(actor, c.HandOver, to="agent", agent=agent, reason=SECRET)
                assert bool(ack) == is_staff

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
        if any(self.spent_by(actor.id) >= BUDGET.tokens for actor in (ADA, BOB, OLGA, OMAR)):
            return  # The state doesn't tell of budgets.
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
        if self.state.claim:  # Else a budget has failed the run.
            self.draft.add(("reasoning", SECRET))

    @precondition(lambda self: self.state.run)
    @rule(
        by_call=st.booleans(), times=st.sampled_from([1, 1, 6]), tool=st.sampled_from(sorted(TOOLS))
    )
    def hand_on(self, by_call, times, tool):
        """Each agent that gets the run passes it back, and the last calls any tool."""
        for _ in range(times):
            if not self.take_the_run():
                return
            other = AGENTS[self.state.answering].hands_to[0]
            if by_call:
                arguments = f'{{"to":"{other}","reason":"{SECRET}"}}'
                call = c.NewCall(name="hand_over", arguments_json=arguments)
                self.work(c.FinishMessage, calls=[call])
            else:
                self.work(c.HandOver, to="agent", agent=other, reason=SECRET)
        if self.take_the_run():
            self.finish_message([tool])

    @precondition(lambda self: self.state.claim)
    @rule(names=st.lists(st.sampled_from(sorted(TOOLS)), max_size=3))
    def finish_message(self, names):
        self.draft.add(("text", "Some words."))
        arguments = {
            name: "{}" if TOOLS[name].client else f'{{"key":"{SECRET}"}}' for name in names
        }
        calls = [c.NewCall(name=name, arguments_json=arguments[name]) for name in names]
        self.work(c.FinishMessage, calls=calls)

    @precondition(lambda self: self.state.claim and self.state.calls)
    @rule(data=st.data(), reports=st.booleans())
    def run_tool(self, data, reports):
        call = data.draw(st.sampled_from(list(self.state.calls)))
        self.work(c.StartTool, call=call)
        if reports:
            self.work(c.ReportResult, call=call, status="ok", result_json=f'"{SECRET}"')

    @precondition(lambda self: self.state.claim)
    @rule(how=st.sampled_from(["release", "lapse", "end", "ask", "write", "read"]))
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
            case "read":
                self.read_the_input()

    @precondition(lambda self: self.state.claim)
    @rule(resets=st.booleans())
    def overspend(self, resets):
        self.work(c.FinishMessage, usage=Usage(completion_tokens=BUDGET.tokens))
        if self.state.claim:
            self.read_the_input()
        if resets:
            self.now += timedelta(days=1)
            self.commit()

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
    def an_approval_has_a_quorum_for_the_arguments_that_stand(self):
        for resume in (each for each in self.of("resume") if each.decision == "approve"):
            corrections = [each for each in self.of("correction") if each.wait == resume.wait]
            if newest := corrections[-1] if corrections else None:
                votes = [v for v in self.of("vote") if v.wait == resume.wait and v.seq > newest.seq]
                assert len(votes) + 1 == self.named[resume.wait].quorum
                assert {self.approved.get(v.id) for v in [*votes, resume]} == {
                    newest.arguments_json
                }

    @invariant()
    def only_an_agents_own_calls_stay_open(self):
        for call in self.state.calls:
            assert self.named[call].name in AGENTS[self.callers[call]].tools

    @invariant()
    def agents_pass_a_run_on_only_a_few_times(self):
        passes = Counter(r.causes[0] for r in self.of("handover") if r.author.role == "agent")
        assert max(passes.values(), default=0) <= MOST_IN_A_RUN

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
        newcomer = Actor(id="cleo", role="user", conversations=("c",))  # Her budget is untouched.
        assert self.send(newcomer, c.SendMessage, content="Anyone?").run


TestConversation = Conversation.TestCase
TestConversation.settings = settings(
    max_examples=120,
    stateful_step_count=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
