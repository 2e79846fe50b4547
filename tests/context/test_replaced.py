"""A turn passes over what edits and regenerations have replaced."""

import pytest

from talkway.context.rendering import render
from talkway_protocol import commands as c
from tests.context.history import OLGA, History, text_in
from tests.context.test_properties import check_account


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
