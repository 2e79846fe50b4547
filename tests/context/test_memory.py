from harness.model import Call
from talkway.agent.tools import ToolContext, tool

SCOPE = "/v1/memory/customer:42"


@tool()
async def note(scope: str, text: str, context: ToolContext):
    """Keeps a note."""
    await context.remember(scope, "wish", text)


async def test_a_conversation_reads_and_writes_only_its_scopes(start, model):
    node = await start([note])
    app, olga = await node.join("shop", "app"), await node.join("olga", "operator")
    async with node.http("shop", "app") as http, node.http("shop", "app", tenant="x") as other:
        (await http.put(f"{SCOPE}/plan", json={"text": "Gold plan"})).raise_for_status()
        (await other.put(f"{SCOPE}/plan", json={"text": "Unseen"})).raise_for_status()
        (await http.put("/v1/memory/customer:7/plan", json={"text": "Unseen"})).raise_for_status()
        settings = {"memoryScopes": ["customer:42"]}
        await app.ask("Hello")
        assert "Gold" not in model.prompts[-1].text
        assert await olga.refused("configure", settings=settings) == "forbidden"
        await app.ok("configure", settings=settings)

        model.reply(*(Call("note", {"scope": f"customer:{n}", "text": "Tea"}) for n in (42, 7)))
        await app.ask("Remember that I like it")
        prompt = model.prompts[-1]
        assert '{"plan": "Gold plan", "wish": "Tea"}' in prompt.messages[0].text
        assert "Gold" not in prompt.system
        assert "Unseen" not in prompt.text
        assert sorted(result["status"] for result in app.records("tool-result")) == ["error", "ok"]

        (await http.delete(f"{SCOPE}/plan")).raise_for_status()
        assert (await http.get(SCOPE)).json() == {"notes": {"wish": "Tea"}}


async def test_bad_notes_and_other_roles_are_refused(start):
    node = await start()
    async with node.http("olga", "operator") as http:
        assert (await http.get(SCOPE)).status_code == 403
        assert (await http.put(f"{SCOPE}/a", json={"text": "x"})).status_code == 403
    async with node.http("shop", "app") as http:
        for path, body, status in [
            (f"{SCOPE}/a", b"plain", 400),
            (f"{SCOPE}/a", b'{"text": " "}', 400),
            (f"{SCOPE}/a", b'{"text": "\\u0000"}', 400),
            (f"{SCOPE}/a", b'{"text": "%s"}' % (b"x" * 4097), 413),
            (f"{SCOPE}/a b", b'{"text": "x"}', 400),
            ("/v1/memory/{x}/a", b'{"text": "x"}', 400),
        ]:
            assert (await http.put(path, content=body)).status_code == status
        replies = [await http.put(f"{SCOPE}/{n}", json={"text": "x"}) for n in (*range(101), 0)]
        assert [reply.status_code for reply in replies[-3:]] == [200, 413, 200]
