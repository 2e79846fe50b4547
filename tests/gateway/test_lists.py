"""`GET /v1/conversations` and `GET /v1/inbox`, on both stores."""

import json

import pytest

from harness.inbox import add_newer, open_approvals, pages, until_counted
from harness.model import Call, Say, Think

GATED = [{"name": "refund", "approval": True}]


@pytest.fixture(params=["redis", "sqlite"])
async def node(request, start, tmp_path):
    on_sqlite = {"store": f"sqlite:///{tmp_path}/lists.db"} if request.param == "sqlite" else {}
    return await start(tools=GATED, **on_sqlite)


async def test_all_that_waits_is_counted_and_paged_oldest_first(node, model):
    waits = await open_approvals(
        node, model, [f"{'eu' if n % 5 else 'us'}-{n}" for n in range(110)]
    )
    names = list(waits)
    eu, us = ([name for name in names if name.startswith(region)] for region in ("eu", "us"))
    olga = await node.connect("olga", "operator")
    await olga.ok("add-note", conversation=names[0], content="This doesn't make it younger.")
    await olga.ok("hand-over", conversation=eu[0], to="human")
    await olga.subscribe("inbox")
    assert [frame["conversation"] for frame in olga.of_type("inbox")][:100] == names[:100]
    await until_counted(olga, 110, mine=1)
    omar = await node.connect("omar", "operator", conversations=["us-*", eu[0]])
    await omar.subscribe("inbox")
    await until_counted(omar, 23)

    async with node.http("olga", "operator") as http:
        assert await pages(http, "/v1/inbox", "after", limit=55) == [names[:55], names[55:]]
        assert await pages(http, "/v1/inbox", "after", mine=True) == [[eu[0]]]
    async with node.http("omar", "operator", conversations=["us-*"]) as http:
        assert await pages(http, "/v1/inbox", "after", limit=22) == [us]

    await olga.ok("resume", conversation=eu[0], wait=waits[eu[0]], decision="deny")
    async with node.http("shop", "app") as http:
        await http.delete(f"/v1/conversations/{eu[1]}")
    await until_counted(olga, 108)
    await until_counted(omar, 22)


async def test_a_claim_gets_full_pages_behind_5000_newer_conversations(node, model):
    for name in ("exact", "ada-0"):
        await open_approvals(node, model, [name])
    app = await node.connect("shop", "app")
    for name in ("ada-1", "ada-2", "ada-3", "ada-4", "exact-not"):
        await app.ok("create-conversation", conversation=name)
    await add_newer(node, 5000)
    claim = {"conversations": ["ada-*", "exact"]}

    async with node.http("ada", **claim) as http:
        assert await pages(http, "/v1/conversations", limit=3) == [
            ["ada-4", "ada-3", "ada-2"],
            ["ada-1", "ada-0", "exact"],
        ]
        assert await pages(http, "/v1/conversations", attention=True) == [["ada-0", "exact"]]
        assert await pages(http, "/v1/conversations", id="exact-not") == [[]]
    async with node.http("zoe", conversations=["newer-*"]) as http:
        page = (await http.get("/v1/conversations", params={"limit": 2})).json()
        assert [each["id"] for each in page["conversations"]] == ["newer-999", "newer-998"]
    async with node.http("olga", "operator") as http:
        found = await pages(http, "/v1/conversations", search="ORDER EX")
        assert found == [[], [], ["exact"]]
    olga = await node.connect("olga", "operator", **claim)
    await olga.subscribe("inbox")
    assert (len(olga.of_type("inbox")), olga.of_type("reset")[0]["more"]) == (6, False)
    await until_counted(olga, 2)


async def test_a_users_list_has_only_what_they_may_see(node, model):
    model.reply(Think("SECRET"), Say("Asking."), Call("refund", {"memo": "SECRET"}))
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Refund", context={"page": "SECRET"})
    await olga.record("run-released")
    await olga.ok("add-note", content="SECRET")
    await (await node.connect("bob")).ok("append-message", conversation="his", content="SECRET")

    async with node.http("ada") as http:
        for query in ({}, {"attention": True}, {"id": "c"}, {"search": "ask"}):
            [row] = (await http.get("/v1/conversations", params=query)).json()["conversations"]
            assert (row["preview"], "SECRET" in json.dumps(row)) == ("Asking.", False)
        for query in ({"id": "his"}, {"search": "SECRET"}):
            assert await pages(http, "/v1/conversations", **query) == [[]]
        assert (await http.get("/v1/inbox")).status_code == 403
    async with node.http("ada", tenant="other") as http:
        assert await pages(http, "/v1/conversations") == [[]]
