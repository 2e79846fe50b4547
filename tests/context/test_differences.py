"""What is carried is stored once."""

import random

import pytest

from talkway.context.differences import carried_by
from talkway_protocol.context import Carried
from tests.context.history import History


def calls_of(history):
    return [record for record in history.records if record.kind == "model-call"]


def stored(history):
    return b"".join(call.to_json() for call in calls_of(history))


@pytest.mark.parametrize("max_messages", [2, 40])
async def test_what_has_not_changed_is_not_stored_again(max_messages):
    history = History({"windowingConfig": {"maxMessages": max_messages}})
    history.turn("About ORD-4711.")
    for _ in range(100):
        history.send("And now?")
        before = history.records_read
        selected = await history.answer_from_newest()
    assert selected.carried.identifiers == ["ORD-4711"]
    assert stored(history).count(b"ORD-4711") == 1
    assert history.records_read - before < len(history.records) / 3


async def test_a_sliding_window_stores_little_more_than_what_it_adds():
    history = History({"windowingConfig": {"maxMessages": 2}})
    for number in range(400):
        history.send(f"About ORD-{number}.")
        selected = await history.answer_from_newest()
    assert len(selected.carried.identifiers) > 300
    assert stored(history).count(b"ORD-") < 400 * 30


@pytest.mark.parametrize("seed", range(5))
async def test_each_call_says_exactly_what_was_carried(seed):
    dice, expected = random.Random(seed), []
    history = History({"windowingConfig": {"maxMessages": 2}}, carry_tokens=100)
    for _ in range(150):
        numbers = dice.choices(range(60), k=dice.choice([0, 0, 1, 1, 2, 12]))
        history.send(" ".join(["About", *(f"ORD-{'9' * (n % 7)}{n}" for n in numbers)]))
        expected.append((await history.answer_from_newest()).carried or Carried())
    calls = calls_of(history)
    assert [carried_by(call, calls) for call in calls] == expected
    assert sum(bool(call.carried and call.carried.earlier) for call in calls) > 75
