"""What a user would plainly expect to come back, in the harder cases."""

import itertools

import pytest

from harness.model import Call, Hold, HttpError, Say
from talkway.data import upkeep
from tests.context.history import words
from tests.recall.chatting import (
    FACT,
    LABEL,
    QUESTION,
    append,
    block_in,
    both,
    chatter,
    on_sqlite,
    recalled,
    upload,
)


def text(words):
    return {"type": "text", "text": words}


async def small(indexed, model, tokens, **context):
    model.context_window = tokens
    return await indexed(context, model={"context_window": tokens, "max_output_tokens": 200})


async def test_a_long_request_finds_what_its_short_form_does(indexed, settle, model):
    node = await indexed()
    ada = await node.join("ada")
    await append(ada, [FACT, "我们星期四晚上部署。"])
    await chatter(ada, 10)
    await settle(node)
    unknown = ["".join(letters) * 2 for letters in itertools.permutations("qxzjvk", 4)]
    assert FACT in await recalled(ada, model, " ".join([*unknown, QUESTION]))
    assert FACT in await recalled(ada, model, " ".join([QUESTION, *unknown]))
    preamble = "".join(map(chr, range(0x5000, 0x5400)))
    assert "星期四" in await recalled(ada, model, f"{preamble}什么时候部署")


async def test_a_large_file_hides_nothing_before_it_and_is_found_by_its_name(indexed, model):
    node = await indexed({"recall_tokens": 1000})
    ada = await node.join("ada")
    await append(ada, [FACT])
    await chatter(ada, 250)
    file = await upload(node, f"It begins here. {words(200_000)}", "runbook.txt")
    await ada.ok("append-message", content=[file])
    await chatter(ada, 4)
    await upkeep.finish(node.gateway.store)
    assert all(FACT in found for found in await both(ada, model, "deploy backups"))
    assert "It begins here." in await recalled(ada, model, "Summarise the runbook")


@on_sqlite
async def test_a_message_that_waited_recalls_what_was_written_meanwhile(indexed, model):
    node = await indexed({"max_messages": 2})
    ada = await node.join("ada")
    model.reply(hold := Hold(), Call("order"))
    await ada.ok("send-message", content="Look it up.")
    await hold.reached.wait()
    await ada.ok("send-message", content="Which carrier?")
    hold.release()
    await ada.record("run-ended", nth=2)
    assert "Zephyr" in block_in(model.prompts[-1])


@on_sqlite
async def test_only_what_the_input_has_of_the_same_text_counts_as_seen(indexed, model):
    node = await small(indexed, model, 4000, recall_tokens=1000)
    ada = await node.join("ada")
    short = await upload(node, "Seats are by the window.", "seats.txt")
    await append(ada, ["How many seats?", "12", [short], [short]])
    await chatter(ada, 6)
    await ada.ok("append-message", content=[await upload(node, f"Page 12 {words(9000)}")])
    block = await recalled(ada, model, "Which seats?")
    assert ('"ada": 12\n' in block, block.count("by the window")) == (True, 1)
    await ada.ask([text("Which seats?"), short])
    assert model.prompts[-1].text.count("by the window") == 1


@on_sqlite
@pytest.mark.parametrize("strategy", ["windowing", "none"])
async def test_blank_lines_count_towards_the_budget(indexed, model, strategy):
    node = await small(indexed, model, 4000, recall_tokens=2000, strategy=strategy)
    ada = await node.join("ada")
    file = await upload(node, "".join(f"Gasket {number}" + "\n" * 300 for number in range(400)))
    assert 0 < len(await recalled(ada, model, [text("Gasket 200?"), file])) / 4 <= 2000


@on_sqlite
async def test_under_none_it_gives_way_to_a_provider_that_takes_less(indexed, model):
    node = await small(indexed, model, 8000, recall_tokens=4000, strategy="none")
    model.context_window = 5000
    ada = await node.join("ada")
    file = await upload(node, "".join(f"Gasket {number} is tight. " for number in range(9000)))
    assert await recalled(ada, model, [text("Gasket 4000?"), file]) == ""
    assert await recalled(ada, model, "And now?") == ""
    assert len(model.rejections) == 1
    model.rejections.clear()


@on_sqlite
async def test_in_a_small_window_too_the_prefix_lasts(indexed, model):
    node = await small(indexed, model, 4000, recall_tokens=2000, max_messages=100)
    ada = await node.join("ada")
    file = await upload(node, "".join(f"Gasket {number} is tight. " for number in range(2000)))
    await ada.ok("append-message", content=[file])
    for question in ("Gasket 900?", "And how tight is the gasket 1000, then?"):
        model.reply(Call("order"))
        await ada.ask(question)
    first, step, second, _ = (prompt.text for prompt in model.prompts)
    assert LABEL in first
    assert step.startswith(first)
    assert second.startswith(first.partition(LABEL)[0])


@on_sqlite
async def test_a_message_that_the_provider_refused_stays_out(indexed, model):
    node = await indexed()
    ada = await node.join("ada")
    await append(ada, ["The deploy needs a ticket.", FACT])
    model.refuse(lambda prompt: HttpError(400) if "Thursday" in prompt.text else None)
    model.reply(Say("Hello."))
    await ada.ask("Hello.")
    refusals = len(model.objections)
    await chatter(ada, 60)
    await ada.ask("Hello.")
    assert "needs a ticket" in await recalled(ada, model)
    assert len(model.objections) == refusals
