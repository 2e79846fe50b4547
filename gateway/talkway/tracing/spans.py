"""The spans that an append ends, in the words of OpenTelemetry's GenAI conventions.

They hold ids, codes, counts and the names of the settings, and nothing that anyone wrote.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from talkway.config.model import ModelConfig
from talkway.conversation import handovers, lookups
from talkway.conversation.rules import BUILT_IN_WORKER, Rules
from talkway.conversation.state import State
from talkway_protocol import records as r
from talkway_protocol.base import Failure, Usage
from talkway_protocol.traces import Trace

Attributes = dict[str, str | int | list[str] | None]
Models = Mapping[str | None, ModelConfig]

_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")


@dataclass(slots=True)
class Span:
    name: str
    attributes: Attributes = field(default_factory=dict)
    """Those that are None are left out."""
    error: str | None = None
    """A code, and never a message."""
    link: Trace | None = None
    is_client: bool = False
    """It stands for a request to another service."""

    def add_usage(self, usage: Usage | None) -> None:
        if usage:
            self.attributes |= {
                "gen_ai.usage.input_tokens": usage.prompt_tokens or None,
                "gen_ai.usage.output_tokens": usage.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            }


@dataclass(frozen=True, slots=True)
class Ended:
    trace: Trace
    span: Span
    start: datetime
    end: datetime


def chat_span(model: str | None, config: ModelConfig | None) -> Span:
    """`config` is None for a model that your own worker has asked."""
    span = _operation("chat", model, {"gen_ai.request.model": model})
    span.is_client = True
    if config:
        span.attributes |= {
            "gen_ai.provider.name": _provider_of(config),
            "server.address": config.base_url.host,
            "server.port": config.base_url.port,
        }
    return span


def hook_span(name: str, event: str, *, is_remote: bool) -> Span:
    return Span(f"hook {event}", {"talkway.hook.name": name}, is_client=is_remote)


def ended_by(
    records: Sequence[r.Record], states: Sequence[State], rules: Rules, models: Models
) -> Iterator[Ended]:
    """`states` are the one that `records` were appended to, and that after each."""
    calling = {record.causes[0] for record in records if isinstance(record, r.ToolCall)}
    for record, (before, after) in zip(records, pairwise(states), strict=True):
        match record:
            case r.RunStarted() | r.RunSteered():
                yield from _joins(record, before, after)
            case r.AssistantMessage():
                yield from _answer(record, before, rules, models, has_calls=record.id in calling)
            case r.RunReleased() | r.RunEnded():
                yield from _unanswered(record, before, rules, models)
                yield from (
                    _run(record, before, rules, models) if isinstance(record, r.RunEnded) else ()
                )
            case r.ToolResult():
                yield from _tool(record, before, rules)
            case r.Resume():
                yield from _wait(record, before, rules)
            case r.CompactionCompleted() | r.CompactionFailed():
                yield from _compaction(record, before, rules)


def _run(record: r.RunEnded, state: State, rules: Rules, models: Models) -> Iterator[Ended]:
    if (run := state.run) and run.trace and run.started_at:
        agent = rules.agent(run.first_agent)
        config = None if agent.external else models.get(agent.model)
        attributes: Attributes = {
            "gen_ai.agent.name": run.first_agent,
            "gen_ai.provider.name": _provider_of(config) if config else None,
            "talkway.run.id": run.id,
            "talkway.run.attempts": run.lapses + 1,
            "talkway.outcome": record.outcome,
        }
        span = _operation("invoke_agent", run.first_agent, attributes)
        span.error = _error_of(record)
        yield Ended(run.trace, span, run.started_at, record.at)


def _joins(record: r.RunStarted | r.RunSteered, before: State, after: State) -> Iterator[Ended]:
    """A run is in the trace of its first request. The trace of each other one points to it."""
    run = after.run
    assert run
    for request in before.queue:
        if request.id in record.causes and request.trace and request.trace != run.trace:
            span = Span("join_run", {"talkway.run.id": run.id}, link=run.trace)
            yield Ended(request.trace, span, request.at, record.at)


def _answer(
    record: r.AssistantMessage,
    state: State,
    rules: Rules,
    models: Models,
    *,
    has_calls: bool,
) -> Iterator[Ended]:
    if ended := _generation(record, state, rules, models):
        span = ended.span
        span.add_usage(record.usage)
        span.attributes["talkway.outcome"] = record.status
        span.error = record.status if record.status == "interrupted" else None
        reasons = {"complete": "tool_calls" if has_calls else "stop", "truncated": "length"}
        if reason := reasons.get(record.status):
            span.attributes["gen_ai.response.finish_reasons"] = [reason]
        yield ended


def _unanswered(
    record: r.RunReleased | r.RunEnded, state: State, rules: Rules, models: Models
) -> Iterator[Ended]:
    """A generation that was cut short before its first word, and so has left no message."""
    if isinstance(record, r.RunEnded):
        outcome, error = str(record.outcome), _error_of(record)
    else:
        outcome, error = record.reason, "interrupted"
    # A worker that ends or lets go in peace may have read the input and asked no model.
    was_cut = state.run and state.run.generation and outcome not in ("completed", "released")
    if was_cut and (ended := _generation(record, state, rules, models)):
        ended.span.attributes["talkway.outcome"] = "interrupted" if error else "cancelled"
        ended.span.error = error
        yield ended


def _generation(record: r.Record, state: State, rules: Rules, models: Models) -> Ended | None:
    run, trace = state.run, state.generation_trace
    if not (trace and run and run.claim and run.step_at):
        return None
    is_built_in = run.claim.worker == BUILT_IN_WORKER
    config = models.get(rules.agent(run.agent).model) if is_built_in else None
    span = chat_span(run.generation.model if run.generation else None, config)
    span.attributes["gen_ai.agent.name"] = run.agent
    return Ended(trace, span, run.step_at, record.at)


def _tool(record: r.ToolResult, state: State, rules: Rules) -> Iterator[Ended]:
    call = state.calls[record.call]
    if call.trace:
        name = call.record.name if record.status == "ok" else _declared(call.record.name, rules)
        attributes: Attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": record.call,
            "gen_ai.agent.name": call.agent,
            "talkway.outcome": record.status,
        }
        span = _operation("execute_tool", name, attributes)
        span.error = {"error": "tool_error", "unknown": "interrupted"}.get(record.status)
        yield Ended(call.trace, span, call.started_at or record.at, record.at)


def _wait(record: r.Resume, state: State, rules: Rules) -> Iterator[Ended]:
    wait = state.wait(record.wait)
    assert wait
    if trace := state.trace_of(wait):
        call = state.calls[wait.call].record if wait.call else None
        attributes: Attributes = {
            "talkway.wait.id": wait.id,
            "talkway.outcome": record.decision,
            "gen_ai.tool.name": _declared(call.name, rules) if call else None,
            "gen_ai.tool.call.id": wait.call,
        }
        span = Span(f"wait {wait.reason}", attributes, link=record.trace)
        yield Ended(trace, span, wait.at, record.at)


def _compaction(
    record: r.CompactionCompleted | r.CompactionFailed, state: State, rules: Rules
) -> Iterator[Ended]:
    if state.compaction_trace and state.compaction_started_at:
        is_summary = record.method == "summary"
        model = rules.summarizer if is_summary else rules.agent(state.answering).model_name
        attributes: Attributes = {
            "gen_ai.request.model": model,
            "talkway.compaction.id": record.compaction,
            "talkway.compaction.method": record.method,
            "talkway.compaction.tokens_before": record.tokens_before,
            "talkway.compaction.tokens_after": record.tokens_after,
        }
        span = Span("compact", attributes)
        span.add_usage(record.usage)
        span.error = _code_of(record.error) if isinstance(record, r.CompactionFailed) else None
        yield Ended(state.compaction_trace, span, state.compaction_started_at, record.at)


def _operation(operation: str, subject: str | None, attributes: Attributes) -> Span:
    name = f"{operation} {subject}" if subject else operation
    return Span(name, {"gen_ai.operation.name": operation, **attributes})


def _provider_of(config: ModelConfig) -> str:
    """By its API, since any server may stand behind one."""
    return "anthropic" if config.api == "anthropic" else "openai"


def _declared(tool: str, rules: Rules) -> str | None:
    """A name that the settings don't have may be words that a model has made up."""
    return tool if tool in rules.tools or tool in (handovers.TOOL, lookups.TOOL) else None


def _error_of(record: r.RunEnded) -> str | None:
    return _code_of(record.error) if record.outcome == "failed" else None


def _code_of(failure: Failure | None) -> str:
    """Your own worker may have put a sentence there. `_OTHER` is the conventions' word."""
    return failure.code if failure and _CODE.fullmatch(failure.code) else "_OTHER"
