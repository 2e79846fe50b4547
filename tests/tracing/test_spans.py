"""What a collector gets of a run."""

import json
from datetime import datetime

import pytest

from harness.model import Call, Hold, HttpError, Say, Think
from harness.tools import endpoint
from talkway import tool
from tests.context.talking import compacting, delete, fill, lookup, overflow
from tests.context.test_progress import SMALL, caught_up, pile_up
from tests.tracing.receiver import CALLER, OTHER_TRACE, OTHER_TRACEPARENT, TRACE, TRACEPARENT

SECRET = "ZX-4111-QQ"


def at(record):
    return datetime.fromisoformat(record["at"])


def outcomes(spans):
    return [(span.name, span["talkway.outcome"], span["error.type"]) for span in spans]


async def test_a_run_is_one_trace_with_the_times_of_its_records(start, model, otlp):
    model.reply(Call("delete", {"name": "x"}))
    model.reply(Say("Gone."))
    node = await start([delete])
    ada, olga = (
        await node.join("ada", tenant="acme"),
        await node.join("o", "operator", tenant="acme"),
    )
    sent = await ada.ok("send-message", content="Delete x")
    wait = await olga.record("wait")
    await olga.ok("resume", wait=wait["id"], decision="approve")
    ended = await olga.record("run-ended")

    run = await otlp.run()
    assert (run.parent, run.start, run.end) == ("", at(olga.records("run-started")[0]), at(ended))
    everywhere = {"gen_ai.conversation.id": "c", "talkway.tenant": "acme"}
    assert run.attributes == everywhere | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "default",
        "gen_ai.provider.name": "openai",
        "talkway.run.id": sent["run"],
        "talkway.run.attempts": 1,
        "talkway.outcome": "completed",
    }
    asked, waited, ran, answered = otlp.under(run)
    assert outcomes([asked, waited, ran, answered]) == [
        ("chat mock", "complete", None),
        ("wait approval", "approve", None),
        ("execute_tool delete", "ok", None),
        ("chat mock", "complete", None),
    ]
    kinds = ("wait", "resume", "tool-started", "tool-result")
    assert [waited.start, waited.end, ran.start, ran.end] == [at(olga.records(k)[0]) for k in kinds]
    answer = olga.records("assistant-message")[1]
    assert (answered.start, answered.end) == (at(olga.records("model-call")[1]), at(answer))
    assert answered.is_client
    assert (
        answered.attributes.items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "mock",
            "gen_ai.usage.input_tokens": answer["usage"]["promptTokens"],
            "gen_ai.usage.output_tokens": answer["usage"]["completionTokens"],
            "gen_ai.response.finish_reasons": ["stop"],
            "server.address": "127.0.0.1",
        }.items()
    )
    assert asked["gen_ai.response.finish_reasons"] == ["tool_calls"]
    assert (ran["gen_ai.tool.name"], ran["gen_ai.tool.call.id"]) == ("delete", wait["call"])
    assert [sent["traceparent"] for sent in model.headers] == [
        asked.traceparent,
        answered.traceparent,
    ]
    assert len(otlp.spans) == 5
    assert run.resource["service.name"] == "talkway"


async def test_no_span_holds_what_anyone_wrote(start, model, otlp):
    @tool(approval=True)
    def pay(to: str):
        """Pays."""
        raise ValueError(SECRET)

    hooks = [{"on": "answer", "function": "harness.hooks:broken", "on_error": "allow"}]
    node = await start([pay], hooks=hooks, agents={"own": {"external": True}})
    ada, olga = await node.join("ada", name=SECRET), await node.join("olga", "operator")
    model.reply(Think(SECRET), Say(f"{SECRET}. "), Call("pay", {"to": SECRET}), Call(SECRET))
    model.reply(HttpError(401, body=SECRET))
    await ada.ok("send-message", content=SECRET, context={SECRET: SECRET})
    wait = await olga.record("wait")
    await olga.ok("resume", wait=wait["id"], decision="approve", reason=SECRET)
    ended = await olga.record("run-ended")
    assert SECRET in ended["error"]["detail"]

    run, code = await otlp.run(), ended["error"]["code"]
    assert (run.has_failed, run["error.type"]) == (True, code)
    assert set(outcomes(span for span in otlp.under(run) if span.has_failed)) == {
        ("hook answer", None, "HookFailed"),
        ("execute_tool", "error", "tool_error"),
        ("execute_tool pay", "error", "tool_error"),
        ("chat mock", "interrupted", code),
    }

    bob, worker = (
        await node.join("bob", conversation="d", agent="own"),
        await node.join("w", "agent", "d"),
    )
    claim = (await worker.ok("claim-run", run=(await bob.ok("send-message", content="Hi"))["run"]))[
        "claim"
    ]
    error = {"code": f"No card {SECRET}", "message": SECRET}
    await worker.ok("end-run", claim=claim, outcome="failed", error=error)
    assert (await otlp.run(agent="own"))["error.type"] == "_OTHER"
    assert SECRET.encode() not in otlp.raw


