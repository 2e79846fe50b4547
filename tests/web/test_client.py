"""The JavaScript client in Node, against a real gateway."""

import asyncio
import json
import signal
import subprocess
from collections import defaultdict
from itertools import pairwise

import pytest
import websockets

from harness import node as node_js
from harness.gateway import running, settings_for, token
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from harness.proxy import Proxy
from harness.waiting import PATIENCE_S, eventually
from tests.web.pages.site import gated_refund

HEARTBEAT_S = 0.2


class Node:
    """`await js(code, name=value)` runs `code` with those globals, and gives what it returns."""

    def __init__(self, process):
        self.process = process

    async def __call__(self, code, **values):
        self.process.stdin.write(json.dumps({"code": code, "values": values}).encode() + b"\n")
        outcome = json.loads(await asyncio.wait_for(self.process.stdout.readline(), PATIENCE_S))
        assert "error" not in outcome, outcome["error"]
        return outcome["value"]

    async def join(self, url, sub="ada", role="user"):
        """Sets `client`, `chat`, and `statuses`: each that the client has had."""
        code = """
            client = connect(url, token), chat = client.conversation("c"), statuses = [];
            client.on("change", () => statuses.push(client.status));
            await until(() => chat.loaded);
        """
        await self(code, url=url, token=token(sub, role))


@pytest.fixture
async def js():
    await asyncio.to_thread(node_js.install)
    script = node_js.ROOT / "tests/web/js/remote.mjs"
    process = await asyncio.create_subprocess_exec(
        "node", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, limit=2**24
    )
    yield Node(process)
    process.kill()
    await process.wait()


@pytest.fixture
async def gateway(tmp_path, model):
    context = {"strategy": "compaction", "keep_recent": 0}
    tables = settings_for(tmp_path, model, server={"heartbeat_s": HEARTBEAT_S}, context=context)
    async with running(tables, tools=[gated_refund(quorum=2)[0]]) as gateway:
        yield gateway


@pytest.fixture
async def proxy(gateway):
    async with Proxy(int(gateway.url.rpartition(":")[2])) as proxy:
        proxy.url = f"http://127.0.0.1:{proxy.port}"
        yield proxy


async def test_its_state_and_transcript_are_the_gateways_after_each_step(js, gateway, model):
    await js.join(gateway.url, "olga", "operator")
    omar = await gateway.join("omar", "operator")

    async def agrees_after(code):
        await js(code)
        last = (await gateway.records())[-1]["seq"]
        state, entries = await js(
            """await until(() => chat.transcript.log().at(-1)?.seq === last);
               return [chat.state, chat.transcript.entries]""",
            last=last,
        )
        assert state == await gateway.get("/v1/conversations/c")
        assert entries == (await gateway.get("/v1/conversations/c/transcript"))["entries"]

    idle = "await until(() => !chat.pending.length && !chat.state.run);"
    await agrees_after(f"first = await chat.send('Hello'); {idle}")
    await agrees_after(f"await chat.edit(first.id, 'A long story. '.repeat(200)); {idle}")
    await agrees_after(
        f"again = await chat.regenerate(); await until(() => chat.transcript.get(again.id)); {idle}"
    )
    model.reply(Say("I'll ask."), Call("refund", {"cents": 5}))
    await agrees_after(
        """await chat.send('Refund'); await until(() => chat.state.run?.status === 'waiting');
           await chat.send('Queued'); await chat.addNote('Noted');
           await chat.resume(chat.state.waits[0].id, 'approve');"""
    )
    await omar.ok("resume", wait=(await omar.record("wait"))["id"], decision="approve")
    await omar.record("run-ended", nth=5)
    await agrees_after(
        """const settings = {compactionConfig: {thresholdTokens: 9000}};
           await chat.request({type: 'configure', settings});
           await chat.request({type: 'compact'});
           await until(() => chat.state.compactions[0]?.summary);"""
    )
    await agrees_after("await chat.handOver('human'); reply = await chat.reply('Hi');")
    await agrees_after("await chat.request({type: 'redact', record: reply.id});")
    await agrees_after("renamed = await chat.update({title: 'A story'});")
    await agrees_after("await chat.request({type: 'redact', record: renamed.id});")


