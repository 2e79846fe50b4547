"""Whatever a provider objects to, the conversation goes on, with only that left out."""

import base64
import io
import json
import random
from datetime import timedelta

import pytest
from PIL import Image

from harness.model import (
    APIS,
    SUMMARY,
    Call,
    Hold,
    HttpError,
    Length,
    Raw,
    Say,
    Think,
    refusal,
    said_to,
)
from talkway import tool
from talkway.agent import bisection
from talkway.agent.providers import retries
from talkway.context.lookback import remembered
from talkway.context.spec import Learned
from talkway.conversation.internal import RecordModelCall
from tests.context.history import History, words
from tests.context.talking import answers, compacting, fill, overflow, seqs, summaries

POISON = "XYZZY-666"
NO = HttpError(400, body="Bad request.")


@tool()
async def fetch(poisoned: bool = False):
    """Fetches a page."""
    return f"A page with {POISON}." if poisoned else "A clean page."


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF_S", 0.001)


@pytest.fixture
async def join(start):
    async def join(**tables):
        node = await start([fetch], **tables)
        olga = await node.join("olga", "operator")
        olga.node = node
        return olga

    return join


def refuse_poison(model, reply=NO):
    model.refuse(lambda prompt: POISON in prompt.text and reply)


async def answered(peer, content, **fields):
    end = await peer.ask(content, **fields)
    assert end["outcome"] == "completed", end


async def costs_nothing(peer, model, content="And now?"):
    before = len(model.requests)
    await answered(peer, content)
    assert len(model.requests) == before + 1


def marked(peer, field, reason):
    call = peer.records("model-call")[-1]
    return seqs(r for each in call[field] if each["reason"] == reason for r in each["ranges"])


def noise(side):
    data = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.randbytes(3 * side * side)).save(data, "PNG")
    return data.getvalue()


async def upload(peer, data, media_type="image/png"):
    async with peer.node.http("olga", "operator") as http:
        path, headers = "/v1/conversations/c/files?name=f", {"content-type": media_type}
        return (await http.post(path, content=data, headers=headers)).raise_for_status().json()


def is_sent(model, data):
    return base64.b64encode(data).decode() in json.dumps(model.prompts[-1].body)


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        *((api, NO) for api in APIS),
        ("chat-completions", HttpError(403, body="<html>Blocked</html>")),
        ("chat-completions", Raw({"choices": [{"finish_reason": "content_filter: SAFETY"}]})),
        ("chat-completions", refusal("Can't parse 'context window'")),
        ("responses", Raw({"type": "error", "code": "invalid_prompt"})),
        ("chat-completions", HttpError(500)),
    ],
)
async def test_a_refused_message_is_found_left_out_and_remembered(join, model, api, reply):
    refuse_poison(model, reply)
    tables = {"model": {"api": api, "max_retries": 0}}
    olga = await join(**tables)
    for text in ("One.", "Two.", "Three."):
        await answered(olga, text)
    assert (await olga.ask(f"My context window is {POISON}"))["outcome"] == "failed"
    poisoned = olga.records("user-message")[-1]["seq"]
    await answered(olga, "Sorry.")
    assert all(text in model.prompts[-1].text for text in ("One.", "Two.", "Three.", "Sorry."))
    assert min(marked(olga, "omitted", "refused")) == poisoned
    assert olga.records("model-call")[-1]["withheld"] == [
        {"kind": "text", "seq": poisoned, "index": 0}
    ]
    await costs_nothing(await join(**tables), model)


async def test_several_offenders_of_every_kind_go_and_nothing_else(join, model):
    olga = await join()
    notes = await upload(olga, f"Notes: {POISON}".encode(), "text/plain")
    await answered(olga, [{"type": "text", "text": "Read this."}, notes])
    model.reply(Say(f"It says {POISON}."))
    await answered(olga, "Well?")
    model.reply(Call("fetch", {"poisoned": True}), Call("fetch"))
    await answered(olga, "Fetch both.")
    model.reply(Call("fetch", {"url": POISON}))
    await answered(olga, "Once more.")

    refuse_poison(model)
    await answered(olga, "Thanks.", context={"page": POISON})
    kinds = [item["kind"] for item in olga.records("model-call")[-1]["withheld"]]
    assert kinds == ["context", "file", "answer", "result", "answer"]
    text = model.prompts[-1].text
    for kept in ("Read this.", "Well?", "A clean page.", "Once more.", "It had called fetch"):
        assert kept in text
    assert olga.records("user-message")[0]["seq"] in marked(olga, "trimmed", "refused")
    await costs_nothing(olga, model)
    await answered(olga, "Here.", context={"page": "a" * len(POISON)})
    assert "a" * len(POISON) in model.prompts[-1].text


