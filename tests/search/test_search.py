"""`GET /v1/search`, on each store that has it."""

import asyncio

import pytest

from harness.archives import archives
from harness.model import Call, Say, Think
from talkway.data import upkeep

TOOLS = [{"name": "look_up"}, {"name": "track", "visible": True}]


async def look_up(customer: str) -> dict:
    """Looks up."""
    return {"risk": "first line\nfraudulent", "log": "filler " * 60_000 + "buried"}


async def track(parcel: str) -> str:
    """Tracks."""
    return "In Zürich"


@pytest.fixture(params=["store", "sqlite", "postgres"])
async def node(request, start, tmp_path, monkeypatch):
    """It indexes only when a test says so."""
    monkeypatch.setattr(upkeep, "keep_up", lambda *_: asyncio.sleep(0))
    if request.param == "store":
        tables = {"store": f"sqlite:///{tmp_path}/talkway.db"}
    else:
        tables = {"archive": {"url": await archives(request, request.param)(), "idle_s": 0.001}}
    return await start([look_up, track], tools=TOOLS, **tables)


async def page(node, q, sub="olga", role="operator", claims=(), **params):
    async with node.http(sub, role, **dict(claims)) as http:
        return (await http.get("/v1/search", params={"q": q, **params})).raise_for_status().json()


async def found(node, *arguments, **options):
    await upkeep.finish(node.gateway.store)
    return [each["record"] for each in (await page(node, *arguments, **options))["results"]]


async def upload(node, text):
    async with node.http("ada") as http:
        url, headers = "/v1/conversations/c/files?name=invoice.txt", {"Content-Type": "text/plain"}
        return (await http.post(url, content=text.encode(), headers=headers)).json()


async def test_each_reader_finds_what_they_may_read_and_nothing_else(node, model):
    ada = await node.join("ada", name="Ada Lovelace")
    olga = await node.join("olga", "operator")
    file = await upload(node, "padding " * 9000 + "Rechnung für Müller")
    calls = Call("look_up", '{"customer": "Ren\\u00e9e"}'), Call("track", {"parcel": "P-77"})
    model.reply(Think("Pondering."), *calls)
    model.reply(Say("On its way."))
    await ada.ask([{"type": "text", "text": "Where is A-20417?"}, file], id="ask")
    await olga.ok("add-note", id="note", content="Difficult person")
    await olga.ok("update-conversation", title="Earlier")
    await olga.ok("update-conversation", id="title", title="Missing parcel")
    first = ada.records()[0]["id"]
    hidden, shown = (each["id"] for each in olga.records("tool-call"))
    results = {each["call"]: each["id"] for each in olga.records("tool-result")}

    for words, record, readers in [
        ("a-20417 WHERE", "ask", "user agent operator"),
        ("muller", "ask", "user agent operator"),
        ("invoice.txt", "ask", "user agent operator"),
        ("way", olga.records("assistant-message")[-1]["id"], "user agent operator"),
        ("missing", "title", "user agent operator"),
        ("lovelace", first, "user agent operator"),
        ("look_up", hidden, "user agent operator"),
        ("p-77", shown, "user agent operator"),
        ("zurich", results[shown], "user agent operator"),
        ("renee", hidden, "agent operator"),
        ("fraudulent", results[hidden], "agent operator"),
        ("buried", results[hidden], "agent operator"),
        ("difficult", "note", "operator"),
        ("pondering", None, ""),
        ("earlier", None, ""),
    ]:
        for role in ("user", "agent", "operator"):
            assert await found(node, words, "ada", role) == [record] * (role in readers), words
        assert await page(node, words, "bob", "user") == {"results": []}
        assert await page(node, words, "bob", "user", conversation="c") == {"results": []}
        assert await page(node, words, claims={"tenant": "other"}) == {"results": []}
        assert await page(node, words, claims={"conversations": ["d*"]}) == {"results": []}
    assert await found(node, "20417", "vera", "viewer", {"conversations": ["c*"]}) == ["ask"]
    assert (await page(node, "20417"))["results"] == [
        {"conversation": "c", "record": "ask", "seq": 2, "excerpt": "Where is A-20417? invoice.txt"}
    ]


