"""People, workers and time, acting on one conversation in any order."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import count

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import lease_of
from talkway.conversation.draft import Draft
from talkway.conversation.internal import Lapse, RecordModelCall, TakeSteering
from talkway.conversation.names import names_of
from talkway.conversation.published import state_seen_by
from talkway.conversation.rules import Agent, ApprovalPolicy, Rules, TokenBudget, ToolPolicy
from talkway.conversation.spending import counter_of
from talkway.conversation.state import State
from talkway.hub.commits.batch import Batch, fingerprint_of
from talkway_protocol import commands as c
from talkway_protocol.base import Usage
from talkway_protocol.context import Estimate, InputAccount
from talkway_protocol.erasure import scrubbed
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import RECORD
from talkway_protocol.settings import ConversationSettings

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
MODES = ["queue", "steer", "reject", "interrupt"]


def actor_of(author):
    return Actor(id=author.id, role=author.role, conversations=("c",))


class Acts(RuleBasedStateMachine):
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
                assert [part for part in kept.content if part.type != "source"] == shown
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

    def stored(self):
        """The log as its redactions have left it."""
        redactions = self.of("redaction")
        return [reduce(scrubbed, (r for r in redactions if r.seq > e.seq), e) for e in self.log]

    def take_the_run(self):
        if self.state.run_status == "claimable":
            self.send(WORKERS[0], c.ClaimRun, run=self.state.run.id)
        return self.state.claim

    def read_the_input(self, *, peek=False):
        if self.state.run.steering and not peek:
            self.commit(lambda batch: batch.add_internal(TakeSteering(self.state.claim.id)))
        account = InputAccount(estimate=Estimate(tokens=5, method="bytes"))
        read = RecordModelCall(self.state.claim.id, account, self.state.seq, peek)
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

    @rule(data=st.data(), length=st.integers(2, 7))
    def crowd_a_run(self, data, length):
        """Chance alone seldom has several of these meet in one run."""
        acts = [self.steer] * 3 + [self.take, self.change_a_waiting_message] * 2
        acts += [self.post_a_notice, self.wait_behind, self.revise_as_the_state_says, self.move_on]
        acts += [self.change_hands]
        for _ in range(length):
            if not self.state.run:
                self.send(ADA, c.SendMessage, content="Hello")
            if self.state.run:
                data.draw(st.sampled_from(acts))(data)

    def steer(self, data):
        actor = data.draw(st.sampled_from([actor_of(self.state.run.principal)] * 4 + [ADA, BOB]))
        self.send(actor, c.SendMessage, content="No, the other", when_busy="steer")

    def wait_behind(self, data):
        actor = data.draw(st.sampled_from([ADA, ADA, ADA, BOB]))
        self.send(
            actor, data.draw(st.sampled_from([c.SendMessage, c.AppendMessage])), content="And"
        )

    def change_hands(self, data):
        """What is written while a person has the conversation has its place before the next run."""
        self.send(OLGA, c.HandOver, to="human")
        if data.draw(st.booleans()):
            self.move_on(data)
            for actor in data.draw(st.lists(st.sampled_from([ADA, ADA, BOB]), max_size=3)):
                self.send(actor, c.SendMessage, content="Anyone?")
        if data.draw(st.booleans()):
            self.send(OLGA, c.HandOver, to="agent")

    def take(self, data):
        if self.take_the_run():
            self.read_the_input()
        if self.state.claim and data.draw(st.booleans()):
            self.finish_message([data.draw(st.sampled_from(["later", "plain", "gated"]))])

    def move_on(self, data):
        if self.take_the_run():
            self.work(c.EndRun, outcome=data.draw(st.sampled_from(["completed"] * 3 + ["failed"])))

    @precondition(lambda self: self.of("user-message"))
    @rule(data=st.data())
    def change_a_waiting_message(self, data):
        offered = state_seen_by("user", self.state, RULES).editable
        choices = [*(offered.waiting or ())] * 3 + [self.pick(data, "user-message")]
        if not (message := self.named.get(data.draw(st.sampled_from(choices)))):
            return
        author, run = actor_of(message.author), self.state.run
        mode = data.draw(st.sampled_from(["withdraw", None, *MODES]))
        if mode == "withdraw":
            assert not self.send(VISITOR, c.WithdrawMessage, message=message.id)
            ack = self.send(author, c.WithdrawMessage, message=message.id)
            assert bool(ack) == offered.allows_withdraw(author.author, message)
        else:
            self.send(author, c.SendMessage, content="Or", supersedes=message.id, when_busy=mode)
        if message.id in (offered.waiting or ()) and mode != "interrupt":
            assert self.state.run.id == run.id

    @rule(data=st.data())
    def post_a_notice(self, data):
        actor, answer = (
            data.draw(st.sampled_from([SHOP, WORKERS[0], ADA])),
            data.draw(st.booleans()),
        )
        ack = self.send(actor, c.PostNotice, content="It has left.", answer=answer)
        assert not (ack and actor is ADA)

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
        when_busy = st.sampled_from(MODES)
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

    @rule(data=st.data())
    def redact(self, data):
        kinds = ["user-message", "notice", "tool-result", "assistant-message", "run-started"]
        self.send(OLGA, c.Redact, record=self.pick(data, data.draw(st.sampled_from(kinds))))

    @rule(data=st.data())
    def revise_as_the_state_says(self, data):
        offered = state_seen_by("user", self.state, RULES).editable
        if not (message := self.named.get(self.pick(data, "user-message"))):
            return
        author, edits = actor_of(message.author), data.draw(st.booleans())
        if any(self.spent_by(actor.id) >= BUDGET.tokens for actor in (ADA, BOB, OLGA, OMAR)):
            return  # The state doesn't tell of budgets.
        if edits and len(self.state.queue) < RULES.waiting_messages:
            edit = {"content": "Rather", "supersedes": message.id, "when_busy": "queue"}
            ack = self.send(author, c.SendMessage, **edit)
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
            self.report(call, data)

    @precondition(lambda self: self.state.run)
    @rule(data=st.data(), redacts=st.booleans(), answers=st.booleans())
    def look_up(self, data, redacts, answers):
        if self.take_the_run():
            self.finish_message(["plain", "again"])
        for call in self.state.calls:
            if self.state.claim and self.work(c.StartTool, call=call):
                self.report(call, data)
        if redacts:
            self.send(OLGA, c.Redact, record=self.pick(data, "tool-result"))
        if answers and self.state.claim:
            self.finish_message([])

    def report(self, call, data):
        pages = data.draw(st.lists(st.sampled_from(["a", "b", call]), max_size=2))
        sources = [c.Source(url=f"https://example.com/{page}") for page in pages] or None
        result = {"status": "ok", "result_json": f'"{SECRET}"', "sources": sources}
        self.work(c.ReportResult, call=call, **result)

    @precondition(lambda self: self.state.claim)
    @rule(how=st.sampled_from(["release", "lapse", "end", "ask", "write", "read", "peek"]))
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
            case "read" | "peek":
                self.read_the_input(peek=how == "peek")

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