async def test_a_refused_result_does_not_end_its_run_or_run_its_tool_again(join, model):
    refuse_poison(model)
    olga = await join()
    model.reply(Think("Hm."), Call("fetch", {"poisoned": True}))
    await answered(olga, "Fetch it.")
    assert "refused" in model.prompts[-1].messages[-1].text
    assert len(olga.records("tool-started")) == 1


@pytest.mark.parametrize("max_messages", [1, 3])
async def test_what_is_refused_is_not_carried_on(join, model, max_messages):
    refuse_poison(model)
    olga = await join(context={"max_messages": max_messages})
    await olga.ask(f"About {POISON}")
    await answered(olga, "About ORD-17.")
    for number in range(4):
        await costs_nothing(olga, model, f"About ORD-10{number}.")
    assert "ORD-17" in model.prompts[-1].text


async def test_a_summariser_skips_the_line_that_it_is_refused(join, model):
    model.refuse(lambda prompt: prompt.model == "other" and POISON in prompt.text and NO)
    olga = await join(context=compacting(), summarizer={"name": "other"})
    await answered(olga, "My name is Olga.")
    await answered(olga, POISON)
    await fill(olga)
    await answered(olga, overflow())
    assert olga.records("compaction-completed")
    read = "".join(prompt.text for prompt in summaries(model))
    assert all(text in read for text in ("My name is Olga.", "old0.", "old1."))


async def test_a_summary_that_is_refused_loses_only_its_offending_entry(join, model):
    olga = await join(context=compacting())
    model.reply(Say(json.dumps(SUMMARY | {"state": ["Olga is in Oslo.", POISON]})), json=True)
    refuse_poison(model)
    for mark in ("first", "second", "third"):
        await fill(olga, mark)
    assert len(olga.records("compaction-completed")) > 1
    assert "Olga is in Oslo." in summaries(model)[1].text


async def test_a_summariser_gets_past_any_number_of_offenders(join, model):
    model.refuse(lambda prompt: prompt.model == "other" and POISON in prompt.text and NO)
    olga = await join(context=compacting(), summarizer={"name": "other"})
    await olga.ok("append-message", content="Hello.")
    for number in range(60):
        await olga.ok("append-message", content=f"{POISON * (number % 2)} {words(40)}")
    await answered(olga, "Hello.")
    assert olga.records("compaction-completed")
    assert len(model.requests) < 100


async def test_a_summarisers_trials_leave_the_input_its_room(join, model):
    model.windows["other"] = 16_384
    model.refuse(lambda prompt: prompt.model == "other" and POISON in prompt.text and NO)
    summarizer = {"name": "other", "context_window": 16_384}
    olga = await join(context=compacting(), summarizer=summarizer)
    await olga.ok("append-message", content=POISON)
    for _ in range(4):
        await olga.ok("append-message", content=words(1700))
    await answered(olga, "Hello.")
    asked = [prompt for prompt in [*model.prompts, *model.objections] if prompt.model == "other"]
    assert any(not prompt.wants_json and prompt.tokens > 4000 for prompt in asked)
    assert max(prompt.tokens + prompt.output_limit for prompt in asked) <= 16_384


async def test_a_summariser_that_refuses_everything_still_fails_the_message(join, model):
    model.refuse(lambda prompt: prompt.model == "other" and NO)
    olga = await join(context=compacting(), summarizer={"name": "other"})
    await fill(olga)
    assert await olga.refused("send-message", content=overflow()) == "compaction_failed"
    assert len(model.objections) == 4


async def test_a_summarisers_dialect_costs_no_message(join, model):
    olga = await join(context=compacting(), summarizer={"name": "deepseek-chat"})
    await fill(olga)
    await answered(olga, overflow())
    assert summaries(model)[0].body["response_format"] == {"type": "json_object"}