async def test_pages_come_newest_first_and_notes_leave_no_trace_in_a_users(node):
    ada, olga = await node.connect("ada"), await node.connect("olga", "operator")
    for number in range(7):
        place = {"conversation": f"c{number // 4}"}
        await ada.ok("append-message", id=f"m{number}", content="A word", **place)
        await olga.ok("add-note", content="A word", **place)
    await upkeep.finish(node.gateway.store)
    pages = [await page(node, "word", "ada", "user", limit=3)]
    while before := pages[-1].get("next"):
        pages.append(await page(node, "word", "ada", "user", limit=3, before=before))
    records = [[each["record"] for each in page["results"]] for page in pages]
    assert records == [["m6", "m5", "m4"], ["m3", "m2", "m1"], ["m0"]]
    only = await page(node, "word", "ada", "user", limit=3, conversation="c1")
    assert ([each["record"] for each in only["results"]], "next" in only) == (records[0], False)


async def test_a_long_file_is_one_result(node):
    ada = await node.join("ada")
    for name in ("first", "second"):
        await ada.ok("append-message", id=name, content=[await upload(node, "again " * 20_000)])
    assert await found(node, "again") == ["second", "first"]
    before = (await page(node, "again", limit=1))["next"]
    assert await found(node, "again", limit=1, before=before) == ["first"]


async def test_a_small_page_skips_and_repeats_no_record(node):
    app = await node.connect("backend", "app")
    await app.ok("create-conversation", owner="carol", title="Plans of carol")
    await app.ok("append-message", id="long", content="x-y-z carol " + "x-y y-z " * 8000)
    await app.ok("append-message", id="mirrored", content="x-y y-z " * 8000 + "x-y-z")
    await app.ok("update-conversation", owner="carol.b")
    await upkeep.finish(node.gateway.store)
    for words, seqs in (("x-y-z", [3, 2]), ("carol", [2, 1])):
        pages = [await page(node, words, limit=1)]
        while before := pages[-1].get("next"):
            pages.append(await page(node, words, limit=1, before=before))
        assert [each["seq"] for one in pages for each in one["results"]] == seqs


@pytest.mark.parametrize("change", ["redact", "delete", "give away"])
async def test_a_stale_index_shows_nothing_from_the_ack_on(node, monkeypatch, change):
    ada, app = await node.join("ada"), await node.connect("backend", "app")
    await ada.ok("append-message", id="m", content=[await upload(node, "secret")])
    assert await found(node, "secret", "ada", "user") == ["m"]
    store, search = node.gateway.store, node.gateway.store.search
    stale = {}

    async def remembering(query):
        return stale.setdefault("matches", await search(query))

    monkeypatch.setattr(store, "search", remembering)
    assert await found(node, "secret", "ada", "user") == ["m"]
    if change == "delete":
        async with node.http("backend", "app") as http:
            await http.delete("/v1/conversations/c")
    elif change == "redact":
        await app.ok("redact", record="m")
    else:
        await app.ok("update-conversation", owner="bob")
    assert await page(node, "secret", "ada", "user") == {"results": []}


async def test_a_query_is_text(node):
    await (await node.join("ada")).ok(
        "append-message", id="m", content="cats \u0640\u0640 and dogs"
    )
    for query in ['"cats', "cats*", "(cats) AND dogs", "-cats", "cats:", "cats\0", "'cats';--"]:
        assert await found(node, query) == ["m"]
    for query in ["cats OR mice", "cat*", "NEAR(cats dogs)", "%", " ", "*", "🙂", "\\", "log1"]:
        assert await page(node, query) == {"results": []}
    async with node.http("ada") as http:
        for bad in ["", "q=", f"q={'x' * 201}", "q=a&limit=0", "q=a&before=x", "q=a&other=1"]:
            assert (await http.get(f"/v1/search?{bad}")).json()["code"] == "invalid"
        assert (await http.get("/v1/search?q=a", headers={"Authorization": ""})).status_code == 401


async def test_redis_with_no_archive_names_the_setting(start):
    async with (await start()).http("ada") as http:
        error = (await http.get("/v1/search?q=word")).json()
    assert (error["code"], "archive.url" in error["message"]) == ("no_search", True)
