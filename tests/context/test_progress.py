"""A compaction keeps what it has finished, and a redaction ends only what may repeat it."""

import asyncio
import itertools
import json
import re

import pytest

from harness.model import SUMMARY, Hold, HttpError, NoUsage, ReportUsage, Say
from talkway.agent.inputs import backlog, reading
from talkway.context.planning import plan_hosted
from talkway_store import Key
from tests.context.history import COMPACTION, History
from tests.context.talking import answers, compacting, fill, overflow, seqs, summaries
from tests.context.test_hosted import HOSTED
from tests.files.uploading import upload

MARK = re.compile(r"\bold\d+\b")
SMALL = {"name": "small", "context_window": 2400, "max_output_tokens": 200, "max_retries": 0}
GOOD = Say(json.dumps(SUMMARY), "")


def marks(first, end):
    return [f"old{number}" for number in range(first, end)]


def marks_read(prompts):
    """Each time that a summariser was given a message."""
    return [mark for prompt in prompts for mark in MARK.findall(prompt.text)]


async def pile_up(peer, count):
    for mark in marks(0, count):
        await peer.ok("append-message", id=mark, content=overflow(mark))


async def caught_up(peer):
    """Waits for the last piece."""
    await peer.until(
        lambda: [r for r in peer.records("compaction-completed") if "partial" not in r]
    )


async def test_a_redaction_of_the_newest_message_keeps_every_summary(start, model):
    olga = await (await start(context=compacting())).join("olga", "operator")
    for mark in marks(0, 20):
        await olga.ask(overflow(mark), id=mark)
    newest, asked = olga.records("compaction-completed")[-1], len(summaries(model))
    await olga.ok("redact", record="old19")
    await olga.ask("And now?")
    assert olga.records("model-call")[-1]["compaction"] == newest["compaction"]
    assert len(summaries(model)) == asked


@pytest.mark.parametrize("turn", [8, 30, 55])
async def test_an_older_redaction_falls_back_on_a_summary_from_before_it(start, model, turn):
    def repeat(prompt):
        return Say(json.dumps(SUMMARY | {"state": sorted(set(MARK.findall(prompt.text)))}), "")

    model.respond(repeat, json=True)
    node = await start(context=compacting())
    olga = await node.join("olga", "operator")
    for mark in marks(0, 60):
        await olga.ask(overflow(mark), id=mark)
    asked, erased = len(model.prompts), f"old{turn}"
    await olga.ok("redact", record=erased)
    await olga.ask("And now?")

    later = model.prompts[asked:]
    assert set(marks_read(later[-1:])) == set(marks(0, 60)) - {erased}
    assert erased not in marks_read(later)
    assert f"{erased}." not in json.dumps(await node.records())
    texts = [[r.get("summary"), r.get("carried")] for r in await node.records()]
    assert erased not in MARK.findall(json.dumps(texts))
    again = [int(n) for prompt in later for n in re.findall(r"old(\d+)\. lor", prompt.text)]
    assert turn - min(again) <= 3 + (60 - turn) // 4


async def test_no_summary_has_seen_a_note(start, model):
    node = await start(context=compacting())
    olga = await node.join("olga", "operator")
    await olga.ok("add-note", id="note", content="For operators.")
    await fill(olga)
    await olga.ask(overflow())
    await olga.ok("redact", record="note")
    await olga.ask("And now?")
    assert SUMMARY["goal"] in answers(model)[-1].text
    assert len(summaries(model)) == 1


async def test_a_pending_compaction_outlasts_a_redaction_of_what_it_does_not_read(start, model):
    olga = await (await start(context=compacting(mode="async"))).join("olga", "operator")
    await fill(olga)
    model.reply(hold := Hold(), GOOD, json=True)
    await olga.ask(overflow(), id="new")
    await olga.ok("redact", record="new")
    assert not olga.records("compaction-failed")
    hold.release()
    assert (await olga.record("compaction-completed"))["summary"] == SUMMARY


