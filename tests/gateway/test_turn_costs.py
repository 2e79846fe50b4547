"""What a turn asks of the store, and that what it keeps between turns is never out of date."""

import threading
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import pytest
import tiktoken

from harness.model import Call, Say
from harness.waiting import eventually
from talkway.agent.inputs import cache
from talkway_store import Key
from tests.context.talking import lookup


class Meter:
    """Counts the calls that a node makes of its store, and the bytes that it reads."""

    def __init__(self, node):
        self.calls, self.bytes = Counter(), 0
        for name in ("append", "tail", "read", "pick", "get_blob"):
            self._wrap(node.gateway.store, name)

    def _wrap(self, store, name):
        async def counted(*arguments, **options):
            self.calls[name] += 1
            result = await real(*arguments, **options)
            if name in ("read", "pick"):
                self.bytes += sum(len(entry.payload) for entry in result)
            elif name == "get_blob":
                self.bytes += len(result or b"")
            return result

        real = getattr(store, name)
        setattr(store, name, counted)


def told(model):
    return str(model.requests[-1]["messages"])


async def upload(node, text):
    async with node.http("shop", "app") as http:
        reply = await http.post(
            "/v1/conversations/c/files", content=text, headers={"Content-Type": "text/plain"}
        )
    return reply.raise_for_status().json()


async def test_a_warm_turn_reads_nothing_and_makes_three_appends(node, model):
    shop, ada = await node.connect("shop", "app"), await node.join("ada")
    await ada.ask("First.")
    await shop.ok("set-instructions", conversation="c", text="Be brief.")
    await ada.ask("Second.")
    meter = Meter(node)
    await ada.ask("Third.")
    assert meter.calls == {"append": 3}
    assert all(text in told(model) for text in ("Be brief.", "First.", "Second.", "Third."))


async def test_a_long_run_reads_no_result_back(start, model):
    node = await start([lookup], model={"context_window": 4000, "max_output_tokens": 200})
    ada = await node.join("ada")
    await ada.ask("Hello.")
    for step in range(12):
        model.reply(Call("lookup", {"tokens": 2000}, id=f"call_{step}"))
    model.reply(Say("Done."))
    meter = Meter(node)
    assert (await ada.ask("Go."))["outcome"] == "completed"
    assert meter.bytes < 8000  # The size of one result.


@pytest.mark.parametrize("where", ["here", "on another node"])
async def test_a_redaction_reaches_the_next_turn(start, model, where):
    node = await start()
    ada = await node.join("ada")
    await ada.ask(
        [await upload(node, "The PIN is secret-one."), {"type": "text", "text": "secret-two"}]
    )
    await ada.ask("Thanks.")
    assert "secret-one" in told(model)
    olga = await (node if where == "here" else await start()).join("olga", "operator")
    await olga.ok("redact", record=ada.records("user-message")[0]["id"])
    await ada.ask("Again.")
    assert "secret" not in told(model)
    assert "Thanks." in told(model)


async def test_a_turn_has_what_another_node_stored_meanwhile(start, model):
    ada, tab = [await (await start()).join("ada") for _ in range(2)]
    for number, peer in enumerate([ada, tab, ada, ada, tab]):
        await peer.ask(f"Turn {number}.")
        assert all(f"Turn {earlier}." in told(model) for earlier in range(number))


async def test_past_its_limit_the_least_recently_used_cache_goes(start, model):
    node = await start(context={"cache_bytes": 500_000})
    peers = [await node.join("ada", conversation=name) for name in "abc"]
    for peer in peers:
        await peer.ask("lorem " * 15_000)
    meter = Meter(node)
    await peers[2].ask("Warm.")
    assert not meter.calls["read"]
    await peers[0].ask("Cold.")
    assert meter.calls["read"]
    assert "lorem" in told(model)


async def test_a_cache_goes_when_it_has_not_been_used_for_long(start, model, monkeypatch):
    monkeypatch.setattr(cache, "KEPT_S", 0)
    monkeypatch.setattr("talkway.gateway._PRUNE_EVERY_S", 0.01)
    node = await start()
    ada = await node.join("ada")
    await ada.ask("Hello.")
    with node.gateway.hub.holding(Key("", "c")) as live:
        assert live.state.seq
        await eventually(lambda: live.log.cache is None)


async def test_contexts_that_have_left_the_window_are_not_read(start, model):
    node = await start(context={"max_messages": 2})
    ada = await node.join("ada")
    await ada.ok("append-message", content="ORD-100")
    shop = await node.join("shop", "app")
    await shop.ok("update-conversation", metadata={"a": 1, "context": {"page": "x" * 5000}})
    old = await ada.post("append-message", content="ORD-200")
    await ada.reply(old)
    page = {"page": "x" * 100_000}
    await ada.ask("ORD-300", supersedes=old, context=page)
    for number in range(150):
        await ada.ok("append-message", content=f"ORD-{number}x", context=page)
    cold = await start(context={"max_messages": 2})
    olga = await cold.join("olga", "operator")
    await olga.ok("configure", settings={"selectiveExclusionConfig": {"excludeImages": True}})
    meter, tab = Meter(cold), await cold.connect("ada")
    await tab.ok("send-message", conversation="c", content="Go.")
    await ada.record("run-ended", nth=2)
    assert all(word in told(model) for word in ("ORD-100", "ORD-300", "ORD-7x", "ORD-149x"))
    assert "ORD-200" not in told(model)
    assert meter.bytes < 150 * 100_000 / 3


@pytest.mark.parametrize("letter", ["a", "\u05d0", "\U0001f600"])
async def test_a_messages_files_are_read_only_as_far_as_they_can_be_shown(start, model, letter):
    node = await start(model={"context_window": 4000, "max_output_tokens": 200})
    ada = await node.join("ada")
    texts = [f"start-{n} {letter * 300_000} end-{n}" for n in range(3)]
    files = [await upload(node, text) for text in [*texts, "A short one, shown whole."]]
    meter = Meter(node)
    assert (await ada.ask(files))["outcome"] == "completed"
    for word in ("start-0", "end-0", "start-2", "end-2", "clipped", "A short one, shown whole."):
        assert word in told(model)
    assert meter.bytes < 300_000


@pytest.mark.parametrize("in_a_file", [False, True])
async def test_a_cache_knows_its_size_when_an_emoji_widens_its_texts(node, in_a_file):
    ada = await node.join("ada")
    await ada.ask("Hello.")
    text = "lorem " * 15_000 + "\U0001f600"
    tracemalloc.start()
    try:
        await ada.ask([await upload(node, text)] if in_a_file else text)
        with node.gateway.hub.holding(Key("", "c")) as live:
            estimate, before = live.log.cache.memory, tracemalloc.get_traced_memory()[0]
            live.log.drop_cache()
            freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(text) < freed < 1.25 * estimate


async def test_a_tokenizer_counts_much_new_text_off_the_event_loop(start, monkeypatch):
    def encode(text):
        in_thread[text[0]] = threading.current_thread() is not threading.main_thread()
        return text.split()

    in_thread = {}
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: SimpleNamespace(encode_ordinary=encode))
    node = await start(context={"tokenizer": "o200k_base"})
    ada = await node.join("ada")
    await ada.ask("Hello.")
    await ada.ask("1" * 100_000)
    await ada.ask([await upload(node, "2" * 100_000)])
    await ada.ask("3")
    assert [in_thread[digit] for digit in "123"] == [True, True, False]
