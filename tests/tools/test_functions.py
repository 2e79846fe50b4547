import asyncio
import dataclasses
import datetime
import decimal
import sys
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from harness.tools import CONTEXT, call, toolbox
from talkway.agent.tools import ToolContext, ToolSetupError, tool
from talkway.base.threads import MAX_THREADS


class Address(BaseModel):
    city: str


@dataclasses.dataclass
class Reading:
    value: float


@tool(approval={"quorum": 2}, idempotent=True, visible=True, timeout_s=5)
async def ship(
    to: Address,
    context: ToolContext,
    on: datetime.date,
    boxes: Annotated[int, Field(ge=1, description="How many.")] = 1,
    copy: Literal["yes", "no"] = Field("no", description="Send a receipt."),
):
    """Ships an order."""
    return [to.city, on.isoweekday(), boxes, copy, context.principal.id, context.approvers]


async def test_the_signature_is_the_schema_and_the_decorator_the_policy():
    async with toolbox(ship) as box:
        [spec], policy = box.specs, box.policies["ship"]
    assert (spec.name, spec.description) == ("ship", "Ships an order.")
    assert spec.parameters["required"] == ["to", "on"]
    assert spec.parameters["properties"] == {
        "to": {"$ref": "#/$defs/Address"},
        "on": {"type": "string", "format": "date"},
        "boxes": {"type": "integer", "minimum": 1, "default": 1, "description": "How many."},
        "copy": {
            "type": "string",
            "enum": ["yes", "no"],
            "default": "no",
            "description": "Send a receipt.",
        },
    }
    assert policy.parameters == spec.parameters
    assert (policy.approval.quorum, policy.idempotent, policy.visible) == (2, True, True)
    assert policy.timeout.total_seconds() == 5


async def test_arguments_arrive_typed_beside_the_context():
    async with toolbox(ship) as box:
        outcome = await call(box, "ship", to={"city": "Oslo"}, on="2025-01-06")
    assert outcome == ("ok", ["Oslo", 1, 1, "no", "ada", ["olga", "omar"]])


async def test_a_model_cannot_supply_the_context():
    async with toolbox(ship) as box:
        outcome = await call(box, "ship", to={"city": "Oslo"}, on="2025-01-06", context={})
    assert outcome[0] == "error"
    assert outcome[1]["error"].startswith("Invalid arguments: context")


async def test_a_decimal_has_the_digits_that_were_approved():
    def pay(amount: decimal.Decimal, reference: int, rate: float):
        return [str(amount), str(reference), rate]

    arguments = '{"amount": 12345678901234567.89, "reference": 123456789012345678901, "rate": 0.1}'
    async with toolbox(pay) as box:
        outcome = await box.run("pay", arguments, CONTEXT)
    assert outcome.result_json == '["12345678901234567.89","123456789012345678901",0.1]'


def _cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "result"),
    [
        (None, None),
        ("plain", "plain"),
        (
            [float("nan"), float("-inf"), Reading(float("inf"))],
            ["NaN", "-Infinity", {"value": "Infinity"}],
        ),
        ({"a\0": "b\ud83d"}, {"a\ufffd": "b\ufffd"}),
        ("é".encode(), "é"),
        ({"png": b"\x89PNG\xff"}, {"png": "[5 bytes of binary data]"}),
        ({1: Address(city="Oslo")}, {"1": {"city": "Oslo"}}),
        ((datetime.date(2025, 1, 6), decimal.Decimal("1.10")), ["2025-01-06", "1.10"]),
        (2**70, 2**70),
    ],
    ids=ascii,
)
async def test_any_value_becomes_strict_json(value, result):
    async with toolbox(tool(name="give")(lambda: value)) as box:
        assert await call(box, "give") == ("ok", result)


@pytest.mark.parametrize(
    ("make", "cause"),
    [(_cycle, "can't be written as JSON"), (lambda: "x" * (21 << 20), "over 20 MiB")],
)
async def test_a_result_that_cannot_be_kept_says_that_the_tool_ran(make, cause):
    async with toolbox(tool(name="give")(lambda: make())) as box:
        status, result = await call(box, "give")
    assert status == "error"
    assert "The tool ran" in result["error"]
    assert cause in result["error"]