@pytest.mark.parametrize("fault", ["error", "stale"])
async def test_every_attempt_gets_further(start, model, fault):
    def every_third_fails(prompt, count=itertools.count(1)):  # noqa: B008
        return GOOD if next(count) % 3 else HttpError(500) if fault == "error" else Hold()

    model.respond(every_third_fails, model="small")
    context = compacting(stale_after_s=1 if fault == "stale" else 600)
    olga = await (await start(context=context, summarizer=SMALL)).join("olga", "operator")
    await pile_up(olga, 18)
    replies = []
    while len(replies) < 8 and "ack" not in replies:
        replies.append((await olga.call("send-message", content="Go."))["type"])
    assert replies[0] == "error"
    assert replies[-1] == "ack"
    assert {r["error"]["code"] for r in olga.records("compaction-failed")} == {
        "stale" if fault == "stale" else "provider_unavailable"
    }


async def test_pieces_that_take_too_long_get_smaller(start, model):
    model.respond(lambda prompt: Hold() if len(MARK.findall(prompt.text)) > 9 else GOOD, json=True)
    context = compacting(threshold_tokens=6000, stale_after_s=1)
    olga = await (await start(context=context)).join("olga", "operator")
    await pile_up(olga, 14)
    assert await olga.refused("send-message", content="Go.") == "compaction_failed"
    assert (await olga.ask("Go."))["outcome"] == "completed"


