"""Cut and stalled sockets, and tokens that expire, against a real gateway."""

import asyncio

import pytest

from harness.model import Hold, Say
from harness.waiting import eventually, free_port
from talkway_client import Client, TalkwayError
from tests.client.stage import said


async def test_a_cut_after_each_piece_of_an_answer_loses_and_repeats_nothing(stage):
    words = ["One ", "twö ", "\r\n", "three ", "😀 ", "four."]
    holds = [Hold() for _ in words]
    steps = [
        step for word, hold in zip(words, holds, strict=True) for step in (Say(word, ""), hold)
    ]
    stage.model.reply(*steps)
    proxy = await stage.proxy()
    chat, steady = await stage.join("ada", via=proxy), await stage.join("ada")
    streamed = []
    async for text in chat.stream(await chat.send("Count")):
        streamed.append(text)
        proxy.drop()
        holds[len(streamed) - 1].release()
    assert streamed == words
    await steady.until(lambda: steady.records == chat.records)


async def test_commands_whose_acks_were_lost_take_effect_once_and_in_order(stage):
    proxy = await stage.proxy()
    chat, witness = await stage.join("ada", via=proxy), await stage.join("ada")
    proxy.stall_replies()
    sends = [asyncio.create_task(chat.append(text)) for text in "abc"]
    await witness.until(lambda: said(witness) == list("abc"))
    proxy.cut()
    sends += [asyncio.create_task(chat.append(text)) for text in "def"]
    proxy.restore()
    assert [stored.seq for stored in await asyncio.gather(*sends)] == [2, 3, 4, 5, 6, 7]
    assert said(chat) == list("abcdef")


async def test_a_reconnect_resumes_from_the_cursor(stage):
    proxy = await stage.proxy()
    chat, other = await stage.join("ada", via=proxy), await stage.join("ada")
    await chat.append("Before")
    events = chat.events()
    proxy.cut()
    await other.append("Meanwhile")
    proxy.restore()
    assert [(await anext(events)).type for _ in range(2)] == ["record", "synced"]
    assert said(chat) == ["Before", "Meanwhile"]


@pytest.mark.settings(server={"heartbeat_s": 0.1})
async def test_a_silent_socket_is_noticed_and_replaced(stage):
    proxy = await stage.proxy()
    client = await stage.connect("ada", via=proxy)
    proxy.stall()
    await eventually(lambda: not client.connected)
    proxy.restore()
    assert (await client.conversation("c").append("Back")).seq == 2


async def test_a_token_is_refreshed_before_it_expires_on_the_same_socket(stage):
    lifetimes = [3, 3600]
    async with Client(stage.url, lambda: stage.token("ada", lifetime_s=lifetimes.pop(0))) as client:
        chat = await client.join("c")
        events = chat.events()
        await eventually(lambda: not lifetimes)
        await asyncio.sleep(2)
        await chat.append("Still here")
        assert (await anext(events)).type == "record"


async def test_an_expired_token_is_replaced_if_it_can_be_and_ends_the_client_if_not(stage):
    tokens = [stage.token("ada", lifetime_s=2)]

    async def newest():
        return tokens[-1]

    async with Client(stage.url, newest) as renewing, Client(stage.url, tokens[0]) as fixed:
        with pytest.raises(TalkwayError, match="unauthorized"):
            await (await fixed.join("c")).next_wait()
        await eventually(lambda: not renewing.connected)
        tokens.append(stage.token("ada") + "\n")
        assert (await renewing.conversation("c").append("Back")).seq == 2


async def test_a_wrong_token_or_address_shows_at_once(stage):
    with pytest.raises(TalkwayError, match="unauthorized"):
        await Client(stage.url, lambda: "not-a-token").connect()
    with pytest.raises(TalkwayError, match=r"unavailable.*127\.0\.0\.1"):
        await Client(f"http://127.0.0.1:{free_port()}", "token").connect()
    with pytest.raises(ValueError, match="http://host:port"):
        Client("127.0.0.1:8000", "token")


async def test_closing_ends_what_waits_and_leaves_no_task(stage):
    proxy = await stage.proxy()
    client = await stage.connect("ada", via=proxy)
    chat = await client.join("c")
    proxy.cut()
    waits = asyncio.gather(chat.send("Hi"), chat.next_wait(), return_exceptions=True)
    await eventually(lambda: not client.connected)
    await client.close()
    assert [error.code for error in await waits] == ["closed", "closed"]
    assert not [task for task in asyncio.all_tasks() if "talkway_client" in repr(task.get_coro())]