@pytest.mark.parametrize("in_thread", [True, False])
@pytest.mark.parametrize(
    ("error", "words"),
    [
        (LookupError("no order\0 7"), "LookupError: no order\ufffd 7"),
        (SystemExit(3), "SystemExit: 3"),
        (StopIteration(), "StopIteration"),
        (asyncio.CancelledError(), "cancelled"),
        (ExceptionGroup("several", [KeyError("k")]), "KeyError"),
    ],
    ids=ascii,
)
async def test_an_exception_becomes_an_error_result(error, words, in_thread):
    def fail():
        raise error

    async def fail_later():
        fail()

    async with toolbox(tool(name="fail")(fail if in_thread else fail_later)) as box:
        status, result = await call(box, "fail")
    assert status == "error"
    assert words in result["error"]


async def test_a_tool_that_ignores_its_timeout_still_ends_as_a_result():
    released = asyncio.Event()

    @tool(timeout_s=0.05)
    async def stubborn():
        try:
            await released.wait()
        except asyncio.CancelledError:
            await released.wait()

    async with toolbox(stubborn) as box:
        status, result = await call(box, "stubborn")
    released.set()
    assert status == "error"
    assert "within 0.05 s" in result["error"]


async def test_hung_threads_are_bounded_and_starve_no_other_tool():
    released, started = threading.Event(), []

    @tool(timeout_s=0.5)
    def hang():
        started.append(threading.current_thread())
        released.wait(60)

    def quick():
        return "here"

    async with toolbox(hang, quick) as box:
        outcomes = await asyncio.gather(*(call(box, "hang") for _ in range(2 * MAX_THREADS)))
        assert await call(box, "quick") == ("ok", "here")
        assert len(started) == MAX_THREADS
        released.set()
    assert {status for status, _ in outcomes} == {"error"}
    assert all(thread.daemon for thread in started)


async def test_cancelling_the_call_cancels_the_tool():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with toolbox(slow) as box:
        running = asyncio.create_task(call(box, "slow"))
        await started.wait()
        running.cancel()
        await stopped.wait()
    assert running.cancelled()


async def test_the_settings_override_only_the_keys_that_they_give():
    async with toolbox(ship, tools=[{"name": "ship", "visible": False}]) as box:
        policy = box.policies["ship"]
        assert (policy.visible, policy.approval.quorum) == (False, 2)
        assert box.specs[0].description == "Ships an order."


async def test_the_settings_can_name_a_function():
    table = {"name": "leap", "function": "calendar:isleap", "approval": True}
    async with toolbox(tools=[table]) as box:
        assert await call(box, "leap", year=2024) == ("ok", True)
        assert box.policies["leap"].approval


async def test_a_policy_alone_binds_but_is_not_offered():
    tables = [{"name": "theirs", "approval": True}, {"name": "locate", "client": True}]
    async with toolbox(tools=tables) as box:
        assert [spec.name for spec in box.specs] == ["locate"]
        assert box.policies["theirs"].approval
        assert box.policies["locate"].client
        assert await call(box, "theirs") == ("error", {"error": "There is no tool named theirs."})


def takes_a_lock(lock: threading.Event): ...
def takes_anything(*things): ...
def takes_a_stranger(who: "Stranger"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("functions", "tables", "cause"),
    [
        ([takes_a_lock], [], "takes_a_lock.*Event"),
        ([takes_anything], [], r"\*things"),
        ([takes_a_stranger], [], "Stranger"),
        ([lambda: None], [], "<lambda>.*name"),
        ([tool(name="a", aproval=True)(lambda: None)], [], "aproval"),
        ([], [{"name": "a", "function": "no_such_module:f"}], "no_such_module"),
        ([], [{"name": "a", "function": "math:pi"}], "not a callable"),
        ([], [{"name": "a"}, {"name": "a"}], "2 tools are named a"),
        ([ship], [{"name": "ship", "client": True}], "2 tools are named ship"),
    ],
)
async def test_a_bad_setup_is_one_clear_line(functions, tables, cause):
    with pytest.raises(ToolSetupError, match=cause) as refusal:
        async with toolbox(*functions, tools=tables):
            pass
    assert "\n" not in str(refusal.value)


async def test_mcp_is_imported_only_for_a_server():
    program = (
        "import asyncio, sys; from talkway.agent.tools import Toolbox;"
        "asyncio.run(Toolbox([], []).__aenter__()); sys.exit('mcp' in sys.modules)"
    )
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
    assert await process.wait() == 0
