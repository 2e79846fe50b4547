"""The client against a gateway that is newer than it, overloaded or failing."""

import asyncio

import pytest

from harness.waiting import eventually
from talkway_client import Client, TalkwayError, backoff, connection, subscription
from talkway_protocol.content import text_of
from tests.client.scripted import frame, joined, record, said, scripted


@pytest.fixture
async def server():
    async with scripted() as server:
        yield server


@pytest.fixture
async def client(server):
    async with Client(server.url, "token") as client:
        yield client


@pytest.fixture
async def peer(server, client):
    return await server.peers.get()


def texts(chat):
    return [text_of(each.content) for each in chat.records]


async def test_unknown_frames_kinds_fields_and_parts_are_ignored(client, peer):
    parts = [{"type": "hologram"}, {"type": "text", "text": "b"}]
    chat = await joined(
        client,
        peer,
        {"type": "weather"},
        said(1, "a", mood="fine"),
        record(2, "poll", content=[{"type": "ballot"}]),
        said(3, "", content=parts),
    )
    assert texts(chat) == ["a", "b"]


async def test_paging_passes_over_records_of_unknown_kinds(client, peer):
    chat = await joined(client, peer)
    synced = frame("synced", cursor="at-4", state={"run": None})
    await peer.send(frame("reset", reason="store-changed", more=True), said(4, "b"), synced)
    await chat.until(lambda: chat.has_older)
    pages = [([record(3, "poll")], True), ([said(1, "a"), record(2, "poll")], False)]
    asked = []
    for frames, more in pages:
        loading = asyncio.create_task(chat.load_older())
        asked.append(await peer.ack(records=[each["record"] for each in frames], more=more))
        await loading
    assert ([command["before"] for command in asked], texts(chat)) == ([4, 3], ["a", "b"])


async def test_a_late_overview_does_not_bring_a_deleted_conversation_back(client, peer):
    def item(conversation, **fields):
        return {"type": "inbox", "channel": "inbox", "conversation": conversation, **fields}

    def listed(conversation):
        overview = {"id": conversation, "seq": 1, "owner": "ada", "agent": "default"}
        overview |= {"activeAt": "2030-01-01T00:00:00Z", "handler": "agent"}
        return item(conversation, overview=overview)

    opening = asyncio.create_task(client.inbox())
    await peer.ack()
    await peer.send({"type": "synced", "channel": "inbox"}, item("c"), listed("c"), listed("d"))
    inbox = await opening
    assert list(await inbox.until(lambda: "d" in inbox.by_id and inbox.by_id)) == ["d"]


async def test_a_reset_is_obeyed_whatever_its_reason(client, peer):
    chat = await joined(client, peer, said(1, "lost"), said(2, "lost too"))
    await peer.send(frame("reset", reason="moon-phase", more=False), said(1, "kept"))
    await peer.send(frame("synced", cursor="at-1", state={"run": None}))
    await chat.until(lambda: texts(chat) == ["kept"])


async def test_a_cut_right_after_a_reset_forgets_the_old_cursor(server, client, peer):
    await joined(client, peer, said(1, "lost"))
    await peer.send(frame("reset", reason="store-changed", more=False))
    await peer.socket.close(1012)
    assert "after" not in await (await server.peers.get()).read()


async def test_a_wait_that_a_replay_also_closes_is_never_handed_out(server, client, peer):
    chat = await joined(client, peer)
    waiting = asyncio.create_task(chat.next_wait())
    await peer.socket.close(4008)
    peer = await server.peers.get()
    await peer.ack()
    fields = {"run": "run", "reason": "approval", "roles": ["user"]}
    await peer.send(record(1, "wait", **fields))
    await eventually(lambda: chat.records)
    await peer.send(record(2, "resume", wait="r1", decision="deny"))
    await peer.send(
        frame("synced", cursor="at-2", state={"run": None}), record(3, "wait", **fields)
    )
    assert (await waiting).id == "r3"


async def test_a_resubscribe_that_is_rate_limited_is_tried_again(server, client, peer):
    await joined(client, peer)
    await peer.socket.close(1012)
    peer = await server.peers.get()
    first = await peer.read()
    await peer.refuse(first, "rate_limited")
    assert first["after"] == "at-0"
    assert await peer.read() == first


