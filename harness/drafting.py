"""An own agent on a bare socket, about to write its answer."""


async def claimed(node):
    """Ada has asked. Gives her, the worker, the run, its claim and a chunk's common fields."""
    await (await node.connect("shop", "app")).ok("create-conversation", owner="ada", agent="own")
    ada, worker = await node.join("ada"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Shall I?"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    chunk = {"type": "write-draft", "conversation": "c", "claim": claim, "partType": "text"}
    return ada, worker, run, claim, chunk
