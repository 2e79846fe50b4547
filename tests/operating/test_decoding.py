"""Whatever bytes arrive, the decoder gives a storable command or an `invalid` that can be sent."""

import json
import os

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from talkway.conversation.actor import Actor
from talkway.hub.commits.batch import fingerprint_of
from talkway.hub.outlet import Frame
from talkway.transport.decoding import (
    decode_command,
    decode_hello,
    parse_json,
    plain_chunk,
    refusal_of,
)
from talkway_protocol.commands import WriteDraft
from talkway_protocol.errors import TalkwayError
from tests.operating.steps import finished

DEPTH = 8
FUZZ = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 400)), deadline=None)

PART = {"type": "text", "text": "Hi"}
CALL = {"name": "t", "argumentsJson": "{}"}
COMMANDS = [
    {"type": "subscribe", "id": "m", "channel": "inbox", "after": "u.1.a"},
    {"type": "write-draft", "conversation": "c", "claim": "k", "chunk": 0, "text": "Hi"},
    *(
        {"type": kind, "id": "m", "conversation": "c", **fields}
        for kind, fields in {
            "send-message": {"content": [PART], "context": {"a": [1]}, "causes": ["r"]},
            "create-conversation": {"owner": "ada", "title": "T", "metadata": {"a": 1}},
            "resume": {"wait": "w", "decision": "answer", "value": 1, "reason": "r"},
            "configure": {"settings": {"compactionConfig": {"thresholdPercent": 50}}},
            "history": {"before": 5, "limit": 5},
            "finish-message": {"claim": "k", "calls": [CALL], "usage": {"promptTokens": 1}},
            "open-wait": {"claim": "k", "reason": "input", "prompt": "?", "roles": ["user"]},
            "release-run": {"claim": "k", "checkpoint": {"a": None}},
        }.items()
    ),
]

texts = st.text(st.sampled_from('a "\\/{[\0\n\u2028é😀\ud83d\ude00') | st.characters(), max_size=6)
words = texts | st.sampled_from(["type", "id", "text", "write-draft", "\\u0000", "tw_1"])
numbers = st.integers() | st.floats() | st.sampled_from([2**63, 2**64, -(2**64), 10**400])
values = st.recursive(
    st.none() | st.booleans() | numbers | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


def containers_in(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers_in(inner)


@st.composite
def changed_commands(draw):
    """A good command with one value replaced or added, at any depth."""
    command = json.loads(json.dumps(draw(st.sampled_from(COMMANDS))))
    place = draw(st.sampled_from(list(containers_in(command))))
    if isinstance(place, list):
        place.append(draw(values))
    else:
        place[draw(st.sampled_from(list(place)) | words)] = draw(values)
    return json.dumps(command, ensure_ascii=draw(st.booleans())).encode(errors="surrogatepass")


@st.composite
def spliced_commands(draw):
    data = json.dumps(draw(st.sampled_from(COMMANDS))).encode()
    start = draw(st.integers(0, len(data)))
    insert = st.binary(max_size=4) | st.sampled_from([b"\\ud800", b"\\u0000", b"e999", b"[" * 5000])
    return data[:start] + draw(insert) + data[start + draw(st.integers(0, 4)) :]


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, dict | list) else 0


def has_nul(value):
    return "\\u0000" in json.dumps(value).replace("\\\\", "")


def test_the_samples_are_good_commands():
    for command in COMMANDS:
        assert decode_command(json.dumps(command).encode(), DEPTH).type == command["type"]


@FUZZ
@given(changed_commands() | spliced_commands() | st.binary())
def test_any_frame_is_a_storable_command_or_a_sendable_refusal(data):
    try:
        command = decode_command(data, DEPTH)
    except TalkwayError as error:
        reply = orjson.loads(Frame(finished(refusal_of(data, error))).data)
        assert (reply["code"], len(reply["message"]) < 1000) == ("invalid", True)
        return
    if isinstance(command, WriteDraft):
        assert json.loads(data.decode(errors="replace"))["type"] == "write-draft"
        return
    stored = orjson.loads(command.to_json())
    assert (has_nul(stored), depth_of(json.loads(data)) <= DEPTH) == (False, True)
    assert decode_command(command.to_json(), DEPTH + 2).to_json() == command.to_json()
    assert fingerprint_of(Actor(id="ada", role="user"), command)


@FUZZ
@given(values, st.lists(st.booleans(), max_size=DEPTH + 2))
def test_json_passes_exactly_if_it_is_strict_shallow_and_free_of_nul(value, wrappers):
    for is_list in wrappers:
        value = [value] if is_list else {"k": value}
    data = json.dumps(value).encode()
    try:
        is_good = not has_nul(orjson.loads(data)) and depth_of(value) <= DEPTH
    except orjson.JSONDecodeError:
        is_good = False
    try:
        parse_json(data, DEPTH)
    except TalkwayError:
        assert not is_good
    else:
        assert is_good


@FUZZ
@given(st.dictionaries(st.sampled_from(["type", "protocol", "token"]) | words, values, max_size=2))
def test_any_first_frame_is_a_hello_or_has_a_close_reason(changes):
    try:
        text = decode_hello(json.dumps({"type": "hello", "protocol": 1} | changes).encode()).token
    except TalkwayError as error:
        text = error.message
    assert text.encode().decode() == text


CHUNK = COMMANDS[1]
_FIELDS = st.sampled_from([*CHUNK, "partType", "part_type", "id", "tenant"])


@FUZZ
@given(
    st.dictionaries(_FIELDS, values | st.just("reasoning"), max_size=2),
    st.sets(_FIELDS, max_size=1),
)
def test_the_shortcut_takes_only_what_the_model_would(changes, missing):
    fields = {name: value for name, value in (CHUNK | changes).items() if name not in missing}
    data = json.dumps(fields).encode()
    chunk = plain_chunk(data)
    assert chunk or changes or missing
    if chunk and chunk[:3] == ("c", "k", 0) and len(chunk[5] or "") <= 256:
        draft = decode_command(data, DEPTH)
        assert chunk[3:] == (draft.part_type, draft.text, draft.tenant)
        assert chunk[:3] == (draft.conversation, draft.claim, draft.chunk)
