"""Any commands, from anyone, in any order: `decide` and `fold` keep the promises."""

from collections import Counter
from dataclasses import replace
from functools import reduce

from hypothesis import HealthCheck, settings
from hypothesis.stateful import invariant

from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import deadlines
from talkway.conversation.fold import fold
from talkway.conversation.handovers import MOST_IN_A_RUN
from talkway.conversation.published import state_seen_by
from talkway.conversation.state import State, from_checkpoint, to_checkpoint
from talkway_protocol import commands as c
from talkway_protocol.erasure import cited_by
from talkway_protocol.state import is_blocked
from talkway_protocol.transcript import Transcript
from talkway_protocol.visibility import all_seen_by
from tests.conversation.machine import AGENTS, OLGA, RULES, SECRET, TOOLS, Acts


class Conversation(Acts):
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
    def a_reader_that_begins_after_a_redaction_has_the_same_state(self):
        if self.of("redaction"):
            late = reduce(fold, self.stored(), State())
            # An erased message has taken one of the few places for previews.
            assert replace(late, previews=()) == replace(self.state, previews=())
            assert Transcript(self.stored()).records() == Transcript(self.log).records()

    @invariant()
    def runs_take_turns_and_each_has_one_author(self):
        stages = [r.kind for r in self.log if r.kind in ("run-started", "run-ended")]
        assert set(stages[::2]) <= {"run-started"}
        assert set(stages[1::2]) <= {"run-ended"}
        for run in self.of("run-started"):
            causes = [self.named[cause] for cause in run.causes]
            assert {r.author.id for r in causes if r.kind != "resume"} <= {run.principal.id}

    @invariant()
    def only_the_principal_steers(self):
        for taking in self.of("run-steered"):
            principal = self.named[taking.run].principal
            for message in map(self.named.get, taking.causes):
                assert (message.steers, message.during) == (True, taking.run)
                assert (message.author.id, message.author.role) == (principal.id, principal.role)

    @invariant()
    def no_call_starts_that_was_made_without_a_steering_message(self):
        untaken, cleared = set(), set()
        for record in self.log:
            match record.kind:
                case "user-message" if record.steers:
                    untaken.add(record.id)
                    cleared.clear()
                case "message-withdrawn":
                    untaken.discard(record.message)
                case "run-steered" | "run-ended":
                    untaken.clear()
                case "tool-call" if not untaken:
                    cleared.add(record.id)
                case "resume" if record.decision == "approve":
                    cleared.add(self.named[record.wait].call)
                case "run-started":  # An approval that waited behind the steered run comes first.
                    resumes = (self.named[cause] for cause in record.causes)
                    cleared |= {self.named[r.wait].call for r in resumes if r.kind == "resume"}
                case "tool-started":
                    assert record.call in cleared

    @invariant()
    def each_request_waits_until_one_run_answers_it(self):
        waiting, read, transcript = {}, {}, Transcript()
        for record in self.log:
            transcript.add(record)
            match record.kind:
                case "user-message" | "notice" if record.answer:
                    waiting[record.id] = record
                case "operator-message":
                    waiting = {id: r for id, r in waiting.items() if r.seq > record.answers_up_to}
                case "run-started" if not record.supersedes:
                    for cause in record.causes:
                        assert self.named[cause].kind == "resume" or waiting.pop(cause)
                case "run-steered":
                    read |= {id: waiting.pop(id) for id in record.causes if id in waiting}
                case "assistant-message" if record.status != "interrupted":
                    read = {}
                case "wait":
                    read = {}
                case "run-ended":
                    waiting, read = (read if record.outcome == "completed" else {}) | waiting, {}
        standing = [entry.record.id for entry in transcript.entries if entry.record.id in waiting]
        queued = [item.id for item in self.state.queue if not item.outcome]
        assert sorted(queued) == sorted(standing)
        # One that a run took and gave back goes first.
        taken = {cause for taking in self.of("run-steered") for cause in taking.causes}
        assert [id for id in queued if id not in taken] == [
            id for id in standing if id not in taken
        ]

    @invariant()
    def a_run_has_its_requests_before_it_and_the_waiting_ones_behind_it(self):
        if not (run := self.state.run):
            return
        order = {record.id: n for n, record in enumerate(Transcript(self.log).records())}
        takings = [self.named[run.id], *(r for r in self.of("run-steered") if r.run == run.id)]
        assert list(run.requests) == [cause for taking in takings for cause in taking.causes]
        for taking in takings:
            places = [order[name] for name in (*taking.causes, taking.id)]
            assert max(places) == places[-1]
            if taking.kind == "run-steered":
                assert places == list(range(places[0], places[-1] + 1))
        for message in (self.named[item.id] for item in self.state.queue if not item.outcome):
            if message.during == run.id and not message.causes:  # An edit has the old one's place.
                assert order[message.id] > order[takings[-1].id]

    @invariant()
    def an_answer_has_only_what_its_run_cited_and_nobody_erased(self):
        stored = {record.id: record for record in self.stored()}
        for answer in (r for r in stored.values() if r.kind == "assistant-message"):
            results = [stored[cause] for cause in cited_by(answer)]
            cited = {source.url for result in results for source in result.sources or ()}
            urls = [part.url for part in answer.content if part.type == "source"]
            assert sorted(urls) in (sorted(cited), [])
            assert urls or not cited or any(r.redacted for r in [answer, *results])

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
    def an_edit_would_end_exactly_what_it_sets_aside(self):
        records = Transcript(self.log).records()
        order = {record.id: n for n, record in enumerate(records)}
        assert {*self.state.calls, *(wait.id for wait in self.state.waits)} <= order.keys()
        offered = state_seen_by("user", self.state, RULES).editable
        for message in self.of("user-message"):
            if not offered.allows_edit(message.author, message):
                continue
            assert message.id in order
            if offered.allows_withdraw(message.author, message):
                continue
            after = records[order[message.id] :]
            calls = {record.id for record in after if record.id in self.state.calls}
            assert {call.record.id for call in self.state.calls_after(message.seq)} == calls
            assert {r.author.id for r in after if r.kind == "user-message"} == {message.author.id}
            link = {"supersedes": message.id, "supersedes_seq": message.seq, "steers": None}
            edit = message.model_copy(update=link | {"seq": len(self.log) + 1, "answer": False})
            edited, aside = fold(self.state, edit), [r for r in after if r.kind != "notice"]
            dropped = {item.id for item in self.state.queue if item not in edited.queue}
            assert dropped == {r.id for r in aside} & {item.id for item in self.state.queue}
            assert not any(edited.can_edit(r.seq) for r in aside if r.kind == "user-message")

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
