"""Whatever a provider sends, out comes a storable answer or a `ProviderError`."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.model import (
    APIS,
    Call,
    Compact,
    Say,
    Think,
    build_body,
    events_of,
    model_config,
    read_events,
)
from talkway.agent.providers import ProviderError
from talkway.base.unicode import mend
from tests.providers.scenes import request, turns_of, user

SCRIPT = (Compact(), Think("a"), Say("b"), Call("f", {"c": 1}), Call("g"))
WORDS = ["", " ", "\0", "\ud83d", "{", "{}", "message", "function_call", "reasoning", "thinking"]
LEAVES = st.sampled_from([None, True, 0, -1, 2**70, 0.5, float("nan"), float("inf"), *WORDS])
KEYS = st.sampled_from(["type", "text", "error", "id", "\ud800"])
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=2), max_leaves=3
)


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def assert_clean(value):
    assert orjson.loads(orjson.dumps(value)) == value
    assert b"\\u0000" not in orjson.dumps(value).replace(b"\\\\", b"")


def assert_storable_or_refused(config, events):
    try:
        tokens, finished = read_events(config, events, request())
    except ProviderError as error:
        assert_clean([error.message, error.detail])
        return
    assert all(type(token.text) is str and token.text for token in tokens)
    assert not (finished.truncated and finished.calls)
    assert_clean([finished.provider_state, finished.compacted])
    assert_clean([call.to_wire() for call in finished.calls])
    stored = [type(token)(token.part_type, mend(token.text)) for token in tokens]
    assert build_body(config, request(user(), *turns_of(stored, finished), user()))


def stream(config):
    return [data if data == "[DONE]" else json.loads(data) for data in events_of(config, *SCRIPT)]


def serialised(events):
    return [event if isinstance(event, str) else json.dumps(event) for event in events]


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=200, deadline=None, database=None)
@given(data=st.data())
def test_a_damaged_stream(api, data):
    config = model_config(api, chain_responses=True)
    events = stream(config)
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(events))
        parent, key = found[data.draw(st.integers(0, len(found) - 1))]
        match data.draw(st.sampled_from(["replace", "delete", "repeat"])):
            case "replace":
                parent[key] = data.draw(VALUES)
            case "delete":
                del parent[key]
            case "repeat":
                event = json.loads(json.dumps(data.draw(st.sampled_from(events))))
                events.insert(data.draw(st.integers(0, len(events))), event)
    assert_storable_or_refused(config, serialised(events))


@pytest.mark.parametrize("value", [None, "\ud83d\0", float("nan"), [1]], ids=ascii)
def test_one_bad_value_in_each_place(config, value):
    events = stream(config)
    for parent, key in list(places(events)):
        parent[key], original = value, parent[key]
        assert_storable_or_refused(config, serialised(events))
        parent[key] = original


@pytest.mark.parametrize("data", ["[" * 100_000, '{"a":' + "9" * 5000 + "}"], ids=["deep", "long"])
def test_json_that_python_cannot_hold(config, data):
    with pytest.raises(ProviderError, match="not JSON"):
        read_events(config, [data])
