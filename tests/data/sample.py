"""A small deployment with something of everything, and what must still work after it has moved.

`python -m tests.data.sample` stores it in `stored/`, for each current format version that has no
set yet. A released version's files stand for the data that people have.
"""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.archives import until_archived
from harness.gateway import running, settings_for
from harness.model import SUMMARY, Call, MockModel, Say, Think
from harness.redis import RedisServer
from talkway.data.exporting import export
from talkway_store.common import FORMAT_VERSION, PAIRED_FORMAT_VERSION
from tests.data.stores import OwnRedis, OwnSqlite
from tests.files.samples import PNG

STORED = Path(__file__).parent / "stored" / f"format-{FORMAT_VERSION}"
PAIRED = STORED.with_name(f"format-{PAIRED_FORMAT_VERSION}")
"""A Redis and its archive."""
TABLES = {
    "tools": [{"name": "pay", "approval": {"quorum": 2}}],
    "context": {"strategy": "compaction", "keep_recent": 1},
    "redis": {"shards": 2},
}
TENANT = "Müller & Söhne/EU"
FILE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
"""What `stored/format-1` holds. Today such a broken picture is refused."""
AWKWARD = 'Line\u2028break\r\n"quoted" \\ 😀 漢字'
CONTEXT = {"big": 2**70, "small": 1e-7, "none": None}


async def pay(euros: float) -> str:
    """Pays."""
    return f"paid {euros}"


async def build(node, model):
    """Returns what `check` needs."""
    ada, app = await node.join("ada", name="Ada"), await node.connect("backend", "app")
    await app.ok("create-conversation", owner="ada", title="Refund", metadata={"plan": "pro"})
    await app.ok("set-instructions", text="Be kind.")
    await app.ok("configure", settings={"memoryScopes": ["ada"]})
    async with node.http("backend", "app") as http:
        await http.put("/v1/memory/ada/size", json={"text": AWKWARD})
        file = (await http.post("/v1/conversations/c/files?name=a.png", content=PNG)).json()
        early = (await http.post("/v1/conversations/new/files?name=b.png", content=PNG)).json()
        await app.ok("append-message", conversation="gone", id="late", content="Bye")
        await http.delete("/v1/conversations/gone")

    await ada.ok("append-message", id="card", content="My card is 4111")
    await app.ok("redact", record="card")
    model.reply(Think("Hm."), Say("Hello."))
    await ada.ask([{"type": "text", "text": AWKWARD}, file], context=CONTEXT)
    for _ in range(2):
        await ada.ask("Some words. " * 200)
    await app.ok("compact")
    await ada.record("compaction-completed")
    for number in range(40):  # Past the first checkpoint.
        await app.ok("add-note", content=f"Note {number}")
    model.reply(Call("pay", '{"euros": 10.50}'))
    ack = await ada.ok("send-message", id="ask", content="Pay me")
    wait = (await ada.record("wait"))["id"]
    await ada.record("run-released")
    await (await node.connect("olga", "operator")).ok("resume", wait=wait, decision="approve")
    await ada.record("vote")

    other = await node.connect("omar", "operator", tenant=TENANT)
    await other.ok("hand-over", to="human")
    await other.ok("reply", content="Guten Tag")
    facts = {"ack": ack, "wait": wait, "cursor": ada.cursor}
    files = {"c": file["fileId"], "new": early["fileId"]}
    return facts | {"files": files, "bytes": PNG.hex(), "contents": await contents(node)}


async def contents(node):
    found = {}
    for tenant in ("", TENANT):
        async with node.http("backend", "app", tenant=tenant) as http:
            listed = (await http.get("/v1/conversations")).json()["conversations"]
            found[tenant] = {
                "listed": [[item["id"], item["seq"], item["activeAt"]] for item in listed],
                "records": (await http.get("/v1/conversations/c/records")).json()["records"],
                "memory": (await http.get("/v1/memory/ada")).json(),
            }
    return found


async def check(node, model, built):
    """All of it is there, and goes on where it stopped."""
    assert await contents(node) == built["contents"]
    records = built["contents"][""]["records"]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert CONTEXT in [record.get("context") for record in records]
    waiting = (await node.get("/v1/conversations", attention="true"))["conversations"]
    assert [wait["id"] for item in waiting for wait in item["waits"]] == [built["wait"]]
    async with node.http("ada") as http:
        assert len((await http.get("/v1/conversations")).json()["conversations"]) == 1
        for conversation, file in built["files"].items():
            reply = await http.get(f"/v1/conversations/{conversation}/files/{file}")
            assert reply.content.hex() == built.get("bytes", FILE.hex())

    ada = await node.join("ada", after=built["cursor"])
    assert await ada.ok("send-message", id="ask", content="Pay me") == built["ack"]
    assert await ada.refused("send-message", id="ask", content="Other") == "id_conflict"
    await ada.ok("append-message", id="card", content="My card is 4111")
    assert await ada.refused("append-message", conversation="gone", content="Hi") == "deleted"
    assert (ada.of_type("reset"), ada.records()) == ([], [])

    await (await node.connect("omar", "operator")).ok(
        "resume", wait=built["wait"], decision="approve"
    )
    assert (await ada.record("run-ended"))["outcome"] == "completed"
    prompt = model.prompts[-1]
    assert ("paid 10.5" in prompt.text, SUMMARY["state"][0] in prompt.text) == (True, True)
    await ada.ok("append-message", content="Thanks", causes=[records[0]["id"]])


async def _store(folder, store):
    async with MockModel() as model:
        tables = settings_for(folder, model, store=store.url, **TABLES)
        async with running(tables, tools=[pay]) as node:
            built = await build(node, model)
            if isinstance(store, OwnSqlite):
                with (STORED / "sqlite.export.jsonl").open("wb") as file:
                    await export(node.gateway.store, file)
    file = STORED / store.fixture
    store.save(file)
    file.with_suffix(".expected.json").write_text(json.dumps(built) + "\n")


async def _store_paired(folder, store):
    archive = OwnSqlite(folder)
    async with MockModel() as model:
        more = {"store": store.url, "archive": {"url": archive.url, "idle_s": 0.1}}
        async with running(settings_for(folder, model, **more, **TABLES), tools=[pay]) as node:
            built = await build(node, model)
            await until_archived(node)
    store.save(PAIRED / store.fixture)
    archive.save(PAIRED / "archive.sqlite3")
    (PAIRED / "redis.expected.json").write_text(json.dumps(built) + "\n")


if __name__ == "__main__":
    if not STORED.exists():
        STORED.mkdir()
        with TemporaryDirectory() as name, RedisServer(name) as server:
            for store in (OwnSqlite(Path(name)), OwnRedis(server)):
                asyncio.run(_store(Path(name), store))
    if not PAIRED.exists():
        PAIRED.mkdir()
        with TemporaryDirectory() as name, RedisServer(name) as server:
            asyncio.run(_store_paired(Path(name), OwnRedis(server)))