@pytest.mark.parametrize("offline", [False, True], ids=["live", "offline"])
@pytest.mark.parametrize("erasure", ["redaction", "deletion"])
async def test_what_is_erased_leaves_the_conversation_and_the_inbox(
    js, gateway, proxy, model, erasure, offline
):
    model.reply(Call("refund", {"cents": 5, "memo": "secret memo"}))
    await js.join(proxy.url, "omar", "operator")
    await js("inbox = client.inbox(); await until(() => inbox.loaded)")
    app, olga = await gateway.join("shop", "app"), await gateway.join("olga", "operator")
    await app.ok("create-conversation", id="created", title="secret title")
    await app.ok("send-message", id="asked", content="secret question")
    wait = await olga.record("wait")
    await olga.ok("resume", id="denied", wait=wait["id"], decision="deny", reason="secret reason")
    await olga.record("run-ended")
    held = """JSON.stringify([chat.transcript.log(), chat.state, chat.pending,
                              inbox.conversations, inbox.decisions])"""
    await js("await until(() => inbox.decisions.length && !chat.state.run && said(chat)[2])")
    assert await js("return inbox.decisions[0].resume.reason") == "secret reason"

    if offline:
        proxy.cut()
    if erasure == "deletion":
        async with gateway.http("shop", "app") as http:
            await http.delete("/v1/conversations/c")
    else:
        for record in ("denied", wait["call"], wait["id"], "asked", "created"):
            await olga.ok("redact", record=record)
    proxy.restore()

    await js(f"await until(() => !{held}.includes('secret'))")
    decided = await js("return inbox.decisions.map((d) => [d.call.name, d.resume.author.id])")
    assert decided == ([] if erasure == "deletion" else [["refund", "olga"]])


async def test_a_wait_finds_its_call_though_that_is_older_than_the_page(js, tmp_path, model):
    model.reply(Call("locate"))
    locate = {"name": "locate", "description": "Where am I?", "client": True, "approval": True}
    async with running(settings_for(tmp_path, model, tools=[locate])) as gateway:
        olga = await gateway.join("olga", "operator")
        await olga.ok("send-message", content="Where am I?")
        wait = await olga.record("wait")
        await olga.record("run-released")
        for number in range(210):
            await olga.ok("add-note", content=f"Line {number}")
        await js.join(gateway.url, "omar", "operator")

        await olga.ok("resume", wait=wait["id"], decision="approve")

        await js("await until(() => chat.state.waits[0]?.reason === 'client-tool')")
        state, held = await js("return [chat.state, !!chat.transcript.get(id)]", id=wait["call"])
        assert (state, held) == (await gateway.get("/v1/conversations/c"), False)
        assert (state["calls"][0]["name"], state["run"]["status"]) == ("locate", "waiting")


async def test_messages_written_offline_arrive_once_in_order_with_their_causes(js, gateway, proxy):
    await js.join(proxy.url)
    proxy.cut()
    await js(
        """await until(() => client.status === "reconnecting");
           replies = Promise.all(["a", "b", "c"].map((text) => chat.append(text)));"""
    )
    proxy.restore()

    await js("await replies; await until(() => !chat.pending.length)")

    _, *messages = await gateway.records()
    assert await js("return said(chat)") == ["a", "b", "c"]
    assert [m["causes"] for m in messages] == [[], [messages[0]["id"]], [messages[1]["id"]]]


async def test_a_file_comes_back_as_it_went_and_refusals_have_their_codes(js, gateway):
    await js.join(gateway.url)

    outcome = await js(
        """const part = await chat.upload(new File(["é"], "a&b=c.txt", { type: "text/plain" }));
           await chat.append([part]);
           const refused = [chat.download({ fileId: "none" }), chat.addNote("x"), chat.send(" ")];
           const codes = await Promise.all(refused.map((each) => each.catch(({ code }) => code)));
           return [part.name, await (await chat.download(part)).text(), codes, chat.pending];"""
    )

    assert outcome == ["a&b=c.txt", "é", ["not_found", "forbidden", "invalid"], []]


