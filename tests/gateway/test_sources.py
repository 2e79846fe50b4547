"""What a tool cites, the answer that follows shows."""

from urllib.parse import urlencode

import pytest
from starlette.responses import JSONResponse

from harness.hooks import all_stored
from harness.model import Call, Hold, Say
from harness.peer import text_of
from harness.tools import endpoint
from talkway import ToolContext
from tests.tools import reporting_server


def look_up(pages: list[str], context: ToolContext, padding: int = 0):
    for page in pages:
        context.cite(f"https://wiki.example/{page}", page.title())
    if "broken" in pages:
        raise LookupError
    return "Found." + " " * padding


def looking_up(*pages, **more):
    return Call("look_up", {"pages": pages, **more})


def sources_of(message):
    return [(part["url"], part.get("title")) for part in message["content"] if "url" in part]


def titles(peer):
    return [[title for _, title in sources_of(each)] for each in peer.records("assistant-message")]


async def test_the_answer_has_each_source_of_its_run_once(start, model):
    model.reply(looking_up("returns", "returns"))
    model.reply(Say("One more look."), looking_up("prices", "returns"), looking_up("broken"))
    ada = await (await start([look_up])).join("ada")
    await ada.ask("Can I return it?")
    await ada.ask("Thanks")
    assert titles(ada) == [[], [], ["Returns", "Prices"], []]
    assert [result for result in ada.records("tool-result") if "sources" in result] == []
    assert "wiki.example" not in str(model.requests)


async def test_an_answer_that_is_stopped_has_them_too(start, model):
    model.reply(looking_up("returns"))
    model.reply(Say("Within "), Hold())
    ada = await (await start([look_up])).join("ada")
    run = (await ada.ok("send-message", content="Can I return it?"))["run"]
    await ada.frame("delta")
    await ada.ok("cancel", run=run)
    await ada.record("run-ended")
    assert titles(ada) == [[], ["Returns"]]


async def test_an_http_tool_cites_in_a_header(start, model):
    cited = [("https://a.example/?x=1,2&y=3", "Größe, in cm"), ("https://b.example", None)]
    values = [urlencode({"url": url, "title": title or ""}) for url, title in cited]

    def reply(request):
        response = JSONResponse("Found.", headers={"Talkway-Source": f"{values[0]}, nonsense"})
        response.headers.append("talkway-source", values[1])
        return response

    model.reply(Call("find"))
    async with endpoint(reply) as tool:
        ada = await (await start(tools=[{"name": "find", "url": tool.url}])).join("ada")
        await ada.ask("How large?")
    assert sources_of(ada.records("assistant-message")[-1]) == cited


@pytest.mark.parametrize(("cite", "expected"), [(True, ["Returns"]), (False, [])])
async def test_an_mcp_resource_link_is_one(start, model, tmp_path, cite, expected):
    model.reply(Call("search"))
    ada = await (await start(mcp_servers=[reporting_server.table(tmp_path, cite=cite)])).join("ada")
    await ada.ask("Can I return it?")
    assert titles(ada) == [[], expected]


async def test_redacting_the_result_takes_them_out_of_the_answer(start, model):
    model.reply(Call("private"))
    model.reply(Say("It is there."))

    async def private(context: ToolContext):
        context.cite("https://wiki.example/diagnosis", "Diagnosis")

    node = await start([private])
    olga = await node.join("olga", "operator")
    await olga.ask("Where?")
    assert titles(olga) == [[], ["Diagnosis"]]
    await olga.ok("redact", record=olga.records("tool-result")[0]["id"])
    assert "iagnosis" not in await all_stored(node.gateway.settings)
    assert (
        text_of((await node.join("omar", "operator")).records("assistant-message")[1])
        == "It is there."
    )


@pytest.mark.parametrize(("pages", "padding"), [(200, 0), (10, 3000)])
async def test_no_number_of_them_costs_a_result_or_a_word_of_the_answer(
    start, model, pages, padding
):
    model.reply(looking_up(*map(str, range(pages)), padding=padding))
    model.reply(Say(answer := "word " * 500))
    olga = await (await start([look_up], limits={"record_bytes": 4096})).join("olga", "operator")
    assert (await olga.ask("All of it"))["outcome"] == "completed"
    message = olga.records("assistant-message")[-1]
    assert (text_of(message), message["status"]) == (answer, "complete")
    assert (olga.records("tool-result")[0]["status"], titles(olga)[-1][:10]) == (
        "ok",
        [*"0123456789"],
    )
