"""A queue that fell far behind the window while a person had the conversation."""

import contextlib
import random

import pytest

from talkway.context import old_requests
from talkway.context.rendering import render
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from tests.context.history import ADA, APP, BOB, OLGA, History, text_in
from tests.context.talking import seqs
from tests.context.test_properties import Scene, uncarried


def handed_back(requests, between, after=0):
    """Two people take turns, so each request gets a run of its own."""
    history = History({"windowingConfig": {"maxMessages": 20}})
    history.turn("Hello.")
    history.ask(c.HandOver, OLGA, to="human")
    for number in range(requests):
        history.send(f"Where is ORD-{number}?", (ADA, BOB)[number % 2])
        for _ in range(between):
            remark(history)
    for _ in range(after):
        remark(history)
    history.ask(c.HandOver, OLGA, to="agent")
    return history


def remark(history):
    history.ask(c.AppendMessage, APP, content="A remark.")


async def records_read_by_a_run(history):
    before = history.records_read
    await history.answer_from_newest()
    return history.records_read - before


@pytest.mark.parametrize(("between", "after"), [(40, 0), (0, 900)])
async def test_only_the_first_run_reads_what_came_after_the_requests(between, after):
    history = handed_back(24, between, after)
    length = len(history.records)
    first, *others = [await records_read_by_a_run(history) for _ in range(24)]
    history.send("And now?")
    others.append(await records_read_by_a_run(history))
    assert first <= length + 1
    assert max(others) < length / 3


async def test_each_run_gets_the_input_and_the_account_of_the_whole_log():
    history, skips = handed_back(12, 30), 0
    while history.state.run:
        history.claim()
        selected = await history.read_and_select()
        skips += bool(selected.spec.old_requests)
        ours, whole = render(selected), history.render()
        assert uncarried(ours.input) == uncarried(whole.input)
        assert seqs(ours.account.shown) == seqs(whole.account.shown)
        assert ours.account.omitted == whole.account.omitted
        assert ours.account.read_from_seq == whole.account.read_from_seq
        await history.answer_from_newest()
    assert skips > 5
    history.send("And now?")
    text = text_in(render(await history.read_and_select()).input)
    assert all(f"ORD-{number}" in text for number in range(12))


async def test_a_request_that_a_reply_answered_meanwhile_is_still_carried():
    history = handed_back(3, 0, 200)
    await history.answer_from_newest()
    history.ask(c.HandOver, OLGA, to="human")
    if history.state.run:
        history.ask(c.Cancel, OLGA, run=history.state.run.id)
    history.ask(c.Reply, OLGA, content="All are on their way.")
    history.ask(c.HandOver, OLGA, to="agent")
    history.send("Thanks.")
    assert "ORD-2" in text_in(render(await history.read_and_select()).input)


async def test_a_request_just_before_the_stretch_does_not_make_a_turn_read_the_whole_log():
    history = History({"windowingConfig": {"maxMessages": 4}})
    for _ in range(60):
        history.send("Again.")
        await history.answer_from_newest()
    history.send("Look it up.")
    history.claim()
    history.record_call(await history.read_and_select())
    for _ in range(40):
        remark(history)
    assert await records_read_by_a_run(history) < 150


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_people_do_the_input_is_that_of_the_whole_log(seed, monkeypatch):
    monkeypatch.setattr(old_requests, "LEAST_GAP", 1)
    dice = random.Random(seed)
    history = History({"windowingConfig": {"maxMessages": dice.choice([2, 6, 20])}})
    scene, skips = Scene(history, "chat-completions", dice), 0
    history.turn("«0» Hello.")
    history.ask(c.HandOver, OLGA, to="human")
    for _ in range(10):
        history.send(f"{scene.text()[:30]}.", dice.choice([ADA, BOB]))
        for _ in range(dice.randint(0, 20)):
            history.ask(c.AppendMessage, APP, content=scene.text()[:30])
    history.ask(c.HandOver, OLGA, to="agent")
    for step in range(40):
        agents_turn = history.state.run_status in ("claimable", "running")
        with contextlib.suppress(TalkwayError):  # The rules refuse some random acts.
            if agents_turn and (step < 10 or dice.random() < 0.7):
                await scene.agent_acts()
                if history.state.run:
                    skips += bool((await history.read_and_select()).spec.old_requests)
            else:
                scene.person_acts()
    assert skips