async def test_frozen_timers_keep_the_socket_and_a_silent_death_replaces_it(
    js, gateway, proxy, model
):
    hold, ada = Hold(), await gateway.join("ada")
    await js.join(proxy.url)
    js.process.send_signal(signal.SIGSTOP)
    await ada.until(lambda: len(ada.of_type("heartbeat")) > 5)
    js.process.send_signal(signal.SIGCONT)
    model.reply(Say("Still "), hold, Say("here."))
    await js("await chat.send('There?'); await until(() => chat.draft)")
    assert await js("return statuses") == ["online"]

    proxy.stall()
    hold.release()
    await js("await until(() => client.status === 'reconnecting')")
    proxy.drop()
    proxy.restore()

    await js("await until(() => !chat.state.run)")
    assert await js("return said(chat)") == ["There?", "Still here."]


async def test_heartbeats_keep_the_socket_in_use_while_an_approval_is_open(js, gateway, model):
    model.reply(Call("refund", {"cents": 5}))

    await js(
        """const WebSocket = class extends Socket {
             constructor(url) {
               super(url);
               this.addEventListener("message", ({ data }) => heard.push(JSON.parse(data).type));
             }
           };
           heard = [], chat = new Talkway({ url, token, WebSocket }).conversation("c");
           await chat.send("Refund");
           await until(() => chat.state.run?.status === "waiting");
           await until(() => heard.filter((type) => type === "heartbeat").length > 5);""",
        url=gateway.url,
        token=token("ada"),
    )

    assert await js("return heard.filter((type) => type === 'welcome').length") == 1


async def test_clients_that_are_welcomed_and_dropped_spread_out_and_slow_down(js):
    visits, clock = defaultdict(list), asyncio.get_running_loop().time

    async def welcome_and_drop(socket):
        visits[json.loads(await socket.recv())["token"]].append(clock())
        welcome = {"type": "welcome", "actor": {"id": "ada", "role": "user"}}
        await socket.send(json.dumps(welcome | {"heartbeatS": 20, "limits": {}}))
        await socket.close(1012)

    async with websockets.serve(welcome_and_drop, "127.0.0.1", 0, backlog=200) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await js("all = Array.from({ length: 100 }, (_, n) => connect(url, `${n}`))", url=url)
        await eventually(lambda: len(visits) == 100 and min(map(len, visits.values())) >= 4)
        await js("for (const client of all) client.close()")

    pauses = [[b - a for a, b in pairwise(times)] for times in visits.values()]
    thirds = [each[2] for each in pauses]
    # A slow machine only lengthens a pause. The first is at most 0.5 s by design.
    assert min(thirds) >= 0.5
    assert max(thirds) - min(thirds) > 0.5


async def test_an_expired_token_ends_a_client_unless_it_can_get_another(js, gateway, model):
    hold, olga = Hold(), await gateway.join("olga", "operator")
    model.reply(hold, Say(DEFAULT_ANSWER))
    await (await gateway.connect("ada")).ok("send-message", content="Hello")
    await js(
        """fixed = connect(url, brief), tokens = [lasting, brief];
           renewing = connect(url, () => tokens.pop() ?? lasting);
           chats = [fixed, renewing].map((client) => client.conversation("c"));
           await until(() => fixed.status === "closed");""",
        url=gateway.url,
        brief=token("ada", lifetime_s=2),
        lasting=token("ada"),
    )

    hold.release()
    await olga.record("run-ended", outcome="completed")
    await js("await until(() => said(chats[1]).length === 2 && !chats[1].state.run)")

    assert await js("return fixed.error.code") == "unauthorized"
    assert DEFAULT_ANSWER not in await js("return said(chats[0])")


async def test_an_app_keeps_its_agents_and_reads_its_usage(js, gateway):
    await js.join(gateway.url, "shop", "app")
    billing = {"description": "Invoices.", "tools": ["refund"]}

    assert await js("return client.agents.put('billing', billing)", billing=billing) == billing
    assert await js("return client.agents.get('billing')") == billing
    assert {"name": "billing", "description": "Invoices."} in await js(
        "return client.agents.list()"
    )
    await js(
        """await chat.request({type: 'create-conversation'});
           await chat.handOver('agent', {agent: 'billing', reason: 'An invoice'});
           await chat.send('Hi'); await until(() => said(chat)[1] && !chat.state.run);"""
    )
    assert [row["agent"] for row in await js("return client.usage()")] == ["billing"]
    assert await js("return client.usage({since: '2020-01-01', until: '2020-01-02'})") == []
    await js("await client.agents.delete('billing')")
    assert await js("return client.agents.get('billing').catch((it) => it.code)") == "not_found"


