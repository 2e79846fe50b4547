import asyncio
import json

import pytest

from harness.model import SUMMARY, Call, Hold, HttpError, Say
from talkway_protocol.context import CompactionStatus


async def test_a_compaction_is_followed_to_its_outcome_through_a_reconnect(stage):
    proxy = await stage.proxy()
    console = await stage.join("olga", "operator", via=proxy)
    await console.configure(
        {"contextStrategy": "CONTEXT_STRATEGY_COMPACTION", "compactionConfig": {"keepRecent": 1}}
    )
    for _ in range(3):
        await console.append("The deploy log says nothing new. " * 60)
    compactions = await console.compactions()
    events = compactions.events()

    stage.model.reply(HttpError(401), json=True)
    failed = await compactions.outcome(await console.compact())
    assert failed.status is CompactionStatus.FAILED

    hold = Hold()
    stage.model.reply(hold, Say(json.dumps(SUMMARY)), json=True)
    started = await console.compact()
    await compactions.until(lambda: compactions.in_progress)
    assert console.state.compaction_in_progress
    with pytest.raises(TimeoutError):
        await compactions.outcome(started, timeout=0.05)
    proxy.drop()
    hold.release()
    done = await compactions.outcome(started)
    assert done.tokens_after < done.tokens_before

    await compactions.close()
    names = [event.event async for event in events if event.type == "event"]
    assert names == [f"Compaction{end}" for end in ("Started", "Failed", "Started", "Completed")]
    await console.until(lambda: not console.state.compaction_in_progress)


async def test_presence_shows_who_is_here_and_typing(stage):
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    await chat.append("Hello")
    seen = await console.presence()

    def members():
        return {member.id: member.typing for member in seen.members}

    async with await chat.presence() as presence:
        await presence.typing()
        await seen.until(lambda: members() == {"ada": True, "olga": False})
    await seen.until(lambda: members() == {"olga": False})


async def test_an_operator_works_from_the_inbox_without_joining(stage):
    stage.model.reply(Call("rollback", {"service": "api"}))
    chat, olga = await stage.join("ada"), await stage.connect("olga", "operator")
    await olga.conversation("quiet").append("Nothing to do")
    inbox = await olga.inbox()
    sent = await chat.send("Roll the api back")

    (item,) = await inbox.until(lambda: inbox.needing_attention)
    assert (item.id, item.calls[0].name) == ("c", "rollback")
    await olga.conversation(item.id).deny(item.waits[0])
    await chat.answer(sent)
    await inbox.until(lambda: not inbox.needing_attention)

    await (await stage.connect("backend", "app")).conversation("quiet").delete()
    await inbox.until(lambda: list(inbox.by_id) == ["c"])

    await asyncio.gather(*(olga.conversation(f"c{n}").append("Hello") for n in range(60)))
    late = await (await stage.connect("omar", "operator")).inbox()
    assert (inbox.has_more, late.has_more, len(late.by_id)) == (False, True, 50)


async def test_the_inbox_counts_and_pages_all_that_waits(stage):
    app, names = await stage.connect("backend", "app"), [f"c{n:03}" for n in range(120)]
    for name in names:
        await app.conversation(name).append("Help")
        await app.conversation(name).take_over()
    olga = await stage.connect("olga", "operator")
    inbox = await olga.inbox()
    assert (inbox.count, inbox.count_mine) == (120, 0)
    assert [each.id async for each in inbox.waiting()] == names
    events = inbox.events()

    await olga.conversation("c000").take_over()
    await app.conversation("c000").send("Anyone?")
    await inbox.until(lambda: (inbox.count, inbox.count_mine) == (120, 1))
    assert [each.id async for each in inbox.waiting(mine=True)] == ["c000"]
    assert inbox.needing_attention[-1].id == "c000"
    assert [(await anext(events)).type for _ in range(2)] == ["inbox", "inbox"]
