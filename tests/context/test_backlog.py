"""A long log is read in stretches, and says the same as it does whole."""

import contextlib
import random
import re

import pytest

from harness.model import APIS
from talkway.agent.inputs.backlog import Backlog
from talkway.context.planning import first_recent_seq, plan_hosted, plan_summary
from talkway_protocol import commands as c
from talkway_protocol.errors import TalkwayError
from tests.context.history import (
    AGENT,
    APP,
    COMPACTION,
    OLGA,
    USELESS,
    History,
    said,
    text_in,
    words,
)
from tests.context.test_properties import Scene

pytestmark = pytest.mark.usefixtures("short_stretches")

MARK = re.compile(r"ORD-\d+")


def marks_in(groups):
    return {mark for group in groups for turn in group.turns for mark in MARK.findall(said(turn))}


async def any_history(seed):
    """Under a window, so that nothing is compacted yet."""
    dice = random.Random(seed)
    history = History({"whenBusy": dice.choice(["queue", "steer", "interrupt"])})
    scene = Scene(history, APIS[0], dice)
    scene.generate = lambda: generate(scene)
    for _ in range(400):
        agents_turn = history.state.run_status in ("claimable", "running")
        with contextlib.suppress(TalkwayError):  # the rules refuse some random acts
            if agents_turn and dice.random() < 0.93:
                await scene.agent_acts()
            else:
                scene.person_acts()
    return history


async def generate(scene):
    names = scene.dice.choices(["lookup", "rollback", "refund"], k=scene.dice.choice([0, 0, 0, 2]))
    scene.history.take_steering()
    scene.history.say(scene.text()[:200], *((name, {}) for name in names))


@pytest.mark.parametrize("seed", range(25))
async def test_the_pieces_read_what_the_whole_log_shows_and_nothing_else(seed):
    history = await any_history(seed)
    history.configure({"contextStrategy": COMPACTION})
    whole, dice = history.select(), random.Random(seed)
    backlog, read = Backlog(first_recent_seq(whole)), set()
    while plan := plan_summary(await history.select_oldest(backlog)):
        plan = plan.up_to(dice.randint(1, len(plan.prefix)))
        read |= marks_in(plan.prefix)
        history.compact(plan=plan)
        stored = "".join(r.to_json().decode() for r in history.records[: plan.pending.seen_seq])
        assert marks_in(plan.prefix) <= set(MARK.findall(stored + str(history.file_texts)))
    assert read | marks_in(history.select().uncovered) == marks_in(whole.uncovered)
    assert read


async def test_an_edit_far_on_keeps_what_it_replaced_from_every_piece():
    history = History()
    messages = [history.turn(f"ORD-{number} {words(300)}") for number in range(40)]
    history.send(f"ORD-40 {words(300)}", supersedes=messages[5].id)
    history.answer()
    history.configure({"contextStrategy": COMPACTION})
    backlog, read = Backlog(history.state.seq), set()
    while plan := plan_summary(await history.select_oldest(backlog)):
        read |= marks_in(plan.prefix)
        history.compact(plan=plan)
    assert read == {f"ORD-{number}" for number in range(5)}


def test_a_summary_has_seen_what_the_tools_of_a_replaced_answer_did():
    history = History({"contextStrategy": COMPACTION, "compactionConfig": {"keepRecent": 0}})
    history.turn(words(600))
    history.send("Look it up.")
    history.say("", ("lookup", {}))
    history.run_tools("Xyzzy")
    result = history.records[-1]
    history.ask(c.Regenerate, OLGA, run=history.state.run.id)
    plan = plan_summary(history.select())
    assert "Xyzzy" in said(plan.prefix[-1].turns[0])
    done = history.compact(USELESS.model_copy(update={"goal": "Xyzzy"}), plan)
    assert done.through_seq < result.seq

    history.ask(c.Redact, OLGA, record=result.id)
    assert not any(b"Xyzzy" in record.to_json() for record in history.records)
    assert not history.state.summaries


def test_a_hosted_compaction_has_seen_the_instructions():
    history = History({"contextStrategy": COMPACTION})
    history.turn(words(600))
    [instructions] = history.ask(c.SetInstructions, APP, text="Xyzzy")
    assert plan_hosted(history.select()).pending.seen_seq == instructions.seq


def test_a_redacted_summary_takes_those_with_it_that_were_built_on_it():
    history = History({"contextStrategy": COMPACTION, "compactionConfig": {"keepRecent": 0}})
    for _ in range(4):
        history.turn(words(600))
    pieces = [history.compact(plan=plan_summary(history.select()).up_to(2)) for _ in range(3)]
    history.ask(c.Redact, OLGA, record=pieces[1].id)
    assert [bool(history.records[piece.seq - 1].summary) for piece in pieces] == [
        True,
        False,
        False,
    ]
    assert [ref.seq for ref in history.state.summaries] == [pieces[0].seq]


@pytest.mark.parametrize("cause", ["appends", "redaction", "exclusion", "edit"])
async def test_a_window_gathers_what_it_carries_without_holding_the_log(cause):
    history = History({"windowingConfig": {"maxMessages": 4}})
    messages = []
    for number in range(80):
        messages.append(history.send(f"About ORD-{number}."))
        await history.answer_from_newest()
    expected = [f"ORD-{number}" for number in range(80)]
    if cause == "appends":
        for _ in range(300):
            history.append("Nothing new.")
    elif cause == "redaction":
        history.ask(c.Redact, OLGA, record=messages[20].id)
        expected.remove("ORD-20")
    elif cause == "exclusion":
        history.configure({"selectiveExclusionConfig": {"excludeImages": True}})
    else:
        history.send("Instead.", supersedes=messages[-10].id)
        history.ask(c.Cancel, OLGA, run=history.state.run.id)
        expected = expected[:-10]
    history.append("One.")
    history.append("Two.")
    history.append("Three.")
    history.send("And now?")
    history.longest_read = 0
    selected = await history.answer_from_newest()
    assert selected.carried.identifiers == expected
    assert max(history.longest_read, len(selected.records)) < 200 < len(history.records) / 2


async def test_after_a_redaction_a_window_builds_on_the_last_call_before_that_record():
    history = History({"windowingConfig": {"maxMessages": 4}})
    for number in range(200):
        message = history.send(f"About ORD-{number}.")
        await history.answer_from_newest()
    history.ask(c.Redact, OLGA, record=message.id)
    history.send("And now?")
    history.records_read = 0
    await history.answer_from_newest()
    assert history.records_read < 200 < len(history.records) / 5
    history.send("And now?")
    history.ask(c.ClaimRun, AGENT, run=history.state.run.id)
    text = text_in(history.render().input)
    assert ("ORD-198" in text, "ORD-199" in text) == (True, False)