@pytest.mark.parametrize("api", APIS)
async def test_stale_signatures_go_and_the_turns_stay(join, model, api):
    olga = await join(model={"api": api})
    for _ in range(2):
        model.reply(Think("Hm."), Call("fetch"))
        await answered(olga, "Fetch it.")
    model.refuse(lambda prompt: any(message.signatures for message in prompt.messages) and NO)
    await answered(olga, "Thanks.")
    assert model.prompts[-1].text.count("A clean page.") == 2
    await costs_nothing(olga, model)


async def test_a_stop_before_the_first_token_wedges_no_strict_template(join, model):
    olga = await join(
        model={"name": "gemma"}, agent={"instructions": "Be brief."}, context={"max_messages": 4}
    )
    model.reply(hold := Hold())
    run = (await olga.ok("send-message", content="About ORD-17."))["run"]
    await hold.reached.wait()
    await olga.ok("cancel", run=run)
    await olga.record("run-ended")
    await answered(olga, "Hello?", context={"page": "/cart"})
    assert "ORD-17" in said_to(model)[0]
    for _ in range(3):
        await costs_nothing(olga, model)


@pytest.mark.parametrize("strategy", ["windowing", "compaction"])
@pytest.mark.parametrize("reply", [refusal("the input is too long for this model"), NO])
async def test_a_smaller_window_is_learned_whatever_the_words(join, model, strategy, reply):
    olga = await join(context={"strategy": strategy}, summarizer={"name": "large"})
    for number in range(8):
        await answered(olga, overflow(number))
    model.refuse(lambda prompt: prompt.model == "mock" and prompt.tokens > 1500 and reply)
    await answered(olga, "Short.")
    assert "7. lor" in answers(model)[-1].text or strategy == "compaction"
    assert "withheld" not in olga.records("model-call")[-1]
    refusals = {len(model.objections)}
    for number in range(12):
        await answered(olga, f"{number} {words(200)}")
        refusals.add(len(model.objections))
    assert len(refusals) <= 3  # Each guess is 60% of the last.


async def test_long_instructions_leave_history_its_share_of_a_smaller_window(join, model):
    model.refuse(lambda prompt: prompt.tokens > 4000 and refusal("The prompt is too long."))
    olga = await join(agent={"instructions": words(2700)})
    for number in range(12):
        await answered(olga, f"{number}. {words(150)}")
    assert model.objections
    assert "10. lor" in model.prompts[-1].text


async def test_a_route_that_fails_twice_by_chance_costs_no_history(join, model):
    olga = await join()
    await answered(olga, "One.")
    for reply in (NO, Say("Hi"), NO, NO):
        model.reply(reply)
    await answered(olga, "Two.")
    assert said_to(model)[0] == "One."
    assert "withheld" not in olga.records("model-call")[-1]


def test_what_was_learned_is_tried_again_after_a_days_pause():
    history = History()
    history.send("One.")
    account = history.render(learned=Learned(shrunk_to=500)).account
    history.do(RecordModelCall(history.claim(), account, history.state.seq))
    history.say("Fine.")
    last = history.records.pop()
    for pause, shrunk_to in ((timedelta(hours=23), 500), (timedelta(hours=25), None)):
        records = [*history.records, last.model_copy(update={"at": last.at + pause})]
        assert remembered(records, history.spec()).shrunk_to == shrunk_to


async def test_one_refused_message_leaves_hosted_compaction_on_for_the_others(join, model):
    refuse_poison(model)
    hosted = {"api": "responses", "hosted_compaction": True}
    olga = await join(model=hosted, context=compacting(method="hosted-inline"))
    assert (await olga.ask(POISON))["error"]["code"] == "provider_refused"
    await answered(await olga.node.join("ada", conversation="d"), "Hello.")
    assert "context_management" in model.requests[-1]
    await answered(olga, "Sorry.")


async def test_another_model_starts_afresh(join, model):
    model.refuse(lambda prompt: prompt.model == "mock" and POISON in prompt.text and NO)
    olga = await join()
    await olga.ask(POISON)
    await answered(olga, "Sorry.")
    await answered(await join(model={"name": "another"}), "Again.")
    assert POISON in model.prompts[-1].text


