import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkway.agent.providers.sse import EventParser

LINES = [
    ": a comment",
    "",
    "event: delta",
    "data: caf\u00e9\u2028one",
    "data:two",
    "id: 7",
    "",
    "data:",
    "",
    "data:  indented",
    "",
    "data: never ended",
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@given(cuts=st.sets(st.integers(1, 100)))
def test_events_are_the_same_wherever_the_reads_end(line_end, cuts):
    stream, parser = line_end.join(LINES).encode(), EventParser()
    starts = [0, *sorted(cuts)]
    chunks = [stream[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    events = [data for chunk in chunks if chunk for data in parser.feed(chunk)]
    assert events == ["caf\u00e9\u2028one\ntwo", " indented"]
