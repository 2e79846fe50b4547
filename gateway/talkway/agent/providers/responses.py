"""The OpenAI Responses API, with hosted compaction and `previous_response_id` chaining."""

from collections.abc import Iterator

from talkway.agent.providers import failures
from talkway.agent.providers.calls import after_object, check_call_count, new_call
from talkway.agent.providers.dialect import (
    Dialect,
    Reader,
    bearer,
    complete_body,
    effort_of,
    json_mode,
)
from talkway.agent.providers.history import tagged
from talkway.agent.providers.interface import Finished, ModelRequest, Token
from talkway.agent.providers.responses_input import (
    BREAK,
    build_input,
    digest_of,
    of_type,
    output_text,
)
from talkway.agent.providers.untrusted import (
    child,
    children,
    is_storable,
    parse,
    string,
    usage_in,
)
from talkway.base.unicode import mend
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject, Usage

COMPACT_PATH = "responses/compact"


def body(config: ModelConfig, request: ModelRequest) -> JsonObject:
    built = build_input(config, request)
    previous_id, items = built.after_chain() if config.chain_responses else (None, built.items)
    # This API makes a tool strict by default, which turns its optional arguments into required.
    tools = [
        {"type": "function", "strict": False, **tool.model_dump()} for tool in request.input.tools
    ]
    compaction = {"type": "compaction", "compact_threshold": request.compact_threshold}
    instructions, effort = request.input.instructions, effort_of(config, request)
    summary = {"summary": "auto"} if request.allows("reasoning_summary") else {}
    return complete_body(
        config,
        request,
        instructions=instructions if instructions.strip() else None,
        input=items,
        previous_response_id=previous_id,
        store=config.chain_responses,
        tools=tools or None,
        max_output_tokens=request.output_limit(config),
        text={"format": text_format} if (text_format := _text_format(request)) else None,
        reasoning={"effort": effort, **summary} if effort else None,
        include=["reasoning.encrypted_content"] if effort else None,
        context_management=None if request.compact_threshold is None else [compaction],
    )


def _text_format(request: ModelRequest) -> JsonObject | None:
    if request.response_schema and request.allows("json_schema"):
        schema = request.response_schema
        return {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
    return json_mode(request)


def compact_body(config: ModelConfig, request: ModelRequest) -> JsonObject:
    fields = {"model": config.name, "input": build_input(config, request).items}
    instructions = request.input.instructions
    return fields | {"instructions": instructions} if instructions.strip() else fields


def read_compacted(config: ModelConfig, reply: bytes) -> Finished:
    response = parse(reply)
    output = children(response, "output")
    if not of_type(output, "compaction"):
        raise failures.hosted_unsupported("The reply has no compaction item.")
    if (compacted := tagged(config, output=output)) is None:
        raise failures.broken("its compaction cannot be stored")
    return Finished(compacted=compacted, usage=_usage(response))


def _usage(response: JsonObject) -> Usage | None:
    return usage_in(child(response, "usage"), "input_tokens", "output_tokens")


def _mended(item: JsonObject) -> JsonObject:
    """Mends what no signature covers, so that one bad character doesn't cost the whole state."""
    if item["type"] == "function_call":
        return item | {"arguments": mend(string(item, "arguments"))}
    if item["type"] == "message":
        parts = [
            part | {"text": mend(string(part, "text"))} if "text" in part else part
            for part in children(item, "content")
        ]
        return item | {"content": parts}
    return item


class ResponsesReader(Reader):
    """Takes calls only from finished items, so argument deltas have no way to run together."""

    def __init__(self, config: ModelConfig, request: ModelRequest) -> None:
        super().__init__(config, request)
        self._items: list[JsonObject] = []
        self._calls_begun = 0
        self._has_text = False
        self._in_message = False
        self._response: JsonObject = {}
        self._incomplete = False

    def feed(self, data: str) -> Iterator[Token]:
        event = parse(data)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                yield from self._text(string(event, "delta"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                if thought := string(event, "delta"):
                    yield Token("reasoning", thought)
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                yield Token("reasoning", "\n\n")
            case "response.output_item.added":
                self._keep(len(data))
                self._calls_begun += child(event, "item").get("type") == "function_call"
                self.has_calls = bool(self._calls_begun)
                self._in_message = False
            case "response.output_item.done":
                self._keep(len(data))
                self._items.append(child(event, "item"))
            case "response.completed" | "response.incomplete":
                yield from self._end(child(event, "response"), event["type"], len(data))
            case "response.failed":
                raise failures.from_event(child(event, "response").get("error"))
            case _ if event.get("type") == "error" or event.get("error"):
                raise failures.from_event(event)

    def _text(self, text: str) -> Iterator[Token]:
        if text:
            is_another = self._has_text and not self._in_message
            self._has_text = self._in_message = True
            yield Token("text", BREAK + text if is_another else text)

    def _end(self, response: JsonObject, event_type: str, size: int) -> Iterator[Token]:
        self.ended, self._response = True, response
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise failures.from_event(response.get("error"))
        self._incomplete = (
            event_type == "response.incomplete" or response.get("status") == "incomplete"
        )
        if not self._items:
            self._keep(size)
            self._items = children(response, "output")
        if not all(string(item, "type") for item in self._items):
            raise failures.broken("an output item has no type")
        whole_text = output_text(self._items)
        if not self._has_text:
            yield from self._text(whole_text)

    def finish(self) -> Finished:
        if not self.ended:
            raise failures.broken("it ended early")
        if child(self._response, "incomplete_details").get("reason") == "content_filter":
            raise failures.filtered()
        usage = _usage(self._response)
        items = of_type(self._items, "function_call")
        truncated = self._incomplete or self._stopped_at_limit(usage, items)
        if truncated:
            items = []
        elif len(items) < self._calls_begun or any(i.get("status") == "incomplete" for i in items):
            raise failures.broken("it ended inside a tool call")
        check_call_count(len(items))
        return Finished(
            truncated=truncated,
            calls=[
                new_call(string(item, "name"), string(item, "arguments"), string(item, "call_id"))
                for item in items
            ],
            usage=usage,
            provider_state=tagged(
                self.config, output=[*map(_mended, self._items)], chain=self._chain()
            ),
            compacted=tagged(self.config, output=of_type(self._items, "compaction")[-1:]),
        )

    def _stopped_at_limit(self, usage: Usage | None, calls: list[JsonObject]) -> bool:
        """llama.cpp reports an answer that it cut off as completed."""
        if usage is None or usage.completion_tokens != self.request.output_limit(self.config):
            return False
        return not calls or after_object(string(calls[-1], "arguments")) is None

    def _chain(self) -> JsonObject | None:
        response_id = string(self._response, "id")
        is_held = self.config.chain_responses and self._response.get("store") is not False
        if not (is_held and response_id and self._items and is_storable(self._items)):
            return None
        held = [*build_input(self.config, self.request).items, *self._items]
        return {"id": response_id, "digest": digest_of(held)}


DIALECT = Dialect(path="responses", headers=bearer, body=body, reader=ResponsesReader)
