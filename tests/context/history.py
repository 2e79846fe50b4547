"""A conversation in memory, written by the real rules, and what a model would be shown of it."""

import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime

from talkway.agent.inputs.reading import read_and_select, select_oldest
from talkway.agent.inputs.source import Sized
from talkway.context.blocks import with_blocks
from talkway.context.counting import BY_BYTES, clip_characters
from talkway.context.groups import read_dialogue
from talkway.context.planning import plan_summary
from talkway.context.rendering import render
from talkway.context.selection import select
from talkway.context.spec import InputSpec
from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import lease_of
from talkway.conversation.decide import decide
from talkway.conversation.draft import Draft
from talkway.conversation.internal import (
    EndCompaction,
    Lapse,
    RecordModelCall,
    StartCompaction,
    TakeSteering,
)
from talkway.conversation.names import named_records, names_of
from talkway.conversation.rules import ApprovalPolicy, Rules, ToolPolicy
from talkway.conversation.state import State
from talkway.conversation.transaction import Facts
from talkway_protocol import commands as c
from talkway_protocol.content import text_of
from talkway_protocol.context import Summary
from talkway_protocol.erasure import scrubbed
from talkway_protocol.model_input import ToolSpec

ADA = Actor(id="ada", role="user", conversations=("*",))
BOB = Actor(id="bob", role="user", conversations=("*",))
OLGA = Actor(id="olga", role="operator")
APP = Actor(id="shop", role="app")
AGENT = Actor(id="worker", role="agent")

RULES = Rules(
    summarizer="mock",
    tools={
        "lookup": ToolPolicy(),
        "rollback": ToolPolicy(approval=ApprovalPolicy()),
        "refund": ToolPolicy(approval=ApprovalPolicy(blocking=False)),
    },
)
TOOLS = [
    ToolSpec(name=name, parameters={"type": "object", "properties": {}}) for name in RULES.tools
]
USELESS = Summary(
    goal="Help.", state=[], decisions=[], actions=[], evidence=[], blockers=[], next_step="Go on."
)
COMPACTION = "CONTEXT_STRATEGY_COMPACTION"
NONE = "CONTEXT_STRATEGY_NONE"


def words(tokens):
    return "lor " * tokens


def text_in(model_input):
    return "\n".join(said(turn) for turn in model_input.messages)


def said(turn):
    return turn.text if turn.role == "tool" else text_of(turn.content)


def laid_out(dialogue):
    groups = [
        (g.record, g.seqs, g.turns, g.is_message, g.decisions, g.trimmed, g in dialogue.request)
        for g in dialogue.groups
    ]
    return groups, dialogue.unshown, dialogue.latest_message, dialogue.follows_notice


