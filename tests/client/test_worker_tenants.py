"""One worker for many tenants."""

import asyncio

import pytest

from harness.waiting import eventually
from tests.client.stage import of_kind

pytestmark = [pytest.mark.settings(model=None), pytest.mark.usefixtures("quiet")]

TENANTS = ["", "acme", "Müller & Söhne/2"]


async def serve_all(stage, turn, *, via=None, own=None, **options):
    claims = {"tenants": ["*"]} | ({"tenant": own} if own else {})
    client = await stage.connect("worker", "agent", via=via, **claims)
    await stage.serve(turn, client=client, **options)


@pytest.mark.parametrize("own", [None, "acme"])
async def test_all_that_a_run_reads_and_writes_is_its_tenants(stage, own):
    def whose(service):
        return service

    async def turn(run):
        newest = (await run.model_input()).messages[-1]
        if newest.role == "tool":
            await run.write(newest.text)
            return
        [message] = await run.messages()
        read = [await run.text(), (await run.download(message.content[1])).decode()]
        run.call("whose", {"service": [run.tenant, *read, (await run.metadata())["of"]]})

    await serve_all(stage, turn, own=own, tools=[whose])
    for tenant in TENANTS:
        chat = await stage.join("shop", "app", tenant=tenant)
        await chat.create(owner="ada", metadata={"of": f"data {tenant}"})
        file = await chat.upload(f"file {tenant}".encode(), name="a.txt")
        answer = await chat.answer(await chat.send([f"text {tenant}", file]))
        assert answer.text == f'["{tenant}","text {tenant}","file {tenant}","data {tenant}"]'


async def test_a_model_input_larger_than_a_frame_is_its_tenants(stage):
    async def turn(run):
        await run.write(str(len((await run.model_input()).to_json()) // 2**20))

    await serve_all(stage, turn)
    chat = await stage.join("ada", tenant="acme")
    for _ in range(6):
        await chat.append("a" + "\x01" * 35_000)
    assert (await chat.answer(await chat.send("Go"))).text == "1"


async def test_runs_with_the_same_ids_go_on_side_by_side_through_a_reconnect(stage):
    proxy, go_on = await stage.proxy(), asyncio.Event()

    async def turn(run):
        await run.write(f"For {run.tenant}")
        if run.id == "again":
            await go_on.wait()
            await run.write(", again")

    await serve_all(stage, turn, via=proxy)
    chats = [await stage.join("ada", tenant=tenant) for tenant in TENANTS]
    for chat in chats:
        await chat.regenerate((await chat.answer(await chat.send("Go"))).run, id="again")
        await chat.until(lambda chat=chat: chat.drafts)
    await chats[0].cancel("again")
    proxy.drop()
    go_on.set()
    texts = [(await chat.answer("again")).text for chat in chats]
    assert texts == ["For ", *(f"For {tenant}, again" for tenant in TENANTS[1:])]
    assert [len(of_kind(chat, "run-claimed")) for chat in chats] == [2, 2, 2]


async def test_a_crowded_tenant_leaves_room_for_another(stage):
    working, go_on = [], asyncio.Event()

    async def turn(run):
        if await run.text() == "Wait":
            working.append(run.tenant)
            await go_on.wait()

    await serve_all(stage, turn, concurrency=4)
    small = await stage.join("ada", tenant="small")
    await small.answer(await small.send("Hello"))
    for person in "uvwxyz":
        await (await stage.connect(person, tenant="big")).conversation(person).send("Wait")
    await eventually(lambda: len(working) >= 3)
    await small.send("Wait")
    await eventually(lambda: len(working) == 4)
    assert sorted(working) == ["big", "big", "big", "small"]
    go_on.set()
    await eventually(lambda: len(working) == 7)


async def test_a_worker_of_one_tenant_knows_it(stage):
    async def turn(run):
        await run.write(f"{run.agent} of {run.tenant}")

    await stage.serve(turn, client=await stage.connect("worker", "agent", tenant="acme"))
    chat = await stage.join("ada", tenant="acme")
    assert (await chat.answer(await chat.send("Go"))).text == "default of acme"
