"""What waits behind a run can change its place, and the state and the input must follow."""

import pytest

from talkway.context.rendering import render
from talkway.context.titling import title_request
from talkway_protocol import commands as c
from tests.context.history import ADA, AGENT, APP, BOB, COMPACTION, OLGA, History, text_in, words


def test_an_edit_leaves_a_message_that_has_moved_ahead_of_it():
    history = History()
    history.send("Hello.")
    history.ask(c.HandOver, OLGA, to="human")
    first, second = history.send("First."), history.send("Second.")
    ahead = history.send("First, mended.", supersedes=first.id)
    history.answer()
    edit = history.send("Second, mended.", supersedes=second.id)
    history.ask(c.HandOver, OLGA, to="agent")
    assert list(history.state.run.requests) == [ahead.id, edit.id]


def test_a_message_that_waited_for_a_person_comes_where_the_run_takes_it():
    history = History()
    history.ask(c.HandOver, OLGA, to="human")
    *_, last = history.send("First."), history.send("Mine.", BOB), history.send("Later.")
    history.ask(c.HandOver, OLGA, to="agent")
    history.say("Looking.", ("lookup", {}))
    history.run_tools()
    history.send("Now.", supersedes=last.id, when_busy="steer")
    history.take_steering()
    assert history.texts() == ["First.", "Looking.", "done", "Now."]


async def test_an_edit_keeps_its_place_however_old_its_original_is():
    history = History({"windowingConfig": {"maxMessages": 3}})
    for number in range(20):
        history.turn(f"Number {number}.")
    history.send("Hello.")
    original = history.send("Mine.", BOB)
    for _ in range(100):
        history.ask(c.AddNote, OLGA, content="Noted.")
    history.append("Aside.")
    history.send("Mine, mended.", BOB, supersedes=original.id)
    history.answer()
    history.answer("For Bob.")
    history.turn("Thanks.")
    history.send("Bye.")
    history.configure({"windowingConfig": {"maxMessages": 5}})
    kept = (await history.read_and_select()).kept
    assert [group.turns for group in kept] == [group.turns for group in history.select().kept]


async def test_a_late_decision_is_told_with_a_result_from_long_before_its_run():
    history = History({"windowingConfig": {"maxMessages": 1}})
    history.send("Refund it.")
    history.say("Asking.", ("refund", {}))
    history.resume("approve")
    steering = history.send("No, wait.", when_busy="steer")
    history.ask(c.WithdrawMessage, ADA, message=steering.id)
    for _ in range(100):
        history.ask(c.AddNote, OLGA, content="Noted.")
    history.append("Still there?")
    history.answer()
    history.call_model()
    assert "was cancelled" in text_in(history.render().input)
    kept = (await history.read_and_select()).kept
    assert [group.turns for group in kept] == [group.turns for group in history.select().kept]


def test_a_title_is_made_only_of_what_its_run_answered():
    history = History()
    history.ask(c.CreateConversation, APP, owner="ada")
    history.notice("It has left.", answer=True)
    run = history.state.run.id
    history.ask(c.WithdrawMessage, ADA, message=history.send("Never mind this.").id)
    history.say("Your parcel is on its way.")
    history.ask(c.EndRun, AGENT, outcome="completed")
    asked = text_in(title_request(history.records, run))
    assert ("on its way" in asked, "Never mind" in asked) == (True, False)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_what_is_appended_behind_a_request_is_kept_from_it_across_another_run(is_cancelled):
    history = History()
    history.ask(c.HandOver, OLGA, to="human")
    history.send("Mine.")
    history.send("Check the order.", OLGA)
    history.append("Refund it.", context={"order": "A-9"})
    history.ask(c.HandOver, OLGA, to="agent")
    assert history.texts()[-1] == "Refund it."
    if is_cancelled:
        history.ask(c.Cancel, ADA, run=history.state.run.id)
    else:
        history.answer("Done.")
    assert history.texts() == ["Mine.", *["Done."] * (not is_cancelled), "Check the order."]


def test_what_is_appended_after_a_decision_is_kept_from_its_run():
    history = History()
    history.send("Refund 5.", OLGA)
    history.say("Asking.", ("refund", {}))
    history.answer()
    history.send("Hello.")
    history.append("Before.")
    history.resume("approve")
    history.append("After.")
    history.answer()
    assert [text in history.texts() for text in ("Before.", "After.")] == [True, False]


async def test_no_summary_covers_what_was_kept_from_a_run():
    compaction = {"thresholdTokens": 2000, "keepRecent": 2}
    history = History({"contextStrategy": COMPACTION, "compactionConfig": compaction})
    history.send("Hello.")
    history.send("Check the order.", OLGA)
    history.append("Refund it.")
    history.answer()
    for _ in range(6):
        history.say("Looking.", ("lookup", {}))
        history.run_tools(words(300))
    history.compact()
    history.answer()
    history.send("Well?")
    assert "Refund it." in text_in(render(await history.read_and_select()).input)
