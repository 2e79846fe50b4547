"""Under /v1, every error has the shape that the document promises."""

from talkway.memory import Memory


async def test_an_unknown_route_is_refused_like_anything_else(node):
    async with node.http("ada") as http:
        for path in ("/v1/nothing", "/v1/conversations/a%2Fb", "/v1/conversations//records"):
            reply = await http.get(path)
            assert (reply.status_code, reply.json()["code"]) == (404, "not_found")
        page = await http.get("/nothing")
        assert (page.status_code, page.text) == (404, "Not Found")


async def test_a_wrong_method_is_told_all_the_right_ones(node):
    async with node.http("ada") as http:
        reply = await http.put("/v1/conversations/c")
    assert (reply.status_code, reply.json()["code"]) == (405, "invalid")
    assert reply.headers["allow"] == "DELETE, GET, HEAD"


async def test_a_bug_is_an_internal_error_that_quotes_nothing(node, monkeypatch):
    monkeypatch.setattr(Memory, "notes", lambda *_: {}["a secret"])
    async with node.http("shop", "app") as http:
        reply = await http.get("/v1/memory/s")
    assert (reply.status_code, reply.json()["code"]) == (500, "internal")
    assert "secret" not in reply.text