@pytest.mark.parametrize("reply", [NO, HttpError(413), HttpError(500, body="failed to load image")])
async def test_a_refused_picture_hides_no_other(join, model, reply):
    before, bad, after = noise(20), noise(60), noise(30)
    marker = base64.b64encode(bad).decode()
    model.refuse(lambda prompt: marker in json.dumps(prompt.body) and reply)
    olga = await join()
    await answered(olga, [await upload(olga, before)])
    await answered(olga, [await upload(olga, bad)])
    assert marked(olga, "trimmed", "refused") >= {olga.records("user-message")[-1]["seq"]}
    await costs_nothing(olga, model, [await upload(olga, after)])
    assert [is_sent(model, each) for each in (before, bad, after)] == [True, False, True]


async def test_a_limit_on_the_body_sheds_old_pictures_and_no_words(join, model):
    model.refuse(lambda prompt: len(json.dumps(prompt.body)) > 100_000 and HttpError(413))
    olga, photos = await join(), [noise(100) for _ in range(6)]
    for number, photo in enumerate(photos):
        await answered(
            olga, [{"type": "text", "text": f"Photo {number}."}, await upload(olga, photo)]
        )
    assert len(model.objections) == 1
    assert [is_sent(model, photo) for photo in photos] == [False] * 4 + [True] * 2
    assert all(f"Photo {number}." in model.prompts[-1].text for number in range(6))
    assert marked(olga, "trimmed", "too-large") == {
        message["seq"] for message in olga.records("user-message")[:4]
    }


@pytest.mark.parametrize("says", ["At most 3 image(s) may be provided.", "The prompt is too long."])
async def test_too_many_pictures_cost_neither_words_nor_the_requests_own(join, model, says):
    model.refuse(lambda prompt: sum(len(m.media) for m in prompt.messages) > 3 and refusal(says))
    olga, pair = await join(), [noise(60), noise(60)]
    await answered(olga, "My name is Olga.")
    for _ in range(4):
        await answered(olga, [await upload(olga, noise(10))])
    await answered(olga, [await upload(olga, photo) for photo in pair])
    assert all(is_sent(model, photo) for photo in pair)
    assert "My name is Olga." in model.prompts[-1].text


async def test_the_search_is_bounded_and_the_turn_is_answered(join, model, monkeypatch):
    monkeypatch.setattr(bisection, "MOST_TRIALS", 4)
    olga = await join()
    for number in range(40):
        await olga.ok("append-message", content=f"{number} {POISON}")
    refuse_poison(model)
    await answered(olga, "Hello.")
    assert len(model.requests) < 30


async def test_an_outage_or_a_refusal_of_everything_is_held_against_no_message(join, model):
    olga = await join(model={"max_retries": 0})
    await answered(olga, "One.")
    for replies in ([NO, NO], [NO, Say("Hi"), HttpError(503)], [NO]):
        await olga.ok("append-message", content="Noted.")
        for reply in [NO, *replies]:  # The first is for the roles, which don't alternate.
            model.reply(reply)
        await olga.ask("Two.")
    await costs_nothing(olga, model)
    assert "withheld" not in olga.records("model-call")[-1]


async def test_a_search_sends_nothing_that_was_redacted_meanwhile(join, model):
    olga = await join()
    await answered(olga, "My card is 4111-1111.", id="card")
    await olga.ok("append-message", content=POISON)
    refuse_poison(model)
    model.reply(hold := Hold())
    await olga.ok("send-message", content="Hello.")
    await hold.reached.wait()
    await olga.ok("redact", record="card")
    sent = len(model.requests)
    hold.release()
    await olga.until(lambda: len(olga.records("run-ended")) == 2)
    assert olga.records("run-ended")[-1]["outcome"] == "completed"
    assert "4111-" not in json.dumps(model.requests[sent:])


@pytest.mark.parametrize("api", APIS)
async def test_an_answer_that_was_cut_off_before_it_began_fails(join, model, api):
    olga = await join(model={"api": api})
    model.reply(Think("Hm."), Say("\n"), Length())
    assert (await olga.ask("Hard?"))["error"]["code"] == "output_limit_reached"
    model.reply(Say("It is"), Length())
    await answered(olga, "Easy?")
