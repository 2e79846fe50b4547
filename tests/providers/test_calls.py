"""Parallel calls on Chat Completions: the right calls or a clear error, never a merged one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.model import model_config, read_events
from talkway.agent.providers import ProviderError

A, B = '{"a":1}', '{"b":2}'


def assemble(*fragments):
    deltas = [
        {"tool_calls": [{"index": i, "id": id, "function": {"name": name, "arguments": text}}]}
        for i, id, name, text in fragments
    ]
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": "tool_calls"}]
    _, finished = read_events(model_config(), [json.dumps({"choices": [c]}) for c in choices])
    return [(call.name, call.arguments_json) for call in finished.calls]


def halves(index, id, text, *, later_id=None, later_name=None):
    return [(index, id, "f", text[:4]), (index, later_id, later_name, text[4:])]


def interleaved(first, second):
    return [fragment for pair in zip(first, second, strict=True) for fragment in pair]


CLEAR = {
    "equal indexes": halves(0, "x", A) + halves(0, "y", B),
    "no indexes": halves(None, "x", A) + halves(None, "y", B),
    "no ids": halves(0, None, A) + halves(1, None, B),
    "neither": halves(None, None, A) + halves(None, None, B),
    "equal indexes and ids": halves(0, "x", A) + halves(0, "x", B),
    "interleaved by index": interleaved(halves(0, "x", A), halves(1, "x", B)),
    "interleaved by id": interleaved(
        halves(0, "x", A, later_id="x"), halves(0, "y", B, later_id="y")
    ),
    "a new id on each fragment": halves(0, "x", A, later_id="p") + halves(1, "y", B, later_id="q"),
    "the header on each fragment": [
        *halves(0, "x", A, later_id="x", later_name="f"),
        (0, "x", "f", ""),
        *halves(1, "y", B, later_id="y", later_name="f"),
    ],
    "the name last": [(0, "x", None, A), (0, None, "f", ""), (1, "y", "f", B)],
}
AMBIGUOUS = {
    "interleaved on one index": interleaved(halves(0, "x", A), halves(0, "y", B)),
    "interleaved with nothing": interleaved(halves(None, None, A), halves(None, None, B)),
    "interleaved under one header": interleaved(halves(0, "x", A), halves(0, "x", B)),
    "a whole call inside another's header": [
        *[(0, "x", "f", text) for text in ("", "{}", "{")],
        (0, None, None, A),
    ],
    "a second object with no header": [(0, "x", "f", A), (0, None, None, B)],
    "more for a finished call": [(0, "x", "f", A), (1, "y", "f", B), (0, None, None, "}")],
}


@pytest.mark.parametrize("fragments", CLEAR.values(), ids=CLEAR)
def test_calls_that_can_be_told_apart_are_right(fragments):
    assert assemble(*fragments) == [("f", A), ("f", B)]


@pytest.mark.parametrize("fragments", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_calls_that_cannot_are_an_error(fragments):
    with pytest.raises(ProviderError, match="tool calls"):
        assemble(*fragments)


@settings(max_examples=300, deadline=None, database=None)
@given(st.data())
def test_any_labelling_and_interleaving_gives_the_right_calls_or_an_error(data):
    indexes = data.draw(st.sampled_from([(0, 1, 2), (0, 0, 0), (None,) * 3]))
    ids = data.draw(st.sampled_from(["xyz", "xxx", (None,) * 3]))
    names = data.draw(st.sampled_from(["fff", "fgh"]))
    repeats_id = data.draw(st.booleans())
    texts = ['{"a":"}"}', '{"b":{"c":2}}', "{}"]
    queues = []
    for index, id, name, text in zip(indexes, ids, names, texts, strict=True):
        cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=3)))
        first, *rest = (text[i:j] for i, j in zip([0, *cuts], [*cuts, None], strict=True))
        later_id = id if repeats_id else None
        queues.append([(index, id, name, first), *((index, later_id, None, t) for t in rest)])
    order = data.draw(st.permutations([n for n, queue in enumerate(queues) for _ in queue]))
    try:
        calls = assemble(*(queues[n].pop(0) for n in order))
    except ProviderError:
        assert indexes != (0, 1, 2)
    else:
        assert sorted(calls) == sorted(zip(names, texts, strict=True))
