"""`recall_tokens`, through a gateway."""

import asyncio
import itertools
import json
import re
import sys

import pytest

from harness.gateway import SECRET, environment_of
from harness.model import APIS, Call, HttpError, Say, Think
from talkway.data import upkeep
from tests.context.history import words
from tests.context.talking import answers, seqs
from tests.recall.chatting import (
    FACT,
    LABEL,
    QUESTION,
    SMALL_WINDOW,
    append,
    block_in,
    chatter,
    on_sqlite,
    recalled,
    upload,
)


async def test_what_left_the_window_comes_back_as_data_before_the_request(indexed, settle, model):
    node = await indexed()
    ada, olga = await node.join("ada", name="Ada"), await node.join("olga", "operator")
    model.reply(Say("Noted: deploys follow the backups."))
    await ada.ask(FACT, id="fact")
    assert LABEL not in model.prompts[-1].text
    await olga.ok("hand-over", to="human")
    await olga.ok("reply", content="I will watch the deployment.")
    await olga.ok("hand-over", to="agent")
    await chatter(ada, 60)
    await settle(node)
    lines = (await recalled(ada, model)).splitlines()

    fact = olga.records(id="fact")[0]
    assert re.fullmatch(rf"\[\w{{3}} {fact['at'][:10]}\]", lines[2])
    assert lines[3:6] == [
        f'user "Ada": {FACT}',
        "assistant: Noted: deploys follow the backups.",
        'operator "olga": I will watch the deployment.',
    ]
    prompt = model.prompts[-1]
    assert re.search(rf"number 59\.\s+{LABEL}.*</talkway-data>\s+When", prompt.text, re.S)
    assert "Thursday" not in prompt.system
    call = await olga.record("model-call", nth=2)
    assert fact["seq"] in seqs(call["recalled"]) <= seqs(call["omitted"][0]["ranges"])
    assert "Thursday" not in json.dumps(call)


@on_sqlite
async def test_configure_turns_it_on_and_bounds_it(indexed, model):
    node = await indexed({"recall_tokens": 0, "recall_tool": False})
    ada = await node.join("ada", "app")
    await append(ada, (f"Deploy {number} is planned for day {number}." for number in range(80)))
    assert await recalled(ada, model) == ""
    assert [tool["name"] for tool in model.prompts[-1].tools] == ["order", "refund"]
    for tokens in (100, 600):
        await ada.ok("configure", settings={"recallTokens": tokens})
        assert tokens * 0.7 < len(await recalled(ada, model)) / 4 < tokens
    assert await ada.refused("configure", settings={"recallTokens": -1}) == "invalid"


async def test_results_and_passages_of_files_come_back(indexed, settle, model):
    node = await indexed({"recall_tokens": 1000}, limits={"record_bytes": 32_000})
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    pages = [f"Page {number} is about nothing much at all.\n" for number in range(2000)]
    pages[1234] = "The gasket is tightened to 42 newton metres.\n"
    await ada.ok("append-message", id="file", content=[await upload(node, "".join(pages))])
    model.reply(Call("order", {"padding": 5000}))
    await ada.ask("Look it up.")
    await chatter(ada)
    await settle(node)

    block = await recalled(ada, model, "How do I tighten gaskets?")
    assert re.search(r'user "ada", in the file "manual.txt": … Page .*42 newton', block, re.S)
    assert "Page 1000 " not in block
    in_part = (await olga.record("model-call", nth=3))["recalledInPart"]
    assert olga.records(id="file")[0]["seq"] in seqs(in_part)
    assert re.search(r'result of order: ….*"Zephyr"', await recalled(ada, model, "Which carrier?"))


@on_sqlite
@pytest.mark.parametrize("strategy", ["windowing", "compaction", "none"])
async def test_the_clipped_middle_of_a_file_is_recalled(indexed, settle, model, strategy):
    model.context_window = 8000
    node = await indexed({"strategy": strategy}, model={"context_window": 8000})
    ada = await node.join("ada")
    file = await upload(node, f"{words(20_000)}\nThe vault opens at dawn.\n{words(20_000)}")
    question = {"type": "text", "text": "When does the vault open?"}
    await ada.ok("append-message", content=[file])
    await settle(node)
    assert "opens at dawn" in await recalled(ada, model, [question, file])


@on_sqlite
async def test_a_small_budget_gets_the_matching_part_of_the_best_passage(indexed, model):
    node = await indexed({"recall_tokens": 90})
    ada = await node.join("ada")
    await ada.ok("append-message", content=f"{words(150)} {FACT} {words(50)}")
    await chatter(ada)
    assert "deploy on Thursday" in await recalled(ada, model)


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_what_a_summary_left_out_comes_back(indexed, settle, model, mode):
    compacting = {"strategy": "compaction", "threshold_tokens": 3000, "keep_recent": 2}
    node = await indexed(compacting | {"mode": mode})
    ada = await node.join("ada")
    await ada.ask(FACT)
    while not ada.records("compaction-started"):
        await ada.ask(words(500))
    await ada.record("compaction-completed")
    await settle(node)
    assert FACT in await recalled(ada, model)
    assert model.prompts[-1].text.count(FACT) == 1
    assert not any(LABEL in prompt.text for prompt in model.prompts if prompt.wants_json)
    if mode == "sync":
        assert max(prompt.tokens for prompt in answers(model)) <= 3000


