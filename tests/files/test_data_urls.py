"""Files that a stock client carries inside its message."""

import base64
import random
import tracemalloc
from urllib.parse import quote

import pytest

from talkway.transport.adapters.attachments import from_url
from talkway_protocol.errors import TalkwayError
from tests.operating.steps import finished

DATA = random.Random(1).randbytes(600_000)
URLS = {
    "escaped": "data:a/b," + quote(DATA),
    "base64": "data:a/b;base64," + base64.b64encode(DATA).decode(),
    "in lines": "DATA:a/b;BASE64," + base64.encodebytes(DATA).decode(),
    "both": "data:a/b;base64," + quote(base64.b64encode(DATA), safe=""),
}


@pytest.mark.parametrize("form", URLS)
def test_a_url_is_decoded_in_little_memory_and_in_steps(form):
    tracemalloc.start()
    try:
        steps = len(list(from_url(URLS[form], "", "name")))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert finished(from_url(URLS[form], "", "name")) == (DATA, "a/b", "name")
    assert (steps > 5, peak < 10 * len(URLS[form])) == (True, True)


def test_what_is_no_escape_stays_as_it_is():
    assert finished(from_url("data:,100% é%2", "", "")).data == "100% é%2".encode()


@pytest.mark.parametrize(
    "url", ["data:;base64,A*==", "data:;base64,AAAAA", "data:,\ud800", "data:"]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(TalkwayError, match="invalid"):
        finished(from_url(url, "", ""))
