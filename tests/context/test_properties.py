"""Any history that the rules allow, under any settings, gives a request that providers accept."""

import contextlib
import random
import re

import pytest

from harness.model import APIS, Call, Say, Think, build_body, check, model_config, play
from talkway.context.labels import is_labelled
from talkway.context.planning import is_over_threshold, plan_summary
from talkway.context.rendering import render
from talkway.context.summarizing import SummaryError
from talkway_protocol import commands as c
from talkway_protocol.content import text_of
from talkway_protocol.errors import TalkwayError
from talkway_protocol.state import is_blocked
from tests.context.history import (
    ADA,
    AGENT,
    APP,
    BOB,
    COMPACTION,
    NONE,
    OLGA,
    History,
    said,
    text_in,
    words,
)

OUTPUT_TOKENS = 100
EXCLUSIONS = ["excludeImages", "excludeFiles", "excludeToolResults", "excludeReasoning"]
ACTORS = {actor.id: actor for actor in (ADA, BOB, APP)}

STRATEGIES = ["CONTEXT_STRATEGY_WINDOWING", COMPACTION] * 2 + [NONE]


def any_settings(dice, strategy):
    return {
        "contextStrategy": strategy,
        "windowingConfig": {"maxMessages": dice.randint(1, 12)},
        "compactionConfig": {
            "keepRecent": dice.randint(0, 8),
            "thresholdPercent": dice.randint(10, 100),
        },
        "selectiveExclusionConfig": {
            name: dice.random() < 0.4 for name in [*EXCLUSIONS, "exceptCurrentRun"]
        },
        "whenBusy": dice.choice(["queue", "steer", "steer", "interrupt"]),
    }


