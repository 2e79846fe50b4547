"""A client's state is the gateway's, however the client came by it."""

import asyncio

import pytest

from harness.model import DEFAULT_ANSWER, Call
from tests.client.stage import said

LOCATE = {"name": "locate", "description": "Where am I?", "client": True, "approval": True}


async def agree(chat, node, sub="ada", role="user"):
    """Call it while the conversation is at rest."""
    newest = (await node.get("/v1/conversations/c/records", sub, role, limit=20))["records"][-1]
    await chat.until(lambda: chat.records and chat.records[-1].seq >= newest["seq"])
    assert chat.state.to_wire() == await node.get("/v1/conversations/c", sub, role)


@pytest.mark.settings(tools=[LOCATE])
@pytest.mark.parametrize("meanwhile", ["nothing", "a reconnect", "a page"])
async def test_a_wait_finds_its_call_though_that_is_older_than_the_page(stage, meanwhile):
    stage.model.reply(Call("locate"))
    olga = await stage.join("olga", "operator")
    await (await stage.connect("ada")).conversation("c").send("Where am I?")
    approval = await olga.next_wait()
    await asyncio.gather(*(olga.note(f"Line {number}") for number in range(230)))
    client = await stage.connect("omar", "operator")
    late = await client.join("c")
    if meanwhile == "a reconnect":
        client.reconnect()
    elif meanwhile == "a page":
        await late.load_older(limit=5)

    await olga.approve(approval)

    await late.next_wait("client-tool")
    assert not late.transcript.get(approval.call)
    assert [call.name for call in late.state.calls] == ["locate"]
    await agree(late, stage.nodes[0], "omar", "operator")


async def test_what_may_be_edited_follows_live_and_through_a_resume(stage):
    proxy, node = await stage.proxy(), stage.nodes[0]
    client = await stage.connect("ada", via=proxy)
    chat, olga = await client.join("c"), await stage.join("olga", "operator")

    def editable():
        allows = chat.state.editable.allows_edit
        return [record.id for record in chat.records if allows(client.actor, record)]

    sent = await chat.send("Where is it?")
    await chat.answer(sent)
    appended = await chat.append("My order is 4711")
    await agree(chat, node)
    assert (editable(), chat.state.editable.run) == ([sent.id, appended.id], sent.run)

    again = await chat.regenerate(sent.run)
    await chat.answer(again)
    await agree(chat, node)
    assert said(chat) == ["Where is it?", "My order is 4711", DEFAULT_ANSWER]
    assert chat.state.editable.run == again.run

    proxy.cut()
    await olga.take_over()
    proxy.restore()
    await agree(chat, node)
    assert (editable(), chat.state.editable.allows_regenerate(client.actor)) == ([], False)


async def test_the_state_is_the_gateways_after_a_reset(stage):
    stage.model.reply(Call("rollback", {"service": "api"}))
    tokens = [stage.token("ada", lifetime_s=3)]
    client = await stage.connect_with(lambda: tokens[-1])
    chat = await client.join("c")
    sent = await chat.send("Roll the api back")
    await chat.until(lambda: chat.state.run and chat.state.run.status == "waiting")
    assert chat.state.calls[0].arguments_json is None

    # The next token sees other things, so the gateway starts the channel afresh.
    tokens.append(stage.token("ada", "operator"))

    await chat.until(lambda: chat.state.calls[0].arguments_json)
    await agree(chat, stage.nodes[0], role="operator")
    await chat.deny(chat.state.waits[0])
    await chat.answer(sent)
    await agree(chat, stage.nodes[0], role="operator")
