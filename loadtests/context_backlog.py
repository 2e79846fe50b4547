"""The memory that a long log's first turn takes, and the bytes that a turn stores.

Memory is how far a fresh node's peak resident size rises over one turn, from Redis. The log is
appended messages. The turn is measured again after the first of them has been redacted.
"""

import argparse
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.gateway import NodeProcess, running, settings_for
from harness.model import MockModel
from loadtests import rig
from loadtests.context_cost import TEXT, append_messages
from talkway.base.logs import configure_logs

_STRATEGIES = ("compaction", "windowing")
_TURNS = 600
_COUNTED_TURNS = 200
_WINDOWS = (10, 100)


def _peak_mb(node: NodeProcess) -> float:
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


async def _turn(node: NodeProcess, conversation: str) -> None:
    socket, _ = await rig.join(node, conversation)
    rig.post(socket, "send-message", conversation=conversation, content="And now?")
    while "outcome" not in (frame := json.loads(await socket.receive())).get("record", {}):
        assert frame["type"] != "error", frame
    assert frame["record"]["outcome"] == "completed", frame
    socket.close()


async def _rise_mb(node: NodeProcess, conversation: str) -> float:
    await node.stop()
    await node.start()
    await _turn(node, "warm-up")
    before = _peak_mb(node)
    await _turn(node, conversation)
    return _peak_mb(node) - before


async def _memory(records: int) -> None:
    async with MockModel() as model:
        settings = {"base_url": model.base_url, "name": "mock"}
        async with rig.deployment(processes=1, model=settings) as (_, [node]):
            for strategy in _STRATEGIES:
                await append_messages(node, strategy, strategy, records)
                first = await _rise_mb(node, strategy)
                shop = await rig.connect(node, "shop", "app")
                page = await rig.call(shop, "history", conversation=strategy, before=4)
                oldest = page["records"][-1]["id"]
                await rig.call(shop, "redact", conversation=strategy, record=oldest)
                shop.close()
                again = await _rise_mb(node, strategy)
                print(f"{strategy}: {first:.0f} MB at first, {again:.0f} MB after a redaction")


async def _stored(max_messages: int) -> None:
    context = {"max_messages": max_messages, "tokenizer": "bytes"}
    with TemporaryDirectory() as directory:
        async with (
            MockModel() as model,
            running(settings_for(Path(directory), model, context=context)) as node,
        ):
            olga = await node.join("olga", "operator")
            for number in range(_TURNS):
                if number <= _TURNS - _COUNTED_TURNS:
                    olga.frames.clear()
                assert (await olga.ask(TEXT.format(number)))["outcome"] == "completed"

    def bytes_a_turn(records: list[object]) -> int:
        return len(json.dumps(records, separators=(",", ":"))) // _COUNTED_TURNS

    carried = [call.get("carried") for call in olga.records("model-call")]
    print(
        f"max_messages = {max_messages}: {bytes_a_turn(olga.records()):,} bytes a turn, "
        f"of which {bytes_a_turn(carried):,} are carried"
    )


async def main(records: int) -> None:
    for max_messages in _WINDOWS:
        await _stored(max_messages)
    await _memory(records)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    configure_logs()
    rig.run(main(parser.parse_args().records))
