"""The reader that can be paused agrees with `json`, wherever its windows happen to end."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkway.base import json_text
from talkway.base.json_text import JsonReader, TooManyValues, unpacked, values_in
from tests.operating.steps import finished

FUZZ = settings(max_examples=200, deadline=None)

texts = st.text(st.sampled_from('a "\\,:]}[{\n\0é😀\ud83d\ude00'), max_size=60)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=30,
)


@pytest.fixture(scope="module", autouse=True)
def short_windows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "WINDOW", 29)
        yield


@st.composite
def documents(draw, values=values):
    form = {"ensure_ascii": draw(st.booleans()), "indent": draw(st.sampled_from([None, 0, 40]))}
    return json.dumps(draw(values), **form).encode(errors="surrogatepass")


@st.composite
def damaged_documents(draw):
    data = draw(documents())
    at = draw(st.integers(0, len(data)))
    insert = draw(st.sampled_from([b"", b",", b'"', b"]", b"}", b"\\", b":", b"\xff", b"\n"]))
    return data[:at] + insert + data[at + draw(st.integers(0, 2)) :]


def read(data, most_values=10_000):
    reader = JsonReader(data, most_values)
    value = finished(reader.value())
    finished(reader.end())
    return value


def outcome(parse, data):
    try:
        return ascii(parse(data))
    except ValueError:
        return "refused"


@FUZZ
@given(documents() | damaged_documents())
def test_it_reads_and_refuses_what_json_does(data):
    expected = outcome(lambda data: json.loads(data.decode(errors="surrogatepass")), data)
    assert outcome(read, data) == expected


@settings(FUZZ, max_examples=40)
@given(documents(st.lists(values, max_size=6)))
def test_a_packed_array_unpacks_to_the_same_items(data):
    packs = finished(JsonReader(data, 10_000).packed_array())
    assert ascii(list(unpacked(packs))) == ascii(read(data))


def test_values_are_counted_and_what_is_inside_strings_is_not():
    data = json.dumps([{"a": '\\",[{' * 20, "b": [1, 2]}] * 10).encode()
    assert values_in(data) == 50
    assert read(data, 50)
    with pytest.raises(TooManyValues):
        read(data, 49)


@pytest.mark.parametrize(
    "data", [b'"%b"' % (b"x" * 2900), b" " * 2900 + b"1", b"[%b1]" % (b"1," * 1450)]
)
def test_anything_long_takes_many_steps(data):
    assert len(list(JsonReader(data, 10_000).value())) >= 50
