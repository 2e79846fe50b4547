"""A reconnect gives everything or says so, and a command takes effect once."""

import asyncio
import shutil

from harness.model import Call, Hold, Say
from harness.peer import text_of
from harness.proxy import Proxy
from harness.waiting import eventually


def shown(frames):
    """Each message's text, as a client holds it after these frames."""
    finished, drafts = {}, {}
    for frame in frames:
        match frame:
            case {"type": "ack"}:
                drafts = {}
            case {"type": "draft", "message": message}:
                drafts[message] = text_of(frame)
            case {"type": "delta", "message": message, "text": text}:
                drafts[message] = drafts.get(message, "") + text
            case {"type": "record", "record": {"content": _} as record}:
                assert record["id"] not in finished
                assert drafts.pop(record["id"], text_of(record)) == text_of(record)
                finished[record["id"]] = text_of(record)
    return finished | drafts


async def test_joining_half_way_gives_what_staying_gave(start, model):
    model.reply(Say("First answer."))
    model.reply(Say("Second "), hold := Hold(), Say("answer."))
    one, two = await start(), await start()
    stayed = await one.join("ada")
    await stayed.ask("One")
    await stayed.ok("send-message", content="Two")
    await stayed.until(lambda: stayed.streamed.endswith("Second "))
    joined = await two.join("ada")
    assert [frame["type"] for frame in joined.frames[-2:]] == ["draft", "synced"]
    hold.release()
    for peer in (stayed, joined):
        await peer.record("run-ended", nth=2)
    assert joined.records() == stayed.records()
    assert list(shown(joined.frames).values()) == ["One", "First answer.", "Two", "Second answer."]


async def test_each_character_comes_once_wherever_the_link_is_cut(start, model):
    async def lookup() -> str:
        """Looks."""
        return "found"

    holds = [Hold() for _ in range(4)]
    model.reply(Say("a "), holds[0], Say("b "), holds[1], Call("lookup"))
    model.reply(Say("c "), holds[2], Say("d "), holds[3], Say("e"))
    one, two = await start([lookup]), await start([lookup])
    ada, asker = await one.join("ada"), await one.connect("ada")
    await asker.ok("send-message", content="Go")
    resumed = []

    async def cut_after_each_new_frame():
        while (cut := len(resumed) + 4) <= len(ada.frames):
            before = ada.frames[:cut]
            cursor = [frame["cursor"] for frame in before if "cursor" in frame][-1]
            resumed.append((before, await two.join("ada", after=cursor)))

    for hold, last in zip(holds, "abcd", strict=True):
        await ada.until(lambda last=last: ada.streamed.endswith(f"{last} "))
        await cut_after_each_new_frame()
        hold.release()
    await ada.record("run-ended")
    await cut_after_each_new_frame()

    assert len(resumed) > 12
    for before, peer in resumed:
        await peer.until(lambda peer=peer: peer.cursor == ada.cursor)
        assert not peer.of_type("reset")
        assert list(shown(before + peer.frames).values()) == ["Go", "a b ", "c d e"]


async def test_a_store_that_lost_its_tail_and_grew_another_gives_a_reset(
    start, own_redis, tmp_path
):
    node = await start(store=own_redis.url)

    async def append(word, count):
        writer = await node.connect("ada")
        for number in range(count):
            await writer.insist("append-message", content=f"{word} {number}")

    await append("kept", 39)
    own_redis.stop()
    shutil.copytree(own_redis.directory, tmp_path / "backup")
    own_redis.start()
    await append("lost", 10)
    stayed, left = await node.join("ada"), await node.join("ada")
    left.drop()
    own_redis.kill()
    shutil.rmtree(own_redis.directory)
    shutil.copytree(tmp_path / "backup", own_redis.directory)
    own_redis.start()
    await append("new", 15)

    back = await node.join("ada", after=left.cursor)
    assert back.of_type("reset")[0]["reason"] == "unknown-cursor"
    await stayed.record("user-message", seq=55)
    last_reset = stayed.frames.index(await stayed.frame("reset", reason="store-changed"))
    since = [f["record"] for f in stayed.frames[last_reset:] if f["type"] == "record"]
    assert since == back.records() == await node.records()


async def test_a_cursor_of_another_audience_gives_a_reset(node):
    ada = await node.join("ada")
    await ada.ask("Hello")
    olga = await node.join("olga", "operator", after=ada.cursor)
    assert olga.of_type("reset")
    assert olga.records("model-call")