@pytest.mark.parametrize("how", ["stale", "timeout"])
async def test_half_of_what_was_too_slow_is_the_size_of_all_later_pieces(start, model, how):
    model.respond(lambda prompt: Hold() if len(marks_read([prompt])) > 1 else GOOD, model="small")
    context = compacting(stale_after_s=1 if how == "stale" else 600)
    summarizer = SMALL | {"timeout_s": 1 if how == "timeout" else 120}
    olga = await (await start(context=context, summarizer=summarizer)).join("olga", "operator")
    await pile_up(olga, 14)
    assert await olga.refused("send-message", content="Go.") == "compaction_failed"
    assert (await olga.ask("Go."))["outcome"] == "completed"
    [failed] = olga.records("compaction-failed")
    pieces = olga.records("compaction-completed")
    assert {piece["pieceLimit"] for piece in pieces} == {failed["pieceTokens"] // 2}
    assert len(pieces) > 10

    await olga.ask(overflow())
    await fill(olga, "later")
    assert "pieceLimit" not in olga.records("compaction-completed")[-1]


async def test_an_outage_leaves_the_size_of_a_piece_alone(start, model):
    model.reply(HttpError(503), model="small")
    olga = await (await start(context=compacting(), summarizer=SMALL)).join("olga", "operator")
    await pile_up(olga, 6)
    assert await olga.refused("send-message", content="Go.") == "compaction_failed"
    assert "pieceLimit" not in await olga.record("compaction-failed")


async def test_compact_reads_less_after_it_went_stale(start, model):
    model.reply(Hold(), json=True)
    olga = await (await start(context=compacting(stale_after_s=1))).join("olga", "operator")
    await pile_up(olga, 10)
    await olga.ok("compact")
    await olga.record("compaction-failed")
    await olga.ok("compact")
    await caught_up(olga)
    slow, second, *_ = (len(marks_read([prompt])) for prompt in summaries(model))
    assert second <= slow // 2


def test_a_hosted_piece_is_cut_to_the_learned_size():
    history = History({"contextStrategy": COMPACTION})
    for _ in range(8):
        history.turn(overflow())
    whole = plan_hosted(history.select()).first_piece(None, None, 0).pending
    half = plan_hosted(history.select()).first_piece(None, whole.piece_tokens // 2, 0).pending
    assert (whole.partial, half.partial) == (None, True)
    assert 0 < half.piece_tokens <= whole.piece_tokens // 2


async def test_a_piece_that_reports_nothing_is_charged_its_own_size(start, model):
    model.reply(Hold(), model="small")
    model.respond(lambda prompt: [GOOD, NoUsage()], model="small")
    budgets = [{"per": "conversation", "tokens": 25_000}]
    node = await start(context=compacting(stale_after_s=1), summarizer=SMALL, budgets=budgets)
    olga = await node.join("olga", "operator")
    await pile_up(olga, 30)
    assert await olga.refused("send-message", content="Go.") == "compaction_failed"
    assert (await olga.ask("Go."))["outcome"] == "completed"


@pytest.mark.parametrize("change", ["unread", "read", "regenerate"])
async def test_compact_goes_on_after_a_change(start, model, change):
    context = compacting(mode="async", threshold_tokens=100_000)
    olga = await (await start(context=context, summarizer=SMALL)).join("olga", "operator")
    await pile_up(olga, 12)
    ended = await olga.ask("Go.")
    model.reply(GOOD, model="small")
    model.reply(hold := Hold(), GOOD, model="small")
    await olga.ok("compact")
    await hold.reached.wait()
    if change == "regenerate":
        await olga.ok("regenerate", run=ended["run"])
    else:
        await olga.ok("redact", record="old9" if change == "unread" else "old0")
    hold.release()
    await caught_up(olga)
    codes = [record["error"]["code"] for record in olga.records("compaction-failed")]
    assert codes == {"unread": [], "read": ["redacted"], "regenerate": ["superseded"]}[change]


@pytest.mark.usefixtures("short_stretches")
async def test_a_window_carries_what_a_backlog_had_left_out(start, model):
    model.respond(lambda prompt: HttpError(401), json=True)
    limits = {"context_window": 4000, "max_output_tokens": 200}
    node = await start(context=compacting(mode="async"), model=limits)
    olga = await node.join("olga", "operator")
    await olga.ok("append-message", content="It is ORD-4711.")
    await pile_up(olga, 100)
    await olga.ask("Go.")
    await olga.ok("configure", settings={"contextStrategy": "CONTEXT_STRATEGY_WINDOWING"})
    await olga.ask("Go.")
    assert "ORD-4711" in answers(model)[-1].text


async def test_two_sends_that_wait_share_the_pieces(start, model):
    tables = {"context": compacting(), "model": {"context_window": 4000, "max_output_tokens": 200}}
    node = await start(**tables)
    ada, tab = await node.join("ada"), await node.join("ada")
    await pile_up(ada, 40)
    await asyncio.gather(*(peer.ok("send-message", content="Go.") for peer in (ada, tab)))
    await ada.record("run-ended")
    read = marks_read(summaries(model))
    assert read == marks(0, len(read))
    assert len(read) >= 38


async def test_a_node_that_stops_loses_one_piece(start, model):
    tables = {"context": compacting(), "summarizer": SMALL, "runs": {"lease_s": 1}}
    olga = await (await start(**tables)).join("olga", "operator")
    await pile_up(olga, 12)
    for step in (GOOD, GOOD, hold := Hold()):
        model.reply(step, model="small")
    await olga.ok("compact")
    await hold.reached.wait()
    olga = await (await start(**tables)).join("olga", "operator")
    assert (await olga.ask("Go."))["outcome"] == "completed"
    _, _, lost, again, *_ = summaries(model)
    assert again.text == lost.text


@pytest.mark.usefixtures("short_stretches")
@pytest.mark.parametrize("how", ["sync", "async", "compact"])
async def test_a_long_log_is_read_in_stretches_and_summarised_once(start, model, monkeypatch, how):
    held = []

    def select(records, *more):
        held.append(sum(record.kind == "user-message" for record in records))
        return real(records, *more)

    real = reading.select
    monkeypatch.setattr(reading, "select", select)
    context = compacting(mode="async" if how == "async" else "sync")
    limits = {"context_window": 4000, "max_output_tokens": 200}
    node = await start(context=context, model=limits, summarizer={"context_window": 100_000})
    olga = await node.join("olga", "operator")
    await pile_up(olga, 120)
    await (olga.ok("compact") if how == "compact" else olga.ask("Go."))
    await caught_up(olga)
    await olga.ask("And now?")

    said = (re.findall(r"(old\d+)\. lor", p.text) for p in (*summaries(model), answers(model)[-1]))
    assert list(itertools.chain(*said)) == marks(0, 120)
    assert max(held) < 70
    assert not olga.records("compaction-failed")
    if how == "sync":
        assert all(not call["omitted"] for call in olga.records("model-call"))


@pytest.mark.parametrize("strategy", ["compaction", "windowing"])
@pytest.mark.parametrize("what", ["files", "texts"])
async def test_large_messages_are_held_a_few_at_a_time(start, model, monkeypatch, what, strategy):
    held = []

    async def with_references(source, records, spec, **options):
        held.append(sum(record.kind == "user-message" for record in records))
        return await real(source, records, spec, **options)

    real = reading.with_references
    for module in (reading, backlog):
        monkeypatch.setattr(module, "with_references", with_references)
    limits = {"context_window": 16_000, "max_output_tokens": 200}
    node = await start(context={"strategy": strategy}, model=limits)
    ada = await node.join("ada")
    await ada.ok("append-message", content="Hello.")
    for number in range(24):
        text = f"old{number}. ORD-{number} " + "lorem ipsum " * 4000
        file = what == "files" and await upload(node, text.encode(), "text/plain", "a.txt")
        await ada.ok("append-message", content=[file] if file else text)
    assert (await ada.ask("Go."))["outcome"] == "completed"
    assert max(held) <= 12
    assert "ORD-0" in answers(model)[-1].text
    assert set(marks_read(model.prompts)) >= set(marks(0, 24) if strategy == "compaction" else [])


@pytest.mark.usefixtures("short_stretches")
async def test_meanwhile_an_input_has_the_summary_so_far_and_says_what_it_lacks(start, model):
    limits = {"context_window": 4000, "max_output_tokens": 200}
    node = await start(context=compacting(mode="async"), model=limits)
    olga = await node.join("olga", "operator")
    await pile_up(olga, 150)
    for step in (GOOD, hold := Hold()):
        model.reply(step, json=True)
    await olga.ask("Go.")
    await hold.reached.wait()
    await olga.ask("And now?")

    call, piece = olga.records("model-call")[-1], await olga.record("compaction-completed")
    assert SUMMARY["goal"] in answers(model)[-1].text
    assert call["summarized"] == [[1, piece["throughSeq"]]]
    [window] = call["omitted"]
    assert window["ranges"] == [[piece["throughSeq"] + 1, min(seqs(call["shown"])) - 1]]
    async with type(node.gateway)(node.gateway.settings).inspecting() as inputs:
        assert (await inputs.preview(Key("", "c"))).selected.records[0].seq > 75


@pytest.mark.usefixtures("short_stretches")
@pytest.mark.parametrize("is_offered", [True, False])
@pytest.mark.parametrize("method", ["hosted-endpoint", "hosted-inline"])
async def test_a_long_log_is_caught_up_with_under_a_hosted_method(start, model, method, is_offered):
    model.hosted = is_offered
    limits = {"context_window": 4000, "max_output_tokens": 200}
    node = await start(context=compacting(method=method), model=HOSTED | limits)
    olga = await node.join("olga", "operator")
    await pile_up(olga, 100)
    assert (await olga.ask("Go."))["outcome"] == "completed"
    assert not olga.records("model-call")[-1]["omitted"]
    assert set(re.findall(r"(old\d+)\. lor", json.dumps(model.requests))) == set(marks(0, 100))
    assert bool(summaries(model)) == (method == "hosted-inline" or not is_offered)


async def test_the_pieces_of_compact_count_for_its_sender_and_end_with_their_budget(start, model):
    model.respond(lambda prompt: [GOOD, ReportUsage(30_000)], model="small")
    budgets = [{"per": "user", "every": "month", "tokens": 50_000}]
    node = await start(context=compacting(), summarizer=SMALL, budgets=budgets)
    ada = await node.join("ada")
    await pile_up(ada, 12)
    olga = await node.join("olga", "operator")
    await olga.ok("compact")
    await olga.record("compaction-completed", nth=2)
    assert await olga.refused("compact") == "budget_exceeded"

    model.respond(lambda prompt: GOOD, model="small")
    assert (await ada.ask("Go."))["outcome"] == "completed"
    askers = [record["author"]["id"] for record in olga.records("compaction-started")]
    assert (askers[:2], askers.count("olga")) == (["olga", "olga"], 2)