async def test_hooks_are_in_the_runs_trace_and_are_told_of_it(start, otlp):
    def screen(request):
        return {"refuse": "No."} if request.json()["text"] == "Bad" else {}

    async with endpoint(screen) as hook:
        node = await start(hooks=[{"on": on, "url": hook.url} for on in ("user-message", "answer")])
        ada = await node.join("ada")
        await ada.ask("Hello")
        spans = [span for span in otlp.under(await otlp.run()) if span.name.startswith("hook")]
        assert {span.name for span in spans} == {"hook user-message", "hook answer"}
        assert [each.headers["traceparent"] for each in hook.requests] == [
            s.traceparent for s in spans
        ]

        assert (
            await ada.refused("append-message", content="Bad", traceparent=TRACEPARENT) == "refused"
        )
    refusal = await otlp.span("hook user-message", 2)
    assert (refusal.trace, refusal.parent, refusal["talkway.outcome"]) == (TRACE, CALLER, "refused")


async def test_a_compaction_is_in_the_trace_of_what_needed_it(start, model, otlp):
    node = await start(context=compacting())
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await fill(ada)
    await ada.ask(overflow(), traceparent=TRACEPARENT)
    completed = await olga.record("compaction-completed")
    span = await otlp.span("compact")
    assert (span.trace, span.parent) == (TRACE, (await otlp.run(4)).id)
    assert span["gen_ai.usage.output_tokens"] == completed["usage"]["completionTokens"]
    assert span["talkway.compaction.tokens_after"] == completed["tokensAfter"]
    assert span.traceparent in [each["traceparent"] for each in model.headers]

    await olga.ok("compact", traceparent=OTHER_TRACEPARENT)
    asked = await otlp.span("compact", 2)
    assert (asked.trace, asked.parent) == (OTHER_TRACE, CALLER)


@pytest.mark.parametrize(
    "command", [{"kind": "compact"}, {"kind": "send-message", "content": "Go"}]
)
async def test_the_pieces_of_a_long_compaction_stay_together(start, otlp, command):
    olga = await (await start(context=compacting(), summarizer=SMALL)).join("olga", "operator")
    await pile_up(olga, 8)
    await olga.ok(**command, traceparent=TRACEPARENT)
    await caught_up(olga)
    await otlp.span("compact", max(2, len(olga.records("compaction-completed"))))
    parent = CALLER if command["kind"] == "compact" else (await otlp.run()).id
    assert {(span.trace, span.parent) for span in otlp.named("compact")} == {(TRACE, parent)}


async def test_a_title_is_under_the_run_that_it_came_from(start, model, otlp):
    await (await (await start(agent={"auto_title": True})).join("ada")).ask("Hello")
    title = await otlp.span("chat mock", 2)
    assert (title["talkway.purpose"], title.parent) == ("title", (await otlp.run()).id)
    assert model.headers[-1]["traceparent"] == title.traceparent


@pytest.mark.parametrize("begun", [[], [Say("Half ")]], ids=["before a word", "half-way"])
async def test_a_cancel_ends_the_spans_and_is_no_error(node, model, otlp, begun):
    model.reply(*begun, hold := Hold())
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Go"))["run"]
    await hold.reached.wait()
    await ada.until(lambda: ada.streamed or not begun)
    await ada.ok("cancel", run=run)
    await otlp.run()
    assert outcomes(otlp.spans) == [
        ("chat mock", "cancelled", None),
        ("invoke_agent default", "cancelled", None),
    ]


