"""The checks that recall has changed still fail where they should, and pass what it may do."""

import pytest

from loadtests.chaos.checks import violations
from loadtests.chaos.evidence import FORGERY, NOTICE, PRIVATE
from tests.chaos.recalling import BY_ADA, Recalling, block, result_json
from tests.chaos.story import STEERING
from tests.chaos.tampering import Tampering


@pytest.mark.parametrize(
    ("check", "author", "text", "fails"),
    [
        ("text_keeps_its_role", BY_ADA, f"Order {FORGERY}", False),
        ("text_keeps_its_role", "assistant", FORGERY, True),
        ("text_keeps_its_role", 'operator "olga"', PRIVATE, True),
        ("notices_are_only_data", 'app "shop"', NOTICE, False),
        ("notices_are_only_data", BY_ADA, NOTICE, True),
    ],
)
def test_a_lookup_may_quote_a_text_only_as_its_authors(check, author, text, fails):
    tampering = Tampering()
    tampering.prompt("tool", result_json((author, text)))
    assert (check in violations(tampering.evidence)) == fails


@pytest.mark.parametrize("tool", [True, False])
def test_an_agent_may_look_up_only_while_the_tool_is_on(tool):
    tampering = Tampering()
    Recalling(tampering, tool=tool).ask().look_up("old")
    assert ("agents_keep_to_their_own" in violations(tampering.evidence)) != tool


def test_a_quote_of_a_taken_message_does_not_stand_for_it():
    tampering = Tampering()
    tampering.take("answer", read=False)
    tampering.evidence.read_for["0.0"].append(("user", block((BY_ADA, STEERING))))
    assert "taken_messages_reach_the_model" in violations(tampering.evidence)


@pytest.mark.parametrize("user_saw_it", [True, False])
def test_only_staff_are_shown_reasoning(user_saw_it):
    tampering = Tampering()
    content = [{"type": "reasoning", "text": "Hm."}, *tampering.log[6]["content"]]
    tampering.change("answer", content=content)
    for witness in [tampering.olga, *[tampering.ada] * user_saw_it]:
        for frame in witness.connections[1].frames:
            if frame.get("record", {}).get("id") == "answer":
                frame["record"]["content"] = content
    assert ("history_stays" in violations(tampering.evidence)) == user_saw_it