class Scene:
    """People and an agent who act at random. Each text starts with a mark of its own."""

    def __init__(self, history, api, dice):
        self.history, self.api, self.dice = history, api, dice
        self.marks = 0

    def text(self):
        self.marks += 1
        size = self.dice.choices([0, 30, 300, 4000], [10, 10, 6, 0.5])[0]
        return f"«{self.marks}» ORD-{self.marks} {words(size)}"

    def content(self):
        parts = [{"type": "text", "text": self.text()}]
        if self.dice.random() < 0.15:
            kind, name = self.dice.choice(["image", "file", "audio"]), f"f{self.marks}"
            self.history.file_texts[name] = self.text()
            parts.append({"type": kind, "fileId": name, "mediaType": "image/png", "size": 9000})
        return parts[-1:] if self.dice.random() < 0.5 else parts

    def any_record(self, *kinds):
        records = [record for record in self.history.records if record.kind in kinds]
        return self.dice.choice(records[-8:]).id if records else "none"

    def person_acts(self):
        h, dice = self.history, self.dice
        run = h.state.run or h.state.last_run
        context = {"page": self.text()[:40]} if dice.random() < 0.3 else None
        written = ("user-message", "assistant-message", "tool-call", "tool-result", "resume")
        waiting = [h.records[item.seq - 1] for item in h.state.queue if item.is_message]
        acts = [
            (10, lambda: h.send(self.content(), dice.choice([ADA, ADA, BOB]), context=context)),
            (10 * bool(h.state.run), self.steer),
            (5 * bool(waiting), lambda: self.change(dice.choice(waiting))),
            (3, lambda: h.notice(self.content(), answer=dice.random() < 0.4)),
            (2, lambda: h.append(self.content(), context=context)),
            (1, lambda: h.send(self.content(), supersedes=self.any_record("user-message"))),
            (1, lambda: run and h.ask(c.Regenerate, OLGA, run=run.id)),
            (1, lambda: run and h.ask(c.Cancel, OLGA, run=run.id)),
            (1, lambda: h.ask(c.AddNote, OLGA, content="for operators only")),
            (0.3, lambda: h.ask(c.SetInstructions, APP, text="Be kind.")),
            (0.7, lambda: h.ask(c.Redact, OLGA, record=self.any_record("notice", *written))),
            (0.5, lambda: h.ask(c.HandOver, OLGA, to="human")),
            (1, lambda: h.ask(c.Reply, OLGA, content=self.content())),
            (5 * (h.state.handler == "human"), lambda: h.ask(c.HandOver, OLGA, to="agent")),
            (15 * bool(h.state.waits), self.decide),
            (1, self.compact),
        ]
        dice.choices([act for _, act in acts], [weight for weight, _ in acts])[0]()

    def steer(self):
        principal = self.history.state.run.principal
        self.history.send(self.content(), ACTORS[principal.id], when_busy="steer")

    def change(self, waiting):
        h, author = self.history, ACTORS[waiting.author.id]
        if self.dice.random() < 0.4:
            h.ask(c.WithdrawMessage, author, message=waiting.id)
        else:
            mode = self.dice.choice([None, "steer", "queue"])
            h.send(self.content(), author, supersedes=waiting.id, when_busy=mode)

    def decide(self):
        wait = self.history.state.waits[0]
        consent = "approve" if wait.reason == "approval" else "answer"
        self.history.resume(self.dice.choice([consent, "deny"]), reason="Because.")

    def compact(self):
        selected = self.history.select()
        if selected.spec.threshold and (plan := plan_summary(selected)):
            with contextlib.suppress(SummaryError):
                self.history.compact(plan=plan)

    async def agent_acts(self):
        h, dice = self.history, self.dice
        h.claim()
        if dice.random() < 0.06:
            ready = [call for call in h.state.run_calls if call.stage != "gated"]
            if ready:
                h.ask(c.StartTool, AGENT, call=ready[0].record.id)
            h.crash(self.text())
        elif any(call.stage != "gated" for call in h.state.run_calls):
            h.run_tools(self.text())
        elif is_blocked(h.state.shared):
            h.ask(c.ReleaseRun, AGENT)
        elif h.state.run.answered and dice.random() < 0.9:
            h.ask(c.EndRun, AGENT, outcome="completed")
        elif dice.random() < 0.05:
            h.ask(c.OpenWait, AGENT, reason="input", prompt=self.text(), roles=["operator"])
        else:
            await self.generate()

    async def generate(self):
        h, dice = self.history, self.dice
        if h.state.run.steering and dice.random() < 0.3:
            await checked_input(h)  # As a worker's `peek` does.
        h.take_steering()
        if is_over_threshold(h.select()) and dice.random() < 0.8:
            self.compact()
        rendered = await checked_input(h)
        if rendered is None:
            h.ask(c.EndRun, AGENT, outcome="failed")
            return
        h.record_call(await h.read_and_select())
        steps = [Think("Let me see.")] * dice.randint(0, 1)
        steps += [Say(self.text()[:1500], "")] * (dice.random() < 0.8)
        if dice.random() < 0.2:  # While the model writes.
            self.steer()
        names = dice.choices(
            ["lookup", "lookup", "rollback", "refund"], k=dice.choice([0, 0, 1, 3])
        )
        steps += [Call(name, {"n": index}) for index, name in enumerate(names)]
        tokens, finished = play(model_config(self.api), *steps)
        h.say(
            [{"type": token.part_type, "text": token.text} for token in tokens],
            *((call.name, {"n": 1}) for call in finished.calls),
            usage=dice.choice([None, {"promptTokens": rendered.account.estimate.counted + 20}]),
            provider_state=rendered.stamp(finished.provider_state),
        )


def attempt(selected):
    try:
        return render(selected)
    except TalkwayError as error:
        assert error.code == "context_too_long"  # noqa: PT017
        return None