async def test_an_edit_and_a_regeneration_each_have_their_own_trace(node, otlp):
    ada = await node.join("ada")
    await ada.ask("Helo", id="m1", traceparent=TRACEPARENT)
    edited = await ada.ask("Hello", supersedes="m1")
    await ada.ok("regenerate", run=edited["run"], traceparent=OTHER_TRACEPARENT)
    first, second, third = [await otlp.run(nth) for nth in (1, 2, 3)]
    assert [(run.trace, run.parent) for run in (first, third)] == [
        (TRACE, CALLER),
        (OTHER_TRACE, CALLER),
    ]
    assert (second.trace in (TRACE, OTHER_TRACE), second.parent) == (False, "")
    assert [len(otlp.under(run)) for run in (first, second, third)] == [1, 1, 1]


@pytest.mark.parametrize("when_busy", ["steer", "queue"])
async def test_a_message_that_joins_anothers_run_links_to_it(start, model, otlp, when_busy):
    model.reply(hold := Hold(), Call("lookup"))
    ada = await (await start([lookup])).join("ada")
    await ada.ok("send-message", content="One")
    await hold.reached.wait()
    for traceparent in (TRACEPARENT, OTHER_TRACEPARENT):
        await ada.ok("send-message", content="More", whenBusy=when_busy, traceparent=traceparent)
    hold.release()

    run = await otlp.run(1 if when_busy == "steer" else 2)
    joins = [(span.trace, span.parent, span.links) for span in otlp.named("join_run")]
    expected = [(trace, CALLER, [(run.trace, run.id)]) for trace in (TRACE, OTHER_TRACE)]
    assert (joins, run.trace == TRACE) == (
        (expected, False) if when_busy == "steer" else (expected[1:], True)
    )


async def test_a_message_that_was_taken_and_not_answered_gets_a_second_span(start, otlp):
    node = await start(agents={"own": {"external": True}})
    ada, worker = await node.join("ada", agent="own"), await node.join("worker", "agent")
    await ada.ok("send-message", content="One")
    for nth in (1, 2):
        run = await ada.record("run-started", nth=nth)
        claim = (await worker.ok("claim-run", run=run["id"]))["claim"]
        if nth == 1:
            await ada.ok("send-message", content="Two", whenBusy="steer", traceparent=TRACEPARENT)
            await worker.ok("model-input", claim=claim)
        await worker.ok("end-run", claim=claim, outcome="completed")
    again = await otlp.run(2, "own")
    assert otlp.under(await otlp.span("join_run")) == [again]


async def test_a_redaction_leaves_the_trace_and_a_deletion_sends_nothing(start, model, otlp):
    model.reply(Call("delete", {"name": "x"}))
    node = await start([delete])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", id="m1", content=SECRET, traceparent=TRACEPARENT)
    wait = await olga.record("wait")
    await olga.ok("redact", record="m1")
    [message] = [record for record in await node.records() if record["id"] == "m1"]
    assert (message["trace"]["id"], SECRET in json.dumps(message)) == (TRACE, False)
    model.reply(Call("delete", {"name": "y"}))
    await olga.ok("resume", wait=wait["id"], decision="deny")
    await olga.record("wait", nth=2)
    async with node.http("shop", "app") as http:
        (await http.delete("/v1/conversations/c")).raise_for_status()

    await (await node.join("ada", conversation="d")).ask("Hello")
    assert (await otlp.run())["gen_ai.conversation.id"] == "d"
    assert outcomes(span for span in otlp.spans if span.trace == TRACE) == [
        ("chat mock", "complete", None),
        ("wait approval", "deny", None),
        ("execute_tool delete", "denied", None),
        ("chat mock", "complete", None),
    ]


async def test_two_tenants_with_the_same_ids_and_caller_share_no_span(node, otlp):
    for tenant in ("acme", "globex"):
        ada = await node.join("ada", tenant=tenant)
        ended = await ada.ask("Hello", id="m1", traceparent=TRACEPARENT)
        await ada.ok("regenerate", id="again", run=ended["run"], traceparent=TRACEPARENT)
        await ada.record("run-ended", run="again")
    await otlp.run(4)
    for run in otlp.named("invoke_agent default"):
        assert [span["talkway.tenant"] for span in otlp.under(run)] == [run["talkway.tenant"]]
