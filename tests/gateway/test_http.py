"""Commands and reads without a socket."""

import httpx

from harness.model import Call


def command(kind="append-message", **fields):
    return {"type": kind, "id": "m", "conversation": "c", "content": "Hello"} | fields


async def test_a_posted_command_gets_the_reply_that_a_socket_would(node):
    async with node.http("ada") as http:
        ack = (await http.post("/v1/commands", json=command())).json()
        assert ack == await (await node.connect("ada")).ok(
            "append-message", id="m", content="Hello"
        )
        for body, status, code in [
            (command(content="Other"), 409, "id_conflict"),
            (command("add-note"), 403, "forbidden"),
            (command(colour=1), 400, "invalid"),
            ({"type": "subscribe", "id": "m", "channel": "inbox"}, 400, "invalid"),
            (command(conversation="d", content="x" * 300_000), 413, "too_large"),
        ]:
            response = await http.post("/v1/commands", json=body)
            reply = response.json()
            assert (response.status_code, reply["code"], reply["id"]) == (status, code, "m")
        not_utf8 = await http.post("/v1/commands", content=b'{"id":"m","content":"\xff"}')
        assert (not_utf8.status_code, not_utf8.json()["id"]) == (400, "m")
        assert (await http.get("/v1/conversations/d")).status_code == 404


async def test_only_the_health_routes_need_no_token(node):
    async with httpx.AsyncClient(base_url=node.url) as http:
        for path in ("/healthz", "/readyz"):
            assert (await http.get(path)).status_code == 200
        refused = [await http.post("/v1/commands", json=command())]
        for path in ("", "/c", "/c/records", "/c/transcript", "/c/compactions/x"):
            refused.append(await http.get(f"/v1/conversations{path}"))
        assert {(r.status_code, r.json()["code"]) for r in refused} == {(401, "unauthorized")}


async def test_a_node_without_its_store_is_alive_and_not_ready(start, own_redis):
    node = await start(store=own_redis.url)
    own_redis.kill()
    async with node.http("ada") as http:
        paths = ("/healthz", "/readyz", "/v1/conversations")
        assert [(await http.get(path)).status_code for path in paths] == [200, 503, 503]


async def test_lists_and_records_come_in_pages(node):
    ada = await node.connect("ada")
    for name in "abccccc":
        await ada.ok("append-message", conversation=name, content="x")
    first = await node.get("/v1/conversations", limit=2)
    rest = await node.get("/v1/conversations", limit=2, before=first["next"])
    assert [c["id"] for c in first["conversations"] + rest["conversations"]] == ["c", "b", "a"]
    assert "next" not in rest

    async def page(**query):
        found = await node.get("/v1/conversations/c/records", **query)
        return [record["seq"] for record in found["records"]], found["more"]

    assert await page(limit=2) == ([5, 6], True)
    assert await page(before=3) == ([1, 2], False)
    assert await page(after=1, limit=2) == ([2, 3], True)
    async with node.http("ada") as http:
        for path in ("/c/records?limit=0", "/c/records?limt=1", "?before=x", "/a%20b"):
            assert (await http.get(f"/v1/conversations{path}")).json()["code"] == "invalid"


async def test_the_transcript_has_results_under_their_calls(node, model):
    model.reply(Call("lookup"))
    await (await node.join("ada")).ask("Look")
    entries = (await node.get("/v1/conversations/c/transcript"))["entries"]
    [call] = next(e for e in entries if e["record"]["kind"] == "assistant-message")["children"]
    assert [child["record"]["kind"] for child in call["children"]] == [
        "tool-started",
        "tool-result",
    ]
    assert (await node.get("/v1/conversations/c"))["run"] is None


async def test_a_worker_can_answer_over_http_alone(start):
    node = await start(model=None)
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    async with node.http("bot", "agent") as http:

        async def post(kind, **fields):
            body = {"type": kind, "conversation": "c", **fields}
            return (await http.post("/v1/commands", json=body)).json()

        claim = (await post("claim-run", id="1", run=run))["claim"]
        assert await post("write-draft", claim=claim, chunk=0, text="Hi") == {"type": "ack"}
        gap = await post("write-draft", claim=claim, chunk=5, text="?")
        assert (gap["code"], gap["nextChunk"]) == ("missing_chunk", 1)
        assert (await post("write-draft", claim="x", chunk=1, text="?"))["code"] == "claim_lost"
        await post("end-run", id="2", claim=claim, outcome="completed")
    await ada.record("run-ended")
    assert ada.streamed == "Hi"
