"""What the lists are told of a failure, and of the customer's last words."""

import pytest

from talkway.conversation.published import overview
from talkway_protocol import commands as c
from tests.conversation.test_decide import WORKING, Scene

FAILED = "send:m abandon"


class Desk(Scene):
    def reply(self):
        self.do("olga", c.Reply, content="Olga here")


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        (FAILED, True),
        (f"{WORKING} say end", False),
        (f"{WORKING} cancel", False),
        (f"{FAILED} redact:run-ended", True),
        (f"{FAILED} hand:human hand:agent", True),
        (f"{FAILED} send:n", False),
        (f"{FAILED} regenerate", False),
        (f"{FAILED} edit:m", False),
        (f"{FAILED} hand:human reply hand:agent", False),
    ],
)
def test_a_failure_is_marked_until_something_answers_in_its_place(script, failed):
    assert overview("c", Desk(script).state, ()).failed == failed


@pytest.mark.parametrize(
    ("script", "quoted"),
    [
        (f"{WORKING} say end", None),
        (f"{WORKING} say end hand:human", "Text m"),
        (f"{WORKING} say end send:n:olga claim say end hand:human", "Text m"),
        (f"{WORKING} say end hand:human send:n", "Text n"),
        (f"{WORKING} say end hand:human send:n redact:n", "Text m"),
        (f"{WORKING} say end hand:human send:n edit:n redact:user-message", "Text m"),
        (f"{WORKING} say end hand:human redact:m", None),
    ],
)
def test_a_person_gets_the_customers_newest_message_that_is_left(script, quoted):
    assert overview("c", Desk(script).state, ()).customer_preview == quoted
