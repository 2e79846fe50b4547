import json

import pytest
from jsonschema import Draft202012Validator

from harness.gateway import running, settings_for
from harness.model import Call, Say, Think
from talkway import tool
from talkway_protocol.schema import json_schema
from tests.protocol.compatibility import PUBLISHED, breaks


def published():
    return json.loads(PUBLISHED.read_text())


def test_the_models_break_no_program_written_against_the_published_schema():
    assert breaks(published(), json_schema()) == []


def test_the_published_schema_is_current():
    assert published() == json_schema(), "Run: python -m tests.protocol.compatibility"


def fields(definitions, name):
    return definitions[name]["properties"]


CHANGES = {
    "run<string> is gone": lambda d: fields(d, "Cancel").pop("run"),
    "<type=heartbeat> is gone": lambda d: fields(d, "Heartbeat")["type"].update(const="beat"),
    "=deny> is gone": lambda d: fields(d, "ResumeWait")["decision"]["enum"].remove("deny"),
    "limit is now required": lambda d: d["History"]["required"].append("limit"),
    "maximum is stricter": lambda d: fields(d, "History")["limit"].update(maximum=10),
    "default has changed": lambda d: fields(d, "History")["limit"].update(default=10),
    "pattern has changed": lambda d: fields(d, "Cancel")["run"].update(pattern="^a$"),
    "text may now be missing": lambda d: d["Delta"]["required"].remove("text"),
    "part<null> is a new form": lambda d: fields(d, "Delta").update(
        part={"anyOf": [{"type": "integer"}, {"type": "null"}]}
    ),
}


@pytest.mark.parametrize("complaint", CHANGES)
def test_each_kind_of_break_is_found(complaint):
    changed = published()
    CHANGES[complaint](changed["$defs"])
    assert any(complaint in found for found in breaks(published(), changed))


def test_additions_are_no_break():
    changed = published()
    fields(changed["$defs"], "Cancel")["why"] = {"type": "string"}
    fields(changed["$defs"], "Delta")["at"] = {"type": "string"}
    fields(changed["$defs"], "RunEnded")["outcome"]["enum"].append("paused")
    fields(changed["$defs"], "History")["limit"]["minimum"] = 0
    assert breaks(published(), changed) == []


async def test_what_a_gateway_sends_fits_the_schema(tmp_path, model):
    @tool(approval=True)
    def refund() -> str:
        """Refunds."""
        return "done"

    model.reply(Think("Hm."), Say("Asking."), Call("refund"))
    async with running(settings_for(tmp_path, model), tools=[refund]) as node:
        ada, olga = await node.join("ada"), await node.join("olga", "operator")
        await olga.subscribe("inbox")
        await ada.ok("send-message", content="Refund me")
        wait = (await olga.record("wait"))["id"]
        late = await node.join("ada")
        await olga.ok("resume", wait=wait, decision="approve")
        assert await olga.refused("resume", wait=wait, decision="deny") == "wait_closed"
        await ada.record("run-ended")
    validator = Draft202012Validator(published() | {"anyOf": [{"$ref": "#/$defs/ServerFrame"}]})
    frames = ada.frames + olga.frames + late.frames
    assert len({frame["type"] for frame in frames}) >= 8
    assert [frame for frame in frames if not validator.is_valid(frame)] == []
