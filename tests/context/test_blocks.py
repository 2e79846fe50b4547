"""What a `model-call` records of the input beside the log's own records."""

import pytest

from harness.model import SUMMARY, refusal
from tests.context.talking import answers, compacting, fill, overflow, seqs


async def calls_of(node):
    return [record for record in await node.records() if record["kind"] == "model-call"]


async def remember(node, name, text):
    async with node.http("shop", "app") as http:
        (await http.put(f"/v1/memory/shop/{name}", json={"text": text})).raise_for_status()


async def with_memory(node):
    app = await node.join("shop", "app")
    await app.ask("Hello")
    await app.ok("configure", settings={"memoryScopes": ["shop"]})
    return app


async def test_a_text_is_stored_once_and_again_when_it_changes(start):
    node = await start(agent={"instructions": "Be brief."})
    app = await with_memory(node)
    for plan in ("Gold", "Gold", "Silver"):
        await remember(node, "plan", plan)
        await app.ask("And now?")

    none, first, same, changed = await calls_of(node)
    instructions = {"kind": "instructions"}
    assert (none["blocks"], "carried" in none) == ([instructions], False)
    assert first["carried"]["texts"] == {"memory": '{"shop": {"plan": "Gold"}}'}
    assert same["blocks"] == [instructions, {"kind": "memory", "textSeq": first["seq"]}]
    assert "carried" not in same
    assert changed["carried"]["texts"] == {"memory": '{"shop": {"plan": "Silver"}}'}


@pytest.mark.parametrize("record_bytes", [2048, 8192])
async def test_a_text_that_no_record_holds_never_fails_a_run(start, model, record_bytes):
    node = await start(limits={"record_bytes": record_bytes})
    app = await with_memory(node)
    for number in range(3):
        await remember(node, f"n{number}", '"😀' * 2000)
    assert (await app.ask("And now?"))["outcome"] == "completed"

    call = (await calls_of(node))[-1]
    if record_bytes == 2048:
        assert "blocks" not in call
    else:
        assert {"kind": "memory", "shortened": True} in call["blocks"]
        assert call["carried"]["texts"]["memory"] in model.prompts[-1].text


async def test_instructions_that_were_replaced_are_not_shown(start):
    node = await start()
    app = await node.join("shop", "app")
    await app.ask("Hello")
    old, new = [(await app.ok("set-instructions", text=text))["seq"] for text in ("Old", "New")]
    await app.ask("And now?")

    call = (await calls_of(node))[-1]
    assert seqs(call["shown"]) & {old, new} == {new}
    assert {"reason": "superseded", "ranges": [[old, old]]} in call["omitted"]


async def test_a_summary_that_was_refused_stands_in_for_nothing(start, model):
    node = await start(context=compacting())
    ada = await node.join("ada")
    await fill(ada)
    model.refuse(lambda p: not p.wants_json and SUMMARY["goal"] in p.text and refusal("No."))
    assert (await ada.ask(overflow()))["outcome"] == "completed"

    call = (await calls_of(node))[-1]
    assert SUMMARY["goal"] not in answers(model)[-1].text
    assert call["summarized"] == []
    assert "summary" not in [block["kind"] for block in call["blocks"]]
    assert "refused" in [omission["reason"] for omission in call["omitted"]]
