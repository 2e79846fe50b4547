"""Commands, and what a joined conversation holds, against a real gateway."""

import asyncio

import pytest

from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Say, Think
from talkway_client import RunFailed, TalkwayError
from talkway_protocol.content import text_of
from talkway_protocol.settings import ConversationSettings, WindowingConfig
from tests.client.stage import said


async def test_an_answer_streams_and_then_stands_in_the_transcript(stage):
    hold = Hold()
    stage.model.reply(Think("Hm."), Say("All is "), hold, Say("well."))
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    sent = await chat.send("Status?")
    assert said(chat) == ["Status?"]

    await console.until(lambda: console.drafts and console.drafts[0].text == "All is ")
    assert [part.type for part in console.drafts[0].content] == ["reasoning", "text"]
    assert console.drafts[0].run == console.state.run.id == sent.run
    hold.release()

    assert "".join([text async for text in chat.stream(sent)]) == "All is well."
    answer = await chat.answer(sent)
    assert (answer.text, answer.outcome) == ("All is well.", "completed")
    assert (said(chat), chat.drafts, chat.state.run) == (["Status?", "All is well."], [], None)


async def test_a_message_that_had_to_wait_gets_its_own_answer(stage):
    hold = Hold()
    stage.model.reply(hold, Say("One."))
    stage.model.reply(Say("Two."))
    chat = await stage.join("ada")
    await chat.send("First")
    await hold.reached.wait()
    second = await chat.send("Second")
    hold.release()
    assert second.run is None
    assert (await chat.answer(second)).text == "Two."
    assert said(chat) == ["First", "One.", "Second", "Two."]


async def test_a_cancelled_answer_keeps_its_text_and_can_be_regenerated_and_edited(stage):
    stage.model.reply(Say("Half "), Hold())
    chat = await stage.join("ada")
    sent = await chat.send("Go")
    await chat.until(lambda: chat.drafts)
    await chat.cancel(sent.run)
    answer = await chat.answer(sent)
    assert (answer.outcome, answer.text) == ("cancelled", "Half ")

    assert (await chat.answer(await chat.regenerate(sent.run))).text == DEFAULT_ANSWER
    await chat.answer(await chat.send("Go on", supersedes=sent.id))
    assert said(chat) == ["Go on", DEFAULT_ANSWER]


async def test_a_failed_run_raises_and_a_slow_one_times_out(stage):
    hold = Hold()
    stage.model.reply(hold, HttpError(400))
    chat = await stage.join("ada")
    sent = await chat.send("Go")
    with pytest.raises(TimeoutError):
        await chat.answer(sent, timeout=0.05)
    hold.release()
    with pytest.raises(RunFailed) as caught:
        await chat.answer(sent)
    assert caught.value.code == chat.records[-1].error.code
    with pytest.raises(RunFailed):
        await anext(chat.stream(sent))


async def test_of_two_racing_operators_one_is_told_who_won(stage):
    stage.model.reply(Call("rollback", {"service": "api"}))
    consoles = [await stage.join(name, "operator") for name in ("olga", "omar")]
    sent = await consoles[0].send("Roll the api back")
    wait = await consoles[1].next_wait()
    outcomes = await asyncio.gather(
        consoles[0].approve(wait), consoles[1].deny(wait), return_exceptions=True
    )
    (lost,) = [each for each in outcomes if isinstance(each, TalkwayError)]
    (won,) = [each for each in outcomes if each is not lost]
    assert (lost.code, lost.details["resume"]["id"]) == ("wait_closed", won.id)
    assert [console.state.waits for console in consoles] == [[], []]
    assert (await consoles[1].answer(sent)).outcome == "completed"


@pytest.mark.parametrize("role", ["user", "operator"])
async def test_the_state_that_follows_records_is_the_one_that_a_joiner_gets(stage, role):
    stage.model.reply(Call("wipe"), Call("rollback", {"service": "api"}))
    follower, other = await stage.join("ada", role), await stage.connect("ada", role)
    app, olga = await stage.join("backend", "app"), await stage.join("olga", "operator")

    async def agree():
        async with await other.join("c") as joiner:
            await follower.until(lambda: follower.records[-1].seq >= joiner.records[-1].seq)
            assert follower.state == joiner.state

    created = await app.create(owner="ada", title="Outage")
    await app.configure({"compactionConfig": {"thresholdTokens": 9000}, "whenBusy": "reject"})
    await app.configure(ConversationSettings(windowing_config=WindowingConfig(max_messages=7)))
    await app.configure({"compactionConfig": {"thresholdPercent": 50}})
    await agree()
    assert follower.state.settings.when_busy == "reject"

    sent = await follower.send("Go")
    await olga.until(lambda: olga.state.run and olga.state.run.status == "waiting")
    needs_two, needs_one = olga.state.waits
    for decide, wait in ((olga.approve, needs_two), (olga.deny, needs_one)):
        await decide(wait)
        await agree()
    assert [len(held) for held in (follower.state.calls, follower.state.votes)] == [1, 1]

    await olga.cancel(sent.run)
    await olga.take_over()
    await olga.redact(created.id)
    await agree()
    assert (follower.state.assignee, follower.state.title) == ("olga", None)