async def test_a_long_history_comes_in_pages(node):
    ada = await node.connect("ada")
    for sent in [await ada.post("append-message", content=str(n)) for n in range(250)]:
        await ada.reply(sent)
    await ada.join()
    assert ada.of_type("reset")[0]["more"]
    older = await ada.ok("history", before=ada.records()[0]["seq"], limit=1000)
    assert not older["more"]
    assert [r["seq"] for r in older["records"] + ada.records()] == list(range(1, 252))
    assert [text_of(r) for r in ada.records("user-message")] == list(map(str, range(50, 250)))


async def test_clients_on_two_nodes_write_one_order_during_an_answer(start, model):
    model.reply(Say("Thinking "), hold := Hold(), Say("done."))
    one, two = await start(), await start()
    peers = [await node.join(f"op{n}", "operator") for n, node in enumerate([one, two, two])]
    await peers[0].ok("send-message", content="Go")

    async def write(peer, name):
        for number in range(20):
            await peer.ok("append-message", id=f"{name}{number}", content="x")

    await asyncio.gather(*map(write, peers, "abc"))
    hold.release()
    for peer in peers:
        await peer.record("run-ended")
        assert peer.records() == await one.records()
    ids = [record["id"] for record in peers[0].records("user-message", answer=False)]
    assert sorted(ids, key=lambda id: id[0]) == [f"{name}{n}" for name in "abc" for n in range(20)]


async def test_a_resend_through_any_node_gets_the_first_ack(start, model):
    first = await (await start()).join("ada")
    ack = await first.ok("send-message", id="m", content="Hello", context={"a": 1, "b": 2})
    await first.record("run-ended")
    other = await start()
    again = await other.join("ada")
    assert await again.ok("send-message", context={"b": 2, "a": 1}, content="Hello", id="m") == ack
    assert await again.refused("send-message", id="m", content="Other") == "id_conflict"
    olga = await other.connect("olga", "operator")
    assert await olga.refused("send-message", id="m", content="Hello") == "id_conflict"
    assert await other.records() == (await other.join("olga", "operator")).records()
    assert (len(again.records("user-message")), len(model.requests)) == (1, 1)


async def test_settings_that_differ_only_in_defaults_are_no_resend(start):
    olga = await (await start()).connect("olga", "app")
    ack = await olga.ok("configure", id="s", settings={"whenBusy": "queue"})
    assert await olga.ok("configure", id="s", settings={"whenBusy": "queue"}) == ack
    for other in ({}, {"memoryScopes": []}, {"windowingConfig": {"maxMessages": 100}}):
        assert await olga.refused("configure", id="s", settings=other) == "id_conflict"


async def test_a_command_is_held_until_its_cause_comes_through_another_node(start):
    ada, tab = await (await start()).join("ada"), await (await start()).connect("ada")
    effect = await ada.post("append-message", id="effect", content="2", causes=["cause"])
    await ada.ok("append-message", id="unrelated", content="0")
    await tab.ok("append-message", id="cause", content="1")
    assert (await ada.reply(effect))["type"] == "ack"
    assert [r["id"] for r in ada.records("user-message")] == ["unrelated", "cause", "effect"]


async def test_a_cause_that_never_comes_leaves_the_id_free(start):
    ada = await (await start(limits={"hold_s": 0.05})).join("ada")
    assert (
        await ada.refused("append-message", id="m", content="x", causes=["no"]) == "missing_cause"
    )
    await ada.ok("append-message", id="m", content="y")


async def test_a_record_arrives_though_pub_sub_lost_it(start, shared_redis):
    async with Proxy(shared_redis.port) as proxy:
        behind = await start(store=f"redis://127.0.0.1:{proxy.port}")
        ada, tab = await behind.join("ada"), await (await start()).connect("ada")
        proxy.stall()
        await tab.ok("append-message", id="last", content="x")
        proxy.drop()
        proxy.restore()
        await ada.record("user-message", id="last")
        assert len(ada.of_type("reset")) == 1


async def test_watchers_that_vanish_leave_nothing_behind(node, shared_redis):
    def connections():
        return shared_redis.command("CLIENT", "LIST").count(b"\n")

    before = connections()
    watchers = await asyncio.gather(*(node.join("ada", conversation=f"c{n}") for n in range(200)))
    assert connections() - before < 20
    for watcher in watchers:
        watcher.drop()
    gateway = node.gateway
    await eventually(lambda: len(gateway.connections) == gateway.hub.live_conversations == 0)