async def checked_input(history):
    log = [record.to_json() for record in history.records]
    selected = history.select()
    rendered, from_newest = attempt(selected), attempt(await history.read_and_select())
    assert [record.to_json() for record in history.records] == log
    if rendered is None:
        assert from_newest is None
        # Only what may not be left out can make an input too long.
        assert selected.spec.strategy == NONE or size_of_pinned(selected) > 0.7 * history.base.room
        return None

    assert uncarried(from_newest.input) == uncarried(rendered.input)
    for api in APIS:
        check(api, build_body(model_config(api), from_newest.input), history.base.room)
    for each in (rendered, from_newest):
        assert each.account.estimate.counted <= history.base.room
        check_account(history, each.account, text_in(each.input))
        check_steering(history, text_in(each.input))
        check_notices(history, each.input)
    return from_newest


def uncarried(model_input):
    """Behind a long queue, the order of carried identifiers depends on how far back was read."""
    turns = (turn for turn in model_input.messages if 'kind="carried"' not in said(turn))
    return [(turn.role, said(turn)) for turn in turns]


def size_of_pinned(selected):
    pinned = (group for group in selected.kept if group.record.id in selected.pinned)
    return selected.fixed + sum(selected.counter.turns(group.turns) for group in pinned)


def check_account(history, account, text):
    def seqs(ranges):
        return [seq for first, last in ranges for seq in range(first, last + 1)]

    shown = seqs(account.shown)
    omitted = [seq for omission in account.omitted for seq in seqs(omission.ranges)]
    assert sorted(shown + seqs(account.summarized) + omitted) == seqs([(1, history.state.seq)])
    assert "for operators only" not in text
    for record in history.records:
        if record.kind.endswith(("-message", "notice")) and (
            own := text_of(record.content).strip()
        ):
            assert (own.split()[0] in text) == (record.seq in shown), record
            if record.id in history.state.run.requests:
                assert record.seq in shown
            if (
                record.id in history.state.run.requests and record.kind != "notice"
            ):  # Data is clipped.
                assert own in text
            if record.id in {request.id for request in history.state.queue}:
                assert record.seq in omitted


def mark_of(record):
    return "".join(text_of(record.content).split()[:1])


def check_steering(history, text):
    """A taken message is where its run took it. One that is withdrawn or waits is nowhere."""
    by_id, run = {record.id: record for record in history.records}, history.state.run
    in_order = []
    for record in history.records[run.seq :]:
        if record.kind == "run-steered":
            in_order += (mark_of(by_id[cause]) for cause in record.causes)
        elif record.kind == "assistant-message" and mark_of(record) in text:
            in_order.append(mark_of(record))
    places = [text.index(mark) for mark in in_order if mark]
    assert places == sorted(places)

    unread = {item.id for item in history.state.queue if not item.outcome}
    unread |= {record.message for record in history.records if record.kind == "message-withdrawn"}
    unread -= {cause for r in history.records if r.kind == "run-steered" for cause in r.causes}
    for mark in filter(None, (mark_of(by_id[name]) for name in unread)):
        assert not re.search(rf"(«|ORD-){mark[1:-1]}\b", text)


def check_notices(history, model_input):
    marks = [mark for r in history.records if r.kind == "notice" and (mark := mark_of(r))]
    for turn in model_input.messages:
        if quoted := [mark for mark in marks if mark in said(turn)]:
            assert turn.role == "user"
            plain = text_of([part for part in turn.content if not is_labelled(part)])
            assert not any(mark in plain for mark in quoted)


@pytest.mark.parametrize("seed", range(20))
async def test_every_input_is_valid_fits_and_accounts_for_every_record(seed):
    dice = random.Random(seed)
    history = History(
        any_settings(dice, STRATEGIES[seed % len(STRATEGIES)]),
        context_window=dice.choice([1500, 3000, 12_000]),
        output_tokens=OUTPUT_TOKENS,
    )
    scene = Scene(history, APIS[seed % len(APIS)], dice)
    for _ in range(150):
        agents_turn = history.state.run_status in ("claimable", "running")
        with contextlib.suppress(TalkwayError):  # the rules refuse some random acts
            if agents_turn and dice.random() < 0.8:
                await scene.agent_acts()
            else:
                scene.person_acts()
    assert any(record.kind == "model-call" for record in history.records)