class History:
    def __init__(self, settings=None, **spec):
        self.state, self.records, self.file_texts = State(), [], {}
        self.records_read = self.longest_read = self.new_bytes = 0
        self.base = InputSpec(**{"instructions": "Be brief.", "tools": TOOLS} | spec)
        self.for_backlog, self._memo = self, None
        self._seqs, self._numbers = {}, itertools.count(1)
        if settings:
            self.configure(settings)

    def do(self, command, actor=None, draft=None):
        facts = Facts(
            rules=RULES,
            actor=actor,
            now=datetime(2026, 1, 1, tzinfo=UTC),
            mint_id=lambda: f"tw_{next(self._numbers)}",
            draft=Draft(parts=[("text", [draft])] if draft else []),
            named=self._find(named_records(command)),
        )
        tx = decide(self.state, command, facts)
        self.state = tx.state
        for record in tx.records:
            self.records.append(record)
            self._seqs |= dict.fromkeys(names_of(record), record.seq)
            if record.kind == "redaction":
                self.records[:] = [scrubbed(each, record) for each in self.records]
        return tx

    def ask(self, kind, actor, draft=None, **fields):
        if issubclass(kind, c.ClaimedCommand):
            fields["claim"] = self.claim()
        command = kind(id=f"id{next(self._numbers)}", conversation="c", **fields)
        return self.do(command, actor, draft).records

    # What people do

    def configure(self, settings):
        self.ask(c.Configure, APP, settings=settings)

    def send(self, content, actor=ADA, **fields):
        records = self.ask(c.SendMessage, actor, content=content, **fields)
        return next(record for record in records if record.kind == "user-message")

    def append(self, content, **fields):
        return self.ask(c.AppendMessage, ADA, content=content, **fields)[-1]

    def notice(self, content, **fields):
        records = self.ask(c.PostNotice, APP, content=content, **fields)
        return next(record for record in records if record.kind == "notice")

    def resume(self, decision, **fields):
        self.ask(c.ResumeWait, OLGA, wait=self.state.waits[0].id, decision=decision, **fields)

    # What an agent does

    def claim(self):
        if not self.state.claim:
            self.ask(c.ClaimRun, AGENT, run=self.state.run.id)
        return self.state.claim.id

    def take_steering(self):
        self.do(TakeSteering(self.claim()))

    def call_model(self):
        self.take_steering()
        rendered = self.render()
        self.do(RecordModelCall(self.claim(), rendered.account, self.state.seq))
        return rendered

    def say(self, content="", *calls, **fields):
        calls = [c.NewCall(name=name, arguments_json=json.dumps(args)) for name, args in calls]
        return self.ask(c.FinishMessage, AGENT, content=content, calls=calls, **fields)

    def run_tools(self, result="done"):
        for call in self.state.run_calls:
            if call.stage != "gated":
                self.ask(c.StartTool, AGENT, call=call.record.id)
                fields = {"call": call.record.id, "status": "ok", "result_json": json.dumps(result)}
                self.ask(c.ReportResult, AGENT, **fields)

    def answer(self, content="Fine.", **fields):
        self.claim()
        self.call_model()
        self.say(content, **fields)
        self.ask(c.EndRun, AGENT, outcome="completed")

    async def answer_from_newest(self, content="Fine."):
        """Like `answer`, but it doesn't lay the whole log out."""
        self.claim()
        selected = await self.read_and_select()
        self.record_call(selected)
        self.say(content)
        self.ask(c.EndRun, AGENT, outcome="completed")
        return selected

    def record_call(self, selected):
        """As the gateway stores it."""
        rendered, records = render(selected), [*selected.spec.older.values(), *selected.records]
        account = with_blocks(rendered.account, rendered.input, records, RULES.record_bytes)
        return self.do(RecordModelCall(self.claim(), account, self.state.seq)).records[0]

    def turn(self, question, answer="Fine.", **fields):
        message = self.send(question)
        self.answer(answer, **fields)
        return message

    def crash(self, draft=None):
        self.do(Lapse(lease_of(self.claim())), draft=draft)

    def compact(self, summary=USELESS, plan=None):
        plan = plan or plan_summary(self.select())
        completed = plan.summarized(summary)
        started = self.do(StartCompaction(plan.pending, self.state.seq)).records[0]
        return self.do(EndCompaction(started.id, completed)).records[0]

    # What a model is shown

    def spec(self, **changes):
        state = self.state
        summary = self.records[state.summaries[-1].seq - 1] if state.summaries else None
        return replace(
            self.base,
            settings=RULES.unlisted.settings_with(state.settings),
            instructions_seq=state.instructions_seq or None,
            run=state.run and state.run.id,
            waiting=frozenset(request.id for request in state.queue),
            compaction=summary and summary.as_compaction(),
            file_texts=self.file_texts,
            **changes,
        )

    def select(self, **changes):
        """From the whole log."""
        return select(self.records, self.spec(**changes), BY_BYTES)

    def render(self, **changes):
        return render(self.select(**changes))

    def texts(self):
        return [said(turn) for turn in self.render().input.messages]

    async def read_and_select(self):
        """From as little of the log as the gateway would read."""
        head, spec = self.state.seq, self.spec()
        selected = await read_and_select(self, head, spec, BY_BYTES, memo=self._memo)
        self._memo = selected.memo
        assert laid_out(selected.dialogue) == laid_out(
            read_dialogue([*selected.spec.old_requests, *selected.records], selected.spec)
        )
        return selected

    async def select_oldest(self, backlog):
        return await select_oldest(self, self.state.seq, self.spec(), BY_BYTES, backlog)

    async def some(self, first, last, *, newest):
        first, last = (max(first, last - 9), last) if newest else (first, min(last, first + 9))
        return [Sized(r.seq, r, len(r.to_json())) for r in await self.between(first, last)]

    async def between(self, first, last):
        self.records_read += last - first + 1
        self.longest_read = max(self.longest_read, last - first + 1)
        return self.records[first - 1 : last]

    async def named(self, ids):
        return self._find(ids)

    async def text_of(self, file_id, characters):
        return clip_characters(self.file_texts.get(file_id, ""), characters)

    def _find(self, names):
        return {name: self.records[self._seqs[name] - 1] for name in names if name in self._seqs}