async def test_a_conversation_is_updated_rated_and_deleted(js, gateway):
    await js.join(gateway.url)
    assert await js("return [client.mayDelete, client.mayRedact]") == [False, False]
    await js(
        """await chat.send('Hi'); await until(() => said(chat)[1] && !chat.state.run);
           answer = chat.transcript.log().find((it) => it.kind === 'assistant-message').id;
           await chat.giveFeedback(answer, 'up');
           await chat.giveFeedback(answer, 'down', {comment: 'Curt'});
           await chat.update({title: 'Greeting'}); await until(() => chat.state.title);"""
    )
    assert await js("return chat.ownFeedback(answer).comment") == "Curt"
    assert await js("return chat.delete().catch((it) => it.code)") == "forbidden"

    await js("formerly = chat")
    await js.join(gateway.url, "shop", "app")
    await js("await chat.update({owner: 'bob', metadata: {plan: 'gold'}})")

    assert await js("return [client.mayDelete, client.mayRedact]") == [True, True]
    assert await js("return chat.fetchMetadata()") == {"plan": "gold"}
    assert await js("return chat.ownFeedback(answer)") is None
    await js("await until(() => formerly.error?.code === 'forbidden')")
    await js("await chat.delete(); await until(() => chat.error?.code === 'deleted')")


async def test_it_tells_how_far_a_message_has_come_and_a_late_edit_ends_no_run(js, gateway, model):
    model.reply(first := Hold(), Call("missing"))
    model.reply(second := Hold(), Say("Done."))
    await js.join(gateway.url)
    await js(
        """ids = [(await chat.send('Deploy')).id];
           await until(() => chat.state.run?.status === 'running');"""
    )
    await eventually(first.reached.is_set)
    deliveries = "return ids.map((id) => chat.deliveryOf(id) ?? null);"
    assert await js(
        f"""for (const whenBusy of ['queue', 'steer', 'steer']) {{
              ids.push((await chat.send('More', {{whenBusy}})).id);
            }}
            const {{ id }} = await chat.withdraw(ids[3]);
            await until(() => chat.transcript.get(id)); {deliveries}"""
    ) == ["taken", "queued", "steering", None]

    await js(
        """chat.composer.edit(chat.transcript.get(ids[2]).record);
           stale = chat.state.editable;"""
    )
    first.release()
    await eventually(second.reached.is_set)
    await js("await until(() => chat.composer.isEditLate)")
    assert await js(deliveries) == ["taken", "queued", "taken", None]
    late = """
        // As a client whose next frame is still on its way.
        const current = chat.state.editable;
        chat.state.editable = stale;
        const reply = chat.edit(ids[2], 'Changed');
        chat.state.editable = current;
        return reply.catch((error) => error.code);
    """
    assert await js(late) == "too_late"
    assert not [it for it in await gateway.records() if it["kind"] == "run-ended"]


async def test_an_app_posts_a_notice_that_is_answered(js, gateway):
    await (await gateway.connect("ada")).ok("append-message", content="Hello")
    await js.join(gateway.url, "shop", "app")

    code = """
        const { id, run } = await chat.postNotice('It has left.', {answer: true});
        await until(() => chat.transcript.runOf(id) === run && !chat.state.run);
        return said(chat);
    """
    assert await js(code) == ["Hello", "It has left.", DEFAULT_ANSWER]


async def test_a_search_comes_in_pages_and_can_keep_to_one_conversation(js, gateway):
    await js.join(gateway.url)
    first, newer, older, only = await js(
        """const first = await chat.append("Crème & brûlée");
        await client.conversation("d").append("More creme brulee");
        while ((await client.search("creme & BRULEE")).results.length < 2);
        const newer = await client.search("creme", { limit: 1 });
        const older = await client.search("creme", { limit: 1, before: newer.next });
        return [first, newer, older, await client.search("creme", { conversation: "c" })];"""
    )

    assert [hit["conversation"] for hit in newer["results"] + older["results"]] == ["d", "c"]
    hit = {"conversation": "c", "record": first["id"], "seq": first["seq"]}
    assert only == {"results": [hit | {"excerpt": "Crème & brûlée"}]}
