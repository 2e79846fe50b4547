"""A turn passes over what edits and regenerations have replaced."""

import random

import pytest

from talkway.context import replaced
from talkway.context.rendering import render
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from talkway_protocol.transcript import Transcript
from tests.context.history import OLGA, History, text_in
from tests.context.test_properties import check_account, uncarried


def revise(history, how, number):
    if how == "edit":
        last = next(r for r in reversed(history.records) if r.kind == "user-message")
        history.send(f"Version{number}.", supersedes=last.id)
    else:
        history.ask(c.Regenerate, OLGA, run=history.state.last_run.id)


@pytest.mark.parametrize("how", ["edit", "regenerate"])
@pytest.mark.parametrize("between", [None, "notice", "tool"])
async def test_what_was_replaced_is_not_read_again_and_changes_nothing(how, between):
    history, reads = History(), []
    history.turn("Earlier.", "Kept.")
    history.turn("Asked.", "Dropped.")
    for number in range(70):
        revise(history, how, number)
        if number == 30 and between == "notice":
            history.notice("Shipped.")
        elif number == 30 and between == "tool":
            history.say("", ("lookup", {}))
            history.run_tools("It-ran.")
        history.claim()
        whole, before = history.render(), history.records_read
        await history.answer_from_newest(f"Answer{number}.")
        reads.append(history.records_read - before)
        call = next(r for r in reversed(history.records) if r.kind == "model-call")
        assert (call.shown, call.omitted) == (whole.account.shown, whole.account.omitted)
        assert call.estimate.counted == whole.account.estimate.counted
    history.send("Next.")
    rendered = render(await history.read_and_select())
    assert rendered.input == history.render().input
    check_account(history, rendered.account, text_in(rendered.input))
    assert ("It-ran." in text_in(rendered.input)) == (between == "tool")
    if between is None:
        assert reads[-1] <= reads[25] < len(history.records) / 4


@pytest.mark.parametrize("seed", range(12))
async def test_skipping_changes_no_input_whatever_is_revised(seed, monkeypatch):
    monkeypatch.setattr(replaced, "SHORTEST_SKIP", 2)
    dice = random.Random(seed)
    history = History({"windowingConfig": {"maxMessages": dice.choice([2, 5, 100])}})
    history.turn("First.")
    for number in range(40):
        entries = Transcript(history.records).entries
        messages = [entry.record for entry in entries if entry.record.kind == "user-message"]
        act = dice.choice(["send", "edit", "edit", "edit", "regenerate"])
        try:
            if act == "regenerate":
                history.ask(c.Regenerate, OLGA, run=history.state.last_run.id)
            else:
                old = dice.choice(messages[-2:]).id if act == "edit" else None
                history.send(f"ORD-{number}", supersedes=old)
        except TalkwayError:
            continue
        if dice.random() < 0.2:
            dice.choice([history.notice, history.append, history.send])(f"NOTE-{number}")
        while history.state.run:
            history.claim()
            whole = history.render()
            selected = await history.answer_from_newest(f"SAID-{number}")
            assert uncarried(render(selected).input) == uncarried(whole.input)
            standing = str(Transcript(history.records).records())
            assert all(f"'{word}'" in standing for word in carried_by(selected))


def carried_by(selected):
    return selected.carried.identifiers if selected.carried else []
