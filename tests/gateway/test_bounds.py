"""Whatever a model, a worker or a user sends, the work that it causes is bounded."""

from harness.model import Hold, Say
from harness.peer import text_of
from tests.files.samples import PNG


async def upload(node, data, media_type):
    async with node.http("ada") as http:
        headers = {"Content-Type": media_type}
        return await http.post("/v1/conversations/c/files", content=data, headers=headers)


async def test_a_model_that_writes_past_a_record_is_stopped(start, model):
    node = await start(limits={"record_bytes": 4096})
    ada, never = await node.join("ada"), Hold()
    model.reply(Say("x" * 100_000, "more"), never)

    assert (await ada.ask("Go on for ever"))["outcome"] == "completed"
    [answer] = ada.records("assistant-message")
    assert (answer["status"], set(text_of(answer))) == ("truncated", {"x"})
    assert len(model.prompts) == 1


async def test_a_file_that_is_attached_again_is_read_to_the_model_once(node, model):
    ada = await node.join("ada")
    part = (await upload(node, b"The quarterly figures.", "text/plain")).json()
    await ada.ask([part] * 50)
    await ada.ask([{"type": "text", "text": "Again:"}, part])

    assert [prompt.text.count("quarterly") for prompt in model.prompts] == [1, 1]
    assert "quarterly" in model.prompts[-1].messages[-1].text


async def test_each_copy_of_an_image_counts_towards_a_requests_size(node, model, monkeypatch):
    monkeypatch.setattr("talkway.agent.inputs.attachments.MOST_BYTES", 2500)
    ada = await node.join("ada")
    part = (await upload(node, PNG + bytes(1000), "image/png")).json()
    await ada.ask([part] * 2)
    await ada.ask([part])

    assert [str(request).count(";base64,") for request in model.requests] == [2, 0]


async def test_a_page_size_past_the_limit_gives_the_largest_page(node):
    ada = await node.join("ada")
    await ada.ok("append-message", content="Hello")

    page = await ada.ok("history", limit=100_000)
    assert (len(page["records"]), page["more"]) == (2, False)
    assert len((await node.get("/v1/conversations/c/records", limit=100_000))["records"]) == 2


async def test_a_conversations_uploads_have_a_quota_that_a_redaction_frees(start):
    node = await start(limits={"conversation_file_bytes": 1_000_000})
    first = (await upload(node, bytes(600_000), "application/zip")).json()
    refusal = await upload(node, bytes(600_000), "application/zip")
    assert (refusal.status_code, refusal.json()["code"]) == (413, "too_large")

    olga = await node.join("olga", "operator")
    await (await node.join("ada")).ok("append-message", id="m", content=[first])
    await olga.ok("redact", record="m")
    statuses = [(await upload(node, b"tiny", "text/plain")).status_code for _ in range(4)]
    assert statuses == [200, 200, 200, 413]