@on_sqlite
async def test_a_full_window_makes_room(indexed, model):
    model.context_window = 4000
    context = {"max_messages": 100, "recall_tokens": 30_000}
    node = await indexed(context, model={"context_window": 4000, "max_output_tokens": 500})
    ada = await node.join("ada")
    await append(ada, (f"Deploy {number}. {words(100)}" for number in range(60)))
    assert len(await recalled(ada, model)) > 4000
    assert "Deploy 59." in model.prompts[-1].text.partition(LABEL)[0]


@on_sqlite
@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("Die Lieferungen kommen am Donnerstag.", "Wann wird das GELIEFERT, die Lieferung?"),
        ("Бухгалтера ждём в четверг.", "Когда придёт бухгалтер?"),
        ("我们星期四晚上部署。", "什么时候部署?"),
        ("배포는 목요일 밤입니다.", "배포가 언제예요?"),
        ("बैठकों का समय गुरुवार है।", "बैठकें कब?"),
        ("Ticket OPS-4711 is Friday's.", "and ops-4711"),
    ],
)
async def test_any_language_is_matched(indexed, settle, model, fact, question):
    node = await indexed()
    ada = await node.join("ada")
    await ada.ok("append-message", content=fact)
    await chatter(ada, 6)
    await settle(node)
    assert fact in await recalled(ada, model, question)


@on_sqlite
@pytest.mark.parametrize("api", APIS)
async def test_the_cached_prefix_survives_turns_and_steps(indexed, model, api):
    node = await indexed({"max_messages": 20}, model={"api": api})
    ada = await node.join("ada")
    await append(ada, (f"Topic{number} was settled." for number in range(42)))
    for number in range(3):
        model.reply(Think("Hm."), Call("order"))
        await ada.ask(f"And topic{number * 9}?")
        await upkeep.finish(node.gateway.store)
    firsts, seconds = model.prompts[::2], model.prompts[1::2]
    assert len(set(map(block_in, firsts))) == 3
    for first, second in zip(firsts, seconds, strict=True):
        assert second.text.startswith(first.text)
    for earlier, later in itertools.pairwise(firsts):
        assert earlier.system == later.system
        assert later.text.startswith(earlier.text.partition(LABEL)[0].rstrip())


async def test_your_own_agent_gets_it_and_the_hub_runs_its_lookup(indexed):
    node = await indexed(agent={"external": True})
    ada, worker = await node.join("ada"), await node.join("worker", "agent")
    await ada.ok("append-message", content=FACT)
    await chatter(ada)
    run = (await ada.ok("send-message", content=QUESTION))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    shown = (await worker.ok("model-input", claim=claim))["input"]
    assert FACT in shown["messages"][-2]["content"][0]["text"]
    assert "search_history" in [tool["name"] for tool in shown["tools"]]

    calls = [{"name": "search_history", "argumentsJson": '{"query": "backups"}'}]
    finish = {"id": "once", "claim": claim, "calls": calls}
    ack = await worker.ok("finish-message", **finish)
    assert ack["calls"][0]["status"] == "closed"
    assert await worker.ok("finish-message", **finish) == ack
    result = (await worker.ok("model-input", claim=claim))["input"]["messages"][-1]
    assert (result["status"], FACT in result["text"]) == ("ok", True)
    assert len(worker.records("tool-result")) == 1


@on_sqlite
async def test_a_provider_that_refuses_what_is_recalled_gets_the_turn_without_it(indexed, model):
    node = await indexed()
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("append-message", content=FACT)
    await chatter(ada)
    model.refuse(lambda prompt: HttpError(400) if "Thursday" in prompt.text else None)
    assert await recalled(ada, model) == ""
    first, second = [await olga.record("model-call", nth=nth) for nth in (1, 2)]
    assert ("recalled" in first, "recalled" in second) == (True, False)


async def test_talkway_context_shows_it_beside_a_running_gateway(indexed, model):
    node = await indexed()
    ada = await node.join("ada")
    fact = await ada.ok("append-message", content=FACT)
    await chatter(ada, 60)
    await ada.ask(QUESTION)
    await upkeep.finish(node.gateway.store)
    tables = node.gateway.settings.model_dump(
        include={"store", "redis", "archive"}, exclude_none=True
    )
    tables |= {"auth": {"secret": SECRET}, "context": SMALL_WINDOW}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "talkway", "context", "c"),
        env=environment_of(tables),
        stdout=asyncio.subprocess.PIPE,
    )
    printed = (await process.communicate())[0].decode()
    assert f"  recalled: {fact['seq']}-" in printed
    assert re.search(rf"{LABEL}.*{FACT}.*{QUESTION}", printed, re.S)
