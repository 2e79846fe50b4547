"""A provider's cache serves the part of a prompt that begins as the one before did."""

import itertools
import json
import os

import pytest

from harness.model import build_body, model_config
from talkway.context.rendering import render
from talkway.conversation.internal import RecordModelCall
from talkway_protocol import commands as c
from tests.context.history import AGENT, History, said, words


async def hold(history, turns, context=lambda number: None, tokens=40):
    """The input of each turn."""
    inputs = []
    for number in range(turns):
        history.send(f"Q{number} ORD-{number} {words(tokens)}", context=context(number))
        claim, rendered = history.claim(), render(await history.read_and_select())
        history.do(RecordModelCall(claim, rendered.account, history.state.seq))
        history.say(f"A{number} {words(tokens)}")
        history.ask(c.EndRun, AGENT, outcome="completed")
        inputs.append(rendered.input)
    return inputs


def reused(inputs):
    prompts = [json.dumps(build_body(model_config(), each)["messages"]) for each in inputs]
    repeated = map(os.path.commonprefix, itertools.pairwise(prompts))
    return sum(map(len, repeated)) / sum(map(len, prompts))


def messages(model_input):
    return [said(turn).split()[0] for turn in model_input.messages if said(turn)[0] in "QA"]


@pytest.mark.parametrize(
    "context",
    [lambda n: None, lambda n: {"page": f"/orders/{n}"}, lambda n: {n // 50 * "a": words(1000)}],
    ids=["none", "changing", "large and lasting"],
)
async def test_most_of_each_prompt_repeats_the_one_before(context):
    inputs = await hold(History(), 200, context)
    assert reused(inputs) >= 0.85
    counts = [len(messages(each)) for each in inputs]
    assert (max(counts), min(counts[50:])) == (100, 60)
    assert messages(inputs[-1])[-2:] == ["A198", "Q199"]
    assert "ORD-100" in said(inputs[-1].messages[0])


async def test_a_window_that_tokens_bound_steps_too():
    history = History(context_window=8000)
    inputs = await hold(history, 120, tokens=100)
    assert reused(inputs) >= 0.85
    assert max(r.estimate.counted for r in history.records if r.kind == "model-call") <= 8000


async def test_a_window_under_20_slides():
    inputs = await hold(History({"windowingConfig": {"maxMessages": 19}}), 15)
    assert [len(messages(each)) for each in inputs[9:]] == [19] * 6


async def test_older_messages_come_back_after_an_edit_or_in_a_larger_window():
    history = History({"windowingConfig": {"maxMessages": 20}})
    await hold(history, 16)
    assert len(messages(history.render().input)) == 13
    history.send(
        "Q again", supersedes=[r for r in history.records if r.kind == "user-message"][12].id
    )
    assert len(messages(render(await history.read_and_select()).input)) == 12
    history.configure({"windowingConfig": {"maxMessages": 100}})
    assert len(messages(render(await history.read_and_select()).input)) == 25


async def test_context_stays_where_it_first_came_until_it_changes():
    inputs = await hold(History(), 4, lambda number: {"page": "ab"[number // 3]}, tokens=0)
    places = [["page" in said(turn) for turn in each.messages] for each in inputs]
    assert [(each.index(True), sum(each)) for each in places] == [(0, 1), (0, 1), (0, 1), (6, 1)]
