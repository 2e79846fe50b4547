import pytest

from harness.archives import archives
from harness.model import Call, Say, Think


async def refund(euros: int):
    return f"Paid {euros}."


@pytest.fixture
async def stocked(request, start, model):
    """A node with an archive, where Ada's conversation `0` holds some of everything.

    That is the first id that a fuzzer tries. The node's `ids` name what is in there.
    """
    node = await start(
        [refund],
        tools=[{"name": "refund", "approval": True}],
        agents={"own": {"external": True}},
        archive={"url": await archives(request, "sqlite")()},
        context={"strategy": "compaction", "keep_recent": 0},
        limits={"cpu_share": 1, "hold_s": 0.01},
    )
    ada, olga = await node.join("ada", "user", "0"), await node.join("olga", "operator", "0")
    async with node.http("ada") as http:
        part = (await http.post("/v1/conversations/0/files?name=a.txt", content="Hello")).json()
    model.reply(Think("Hm."), Call("refund", {"euros": 5}))
    model.reply(Say("Refunded."))
    await ada.ok("send-message", content=[{"type": "text", "text": "Refund me. " * 200}, part])
    wait = (await olga.record("wait"))["id"]
    await olga.ok("resume", wait=wait, decision="approve")
    run = (await olga.record("run-ended"))["run"]
    await olga.ok("update-conversation", title="A refund", metadata={"plan": "gold"})
    compaction = (await olga.ok("compact"))["compaction"]
    await olga.record("compaction-completed")
    answer = olga.records("assistant-message")[-1]["id"]
    node.ids = {"file": part["fileId"], "compaction": compaction, "wait": wait, "run": run}
    node.ids["record"] = answer
    return node