async def test_after_unavailable_commands_go_again_in_order_and_newer_ones_wait(client, peer):
    chat = client.conversation("c")
    sends = [asyncio.create_task(chat.append(text, id=text)) for text in "ab"]
    first = [await peer.read(), await peer.read()]
    other = asyncio.create_task(client.conversation("other").append("x"))
    elsewhere = await peer.read()
    for command in first:
        await peer.refuse(command, "unavailable")
    await peer.ack(elsewhere, seq=1)
    await other
    sends.append(asyncio.create_task(chat.append("c", id="c")))
    again = [await peer.ack(seq=seq) for seq in (1, 2, 3)]
    assert again[:2] == first
    assert [stored.seq for stored in await asyncio.gather(*sends)] == [1, 2, 3]


async def test_no_more_commands_are_in_flight_than_the_gateway_allows(client, peer):
    chat = client.conversation("c")
    sends = [asyncio.create_task(chat.append(str(number))) for number in range(5)]
    window = [await peer.read() for _ in range(4)]
    await (await peer.socket.ping())  # A fifth command would come before the pong.
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await peer.read()
    for command in [*window, None]:
        await peer.ack(command, seq=1)
    assert len(await asyncio.gather(*sends)) == 5


async def test_a_command_that_timed_out_names_its_id_and_is_not_sent_again(server):
    async with Client(server.url, "token", timeout=0.2) as client:
        peer = await server.peers.get()
        with pytest.raises(TalkwayError, match="unavailable") as caught:
            await client.conversation("c").send("Hello?")
        assert caught.value.details["id"] == (await peer.read())["id"]
        await peer.socket.close(1012)
        peer = await server.peers.get()
        sending = asyncio.create_task(client.conversation("c").send("Again", id="next"))
        assert (await peer.read())["id"] == "next"
        await asyncio.gather(sending, return_exceptions=True)


async def test_the_backoff_resets_only_after_a_stable_connection(server, peer, monkeypatch):
    ceilings = []
    monkeypatch.setattr(backoff.random, "uniform", lambda _, high: ceilings.append(high) or 0)
    for _ in range(4):
        await peer.socket.close(1012)
        peer = await server.peers.get()
    monkeypatch.setattr(connection, "STABLE_AFTER_S", 0)
    await peer.socket.close(1012)
    await server.peers.get()
    assert [ceiling / ceilings[0] for ceiling in ceilings] == [1, 2, 4, 8, 1]


def test_delays_are_spread_out_and_bounded():
    assert len({backoff.Backoff().next_delay() for _ in range(100)}) == 100
    delays = backoff.Backoff()
    assert max(delays.next_delay() for _ in range(2000)) <= backoff.LONGEST_DELAY_S


async def test_a_broken_protocol_ends_the_client_and_all_that_waits(client, peer):
    chat = await joined(client, peer)
    waits = [asyncio.create_task(each) for each in (chat.send("Hi"), chat.next_wait())]
    await peer.read()
    await peer.socket.close(4400, "Protocol 1 is no longer spoken.")
    for error in await asyncio.gather(*waits, return_exceptions=True):
        assert error.message == "Protocol 1 is no longer spoken."


async def test_a_token_callback_that_fails_is_asked_again(server):
    tokens = ["first", OSError("the login service is down"), "third"]

    def token():
        if isinstance(outcome := tokens.pop(0), Exception):
            raise outcome
        return outcome

    async with Client(server.url, token):
        await (await server.peers.get()).socket.close(4401)
        assert (await server.peers.get()).token == "third"


async def test_unread_events_are_bounded_and_the_replica_goes_on(client, peer, monkeypatch):
    monkeypatch.setattr(subscription, "UNREAD_EVENTS", 2)
    chat = await joined(client, peer)
    events = chat.events()
    await peer.send(*(said(seq, "x") for seq in range(1, 5)))
    await chat.until(lambda: len(chat.records) == 4)
    assert [(await anext(events)).record.seq for _ in range(2)] == [1, 2]
    with pytest.raises(TalkwayError, match="too_slow"):
        await anext(events)


async def test_a_chunk_that_the_store_missed_is_sent_again_before_its_message(client, peer):
    async def turn(run):
        await run.write("One, ")
        await run.write("two.")

    serving = asyncio.create_task(client.worker("ops", turn).serve())
    await peer.ack()
    await peer.send({"type": "offer", "conversation": "c", "run": "run", "agent": "ops"})
    await peer.ack(seq=3, claim="claim", attempt=1, principal={"id": "ada", "role": "user"})
    first = [await peer.read() for _ in range(3)]
    await peer.refuse(first[1], "missing_chunk", conversation="c", claim="claim")
    await peer.refuse(first[2], "missing_chunk")
    assert [each["type"] for each in first] == ["write-draft", "write-draft", "finish-message"]
    assert [await peer.read() for _ in range(3)] == first
    serving.cancel()
    await asyncio.wait([serving])