async def test_an_operator_takes_over_and_the_user_sees_no_notes(stage):
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    secret = await chat.append("My card is 4111")
    await console.take_over()
    await (await stage.connect("backend", "app")).conversation("c").set_instructions("Be brief.")
    await console.note("Erasing that.", causes=[secret.id])
    await console.redact(secret.id)
    await console.reply("Olga here.", seen_seq=secret.seq)
    await console.hand_back()
    await chat.until(lambda: chat.records[-1].seq == console.records[-1].seq)
    assert said(chat) == ["", "Olga here."]
    assert said(console) == ["", "Erasing that.", "Olga here."]
    assert chat.records[-2].seen_seq == secret.seq
    assert "is 4111" not in repr(chat.records)  # An id may have the digits alone.


async def test_older_history_is_loaded_page_by_page(stage):
    writer = (await stage.connect("backend", "app")).conversation("c")
    chat = await stage.join("olga", "operator")
    first = await writer.send("First")
    await chat.answer(first)
    texts = [f"Line {number}" for number in range(230)]
    await asyncio.gather(*(writer.append(text) for text in texts))

    late = await stage.join("omar", "operator")
    assert late.has_older
    assert len(await late.load_older(limit=10)) == 10
    assert (await late.answer(first.id)).text == DEFAULT_ANSWER
    while late.has_older:
        await late.load_older()
    assert said(late) == ["First", DEFAULT_ANSWER, *texts]

    page = await writer.history(limit=2)
    assert ([text_of(each.content) for each in page.records], page.more) == (texts[-2:], True)


async def test_a_command_with_its_own_id_takes_effect_once(stage):
    chat = await stage.join("ada")
    assert await chat.append("Once", id="mine") == await chat.append("Once", id="mine")
    with pytest.raises(TalkwayError, match="id_conflict"):
        await chat.append("Twice", id="mine")
    assert said(chat) == ["Once"]


async def test_bad_commands_are_refused_and_the_socket_stays(stage):
    chat = await stage.join("olga", "operator")
    events = chat.events()
    refusals = [
        (chat.send("x" * 2**20), "too_large"),
        (chat.send("  "), "invalid: content"),
        (chat.send("\ud83d"), "invalid"),
        (chat.send("Hi", context={"at": object()}), "invalid"),
        (chat.configure({"whenBuzy": "reject"}), "whenBuzy"),
        (chat.approve("nothing"), "unknown_wait|not_found"),
    ]
    for command, cause in refusals:
        with pytest.raises(TalkwayError, match=cause):
            await command
    await chat.append("Fine")
    await chat.close()
    assert [event.record.kind async for event in events] == ["conversation-created", "user-message"]


async def test_a_file_goes_up_is_attached_and_comes_down(stage, tmp_path):
    path = tmp_path / "notes & más.txt"
    path.write_text("The api is down.")
    chat = await stage.join("ada")
    await chat.append("Hello")
    part = await chat.upload(path)
    assert (part.name, part.media_type, part.size) == (path.name, "text/plain", 16)
    assert (part.notice, "no text" in (await chat.upload(bytes(9))).notice) == (None, True)
    await chat.append(["See this", part])
    assert await chat.download(chat.records[-1].content[1]) == b"The api is down."
    with pytest.raises(TalkwayError, match="not_found"):
        await chat.download("missing")


async def test_a_subscription_that_is_refused_or_ended_says_why(stage):
    chat = await stage.join("ada")
    await chat.append("Mine")
    with pytest.raises(TalkwayError, match="forbidden"):
        await stage.join("bob")
    await (await stage.connect("backend", "app")).conversation("c").delete()
    with pytest.raises(TalkwayError, match="deleted"):
        await chat.next_wait()


async def test_joining_twice_shares_and_joining_after_leaving_starts_afresh(stage):
    client = await stage.connect("ada")
    chat, same = await asyncio.gather(client.join("c"), client.join("c"))
    assert same is chat
    await chat.append("One")
    await chat.close()
    again = await client.join("c")
    await again.append("Two")
    assert (said(chat), said(again)) == (["One"], ["One", "Two"])
