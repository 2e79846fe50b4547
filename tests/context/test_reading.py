"""How much of a log a turn reads, and what may happen between reading and storing."""

import pytest

from talkway.context.counting import BY_BYTES
from talkway.context.planning import is_over_threshold, plan_summary
from talkway.context.rendering import render
from talkway.context.selection import select
from talkway.conversation.internal import RecordModelCall, StartCompaction
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from tests.context.history import COMPACTION, OLGA, History, text_in, words
from tests.context.talking import seqs


@pytest.mark.parametrize("strategy", ["CONTEXT_STRATEGY_WINDOWING", COMPACTION])
async def test_a_turn_reads_no_more_as_the_log_grows(strategy):
    history = History({"contextStrategy": strategy}, context_window=2000)
    reads = []
    for number in range(120):
        history.send(f"ORD-{number} {words(200)}")
        before = history.records_read
        selected = await history.read_and_select()
        reads.append(history.records_read - before)
        if is_over_threshold(selected):
            history.compact(plan=plan_summary(selected))
        await history.answer_from_newest()
    # What is carried may be in two older calls.
    assert max(reads[80:]) <= max(reads[:40]) + 2 < len(history.records) / 4
    assert "ORD-100" in text_in(history.render().input)


@pytest.mark.parametrize("revision", ["edit", "regenerate", "redact"])
def test_a_compaction_that_was_planned_before_a_revision_does_not_start(revision):
    history = History({"contextStrategy": COMPACTION}, context_window=2000)
    first, *_ = [history.turn(words(400)) for _ in range(4)]
    command = StartCompaction(plan_summary(history.select()).pending, history.state.seq)
    if revision == "edit":
        history.send("Instead.", supersedes=first.id)
    elif revision == "regenerate":
        history.ask(c.Regenerate, OLGA, run=history.state.last_run.id)
    else:
        history.ask(c.Redact, OLGA, record=first.id)
    with pytest.raises(TalkwayError, match="stale_input"):
        history.do(command)


def test_a_model_call_cannot_carry_what_was_redacted_after_it_was_built():
    history = History({"windowingConfig": {"maxMessages": 1}})
    card = history.turn("My card is 4111-1111-1111.")
    history.send("Next.")
    command = RecordModelCall(history.claim(), history.render().account, history.state.seq)
    assert command.account.carried.identifiers == ["4111-1111-1111"]
    history.ask(c.Redact, OLGA, record=card.id)
    with pytest.raises(TalkwayError, match="stale_input"):
        history.do(command)
    assert "4111-" not in text_in(history.render().input)


def test_a_result_whose_message_is_unread_doesnt_count_as_shown():
    history = History({"windowingConfig": {"maxMessages": 3}})
    history.send("Look it up.")
    message, *_ = history.say("", ("lookup", {}))
    history.append("Meanwhile.")
    history.run_tools()
    [result] = (record for record in history.records if record.kind == "tool-result")
    history.answer()
    history.send("Next.")
    account = render(select(history.records[message.seq + 1 :], history.spec(), BY_BYTES)).account
    assert result.seq - 2 in seqs(account.shown)
    assert result.seq not in seqs(account.shown)
