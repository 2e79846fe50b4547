"""Deleting a conversation, all of an owner's, and those past `retention_days`."""

import asyncio

from harness.model import Hold, Say
from harness.waiting import eventually
from talkway.data.erasing import Retention
from talkway_store import Key
from tests.data.test_moving import talkway

SECRET = "ZX-4111-QQ"
DAY_MS = 24 * 3600 * 1000


async def upload(node, sub, conversation):
    async with node.http(sub) as http:
        path = f"/v1/conversations/{conversation}/files?name=a.txt"
        (await http.post(path, content=SECRET)).raise_for_status()


async def listed(node, tenant=""):
    async with node.http("backend", "app", tenant=tenant) as http:
        found = (await http.get("/v1/conversations")).json()["conversations"]
    return sorted(item["id"] for item in found)


async def test_a_deleted_conversation_ends_everywhere_and_stays_gone(store, start_on, model):
    model.reply(Say(SECRET), hold := Hold())
    here = await start_on(store)
    there = await start_on(store) if store.is_shared else here
    ada = await there.join("ada")
    await upload(there, "ada", "c")
    await ada.ok("send-message", id="m", content=SECRET)
    await ada.frame("delta")
    async with here.http("olga", "operator") as http:
        assert (await http.delete("/v1/conversations/c")).status_code == 403
    async with here.http("backend", "app") as http:
        assert [(await http.delete("/v1/conversations/c")).status_code for _ in "ab"] == [204] * 2
        assert (await ada.frame("unsubscribed"))["reason"] == "deleted"
        await hold.closed.wait()

        assert await ada.refused("send-message", id="m", content=SECRET) == "deleted"
        assert await ada.refused("subscribe", channel="conversations/c") == "deleted"
        assert (await http.post("/v1/conversations/c/files", content=SECRET)).status_code == 410
    assert (await listed(here), SECRET.encode() in store.bytes()) == ([], False)


async def fill(node, owner):
    peer = await node.connect(owner)
    for name in ("a1", "a2"):
        await upload(node, owner, name)
        await peer.ok("append-message", conversation=name, content=SECRET)
    await upload(node, owner, "never-sent")
    await node.gateway.memory.write("", "profile", "card", SECRET)
    await node.gateway.memory.write("", "team", "rule", "Kept")
    await (await node.connect("bob")).ok("append-message", conversation="b", content="Kept")


async def test_an_app_erases_all_of_one_owner(store, start_on):
    node, owner = await start_on(store), "idp|people/ada"
    await fill(node, owner)
    path = f"/v1/owners/{owner}"
    for role, claims in (("operator", {}), ("user", {}), ("app", {"conversations": ["a1"]})):
        async with node.http(owner, role, **claims) as http:
            assert (await http.delete(path)).status_code == 403
    async with node.http("backend", "app", tenant="other") as http:
        assert (await http.delete(path)).json() == {"conversations": 0, "notes": 0}

    async with node.http("backend", "app") as http:
        for mistake in ("scopes=profile", "scope=a/b"):
            assert (await http.delete(f"{path}?{mistake}")).status_code == 400
        erased = await http.delete(f"{path}?scope=profile")
    assert erased.json() == {"conversations": 3, "notes": 1}
    assert (await listed(node), await node.gateway.memory.notes("", "team")) == (
        ["b"],
        {"rule": "Kept"},
    )
    assert [text.encode() in store.bytes() for text in (SECRET, owner)] == [False, False]


async def test_the_command_asks_first_and_works_beside_a_gateway(sqlite, start_on, tmp_path):
    node = await start_on(sqlite)
    await fill(node, "ada")
    ada = await node.join("ada", conversation="a1")
    erase = (talkway, tmp_path, sqlite, "erase", "--owner", "ada", "--scope", "profile")
    declined = await asyncio.to_thread(*erase, input="n\n")
    assert (declined.returncode, await listed(node)) == (1, ["a1", "a2", "b"])
    assert "Erase 3 conversations for good?" in declined.stdout

    done = await asyncio.to_thread(*erase, "--yes")
    assert done.stdout == "Erased 3 conversations, 1 note.\n"
    await ada.frame("unsubscribed")
    assert (await listed(node), SECRET.encode() in sqlite.bytes()) == (["b"], False)


async def test_retention_counts_from_the_last_record_in_every_tenant(store, start_on, monkeypatch):
    node = await start_on(store)
    clock = node.gateway.store.now
    ada, other = await node.connect("ada"), await node.connect("ada", tenant="other")

    async def days_ago(days, work):
        with monkeypatch.context() as patch:
            patch.setattr(node.gateway.store, "now", lambda: round(clock() - days * DAY_MS))
            await work

    await days_ago(30.01, upload(node, "ada", "never-sent"))
    await days_ago(30.01, other.ok("append-message", content=SECRET))
    for name, days in (("old", 30.01), ("young", 29.99), ("revived", 40), ("revived", 1)):
        await days_ago(days, ada.ok("append-message", conversation=name, content="x"))
    await Retention(node.gateway.hub, node.gateway.store, None).sweep()
    assert await listed(node) == ["old", "revived", "young"]

    await Retention(node.gateway.hub, node.gateway.store, 30).sweep()
    assert (await listed(node), await listed(node, "other")) == (["revived", "young"], [])
    assert SECRET.encode() not in store.bytes()


async def test_a_write_during_the_sweep_saves_its_conversation(sqlite, start_on, monkeypatch):
    node = await start_on(sqlite)
    ada, store = await node.connect("ada"), node.gateway.store
    await ada.ok("append-message", content="Old")
    delete, writes = store.delete, []

    async def overtaken(key, **options):
        writes.append(await ada.ok("append-message", content="Just in time"))
        return await delete(key, **options)

    monkeypatch.setattr(store, "delete", overtaken)
    written = store.now()
    await eventually(lambda: store.now() > written + 2)
    await Retention(node.gateway.hub, node.gateway.store, 2 / DAY_MS).sweep()
    assert (len(writes), await listed(node)) == (1, ["c"])


async def test_the_setting_deletes_with_nobody_asking(sqlite, start_on):
    ada = await (await start_on(sqlite, retention_days=200 / DAY_MS)).join("ada")
    await ada.ok("append-message", content="Soon gone")
    assert (await ada.frame("unsubscribed"))["reason"] == "deleted"


async def test_an_upload_to_no_conversation_expires_and_leaves_its_id_free(
    store, start_on, monkeypatch
):
    node = await start_on(store)
    ada, clock = await node.connect("ada"), node.gateway.store.now
    for conversation in ("never-sent", "c"):
        await upload(node, "ada", conversation)
    await ada.ok("append-message", content="Kept")

    async def with_files_after(days):
        with monkeypatch.context() as patch:
            patch.setattr(node.gateway.store, "now", lambda: round(clock() + days * DAY_MS))
            await Retention(node.gateway.hub, node.gateway.store, None).sweep()
        names = ("never-sent", "c")
        return [name for name in names if await node.gateway.store.blob_names(Key("", name))]

    assert await with_files_after(0.99) == ["never-sent", "c"]
    assert await with_files_after(1.01) == ["c"]
    await ada.ok("append-message", conversation="never-sent", content="At last")
