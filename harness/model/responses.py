"""The mock's Responses API. The model reads only what follows the newest compaction item."""

import itertools

from harness.model import chat
from harness.model.prompt import (
    Message,
    Prompt,
    SeenCall,
    require,
    require_genuine,
    require_image,
    require_known,
    sign,
)
from harness.model.steps import Call, Compact, Say, Think

PATH = "/v1/responses"
COMPACT_PATH = "/v1/responses/compact"
TOO_LONG = "Your input exceeds the context window of this model: {}"
COMPACTED = "[compacted]"

error = chat.error


def read(body):
    require_known(
        body,
        "model input instructions stream store tools tool_choice max_output_tokens temperature "
        "top_p text reasoning include context_management parallel_tool_calls metadata",
    )
    items = body["input"]
    ids = [item["id"] for item in items if "id" in item]
    require(len(ids) == len(set(ids)), "duplicate item")
    compactions = [i for i, item in enumerate(items) if item["type"] == "compaction"]
    for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
        if item["type"] == "reasoning":
            require("id" in following, "a reasoning item lacks its following item")
    messages = []
    for item in items[max(compactions, default=0) :]:
        _add(messages, item)
    return Prompt(
        api="responses",
        body=body,
        system=body.get("instructions", ""),
        messages=messages,
        tools=[
            {key: tool[key] for key in ("name", "description", "parameters")}
            for tool in body.get("tools", [])
        ],
        wants_json="format" in body.get("text", {}),
    )


def _add(messages, item):
    def assistant():
        """A turn's items make one message."""
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        return messages[-1]

    match item:
        case {"type": "message", "role": "user", "content": content}:
            messages.append(_user(content))
        case {"type": "message", "role": "assistant", "content": content}:
            text = content if isinstance(content, str) else "".join(p["text"] for p in content)
            require(text.strip(), "an empty message")
            assistant().text += text
        case {"type": "reasoning", "encrypted_content": signature, "summary": summary}:
            signed = sign("".join(part["text"] for part in summary))
            require(signature == signed, "invalid signature")
            assistant().signatures.append(signature)
        case {"type": "function_call"}:
            assistant().calls.append(SeenCall(item["call_id"], item["name"], item["arguments"]))
        case {"type": "function_call_output"}:
            messages.append(Message("tool", item["output"], answers=item["call_id"]))
        case {"type": "compaction", "encrypted_content": content}:
            require_genuine(content)
            messages.append(Message("compaction", COMPACTED))
        case _:
            require(False, f"misplaced role, or unknown item: {item.get('role', item['type'])}")


def _user(content):
    message = Message("user")
    for part in [{"type": "input_text", "text": content}] if isinstance(content, str) else content:
        if part["type"] == "input_text":
            message.text += ("\n\n" if message.text else "") + part["text"]
        else:
            require_image(part["image_url"])
            message.media.append("image")
    return message


def stream_error(message, passing=False):
    code = "server_error" if passing else "invalid_prompt"
    return {"type": "error", "code": code, "message": message, "sequence_number": 0}


def compaction_item(item_id):
    return {"type": "compaction", "id": item_id, "encrypted_content": sign(item_id)}


def compacted(reply):
    """The answer of `/responses/compact`."""
    head = {"id": f"resp_{reply.number}", "object": "response.compaction", "created_at": 0}
    return head | {"output": [compaction_item(f"cmp_{reply.number}")]} | _usage(reply.usage)


def events(reply):
    numbers = itertools.count()
    for event in _events(reply):
        yield event | {"sequence_number": next(numbers)} if isinstance(event, dict) else event


def _events(reply):
    body, output = reply.prompt.body, []
    response = {"id": f"resp_{reply.number}", "object": "response", "created_at": 0, "output": []}
    response |= {"model": body["model"], "tools": [], "tool_choice": "auto"}
    response |= {"parallel_tool_calls": True, "status": "in_progress"}
    yield {"type": "response.created", "response": response}
    runs = reply.runs()
    if any(
        reply.prompt.tokens > c["compact_threshold"] for c in body.get("context_management", [])
    ):
        runs.insert(0, ([], [Compact()]))
    for steps, content in runs:
        if not content:
            yield from steps
            continue
        begun, done = _item(reply, content, f"{reply.number}_{len(output)}")
        place = {"output_index": len(output)}
        yield {"type": "response.output_item.added", "item": begun, **place}
        yield from _opening(begun, place | {"item_id": done["id"]})
        for step in steps:
            if step not in content:
                yield step
            yield from (delta | place | {"item_id": done["id"]} for delta in _deltas(step))
        yield {"type": "response.output_item.done", "item": done, **place}
        output.append(done)
    status = "incomplete" if reply.cut_off else "completed"
    response = response | {"output": output, "status": status} | _usage(reply.usage)
    if reply.cut_off:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {"type": f"response.{status}", "response": response}


def _item(reply, content, number):
    """An output item as it begins, and as it ends."""
    step = content[0]
    if isinstance(step, Compact):
        return (compaction_item(f"cmp_{number}"),) * 2
    if isinstance(step, Call):
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": reply.id_of(step)}
        item |= {"name": step.name, "arguments": "", "status": "in_progress"}
        return item, item | {"arguments": step.arguments, "status": "completed"}
    text = "".join(step.text for step in content)
    if isinstance(step, Think):
        item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        summary = [{"type": "summary_text", "text": text}]
        return item, item | {"summary": summary, "encrypted_content": sign(text)}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
    item |= {"status": "in_progress", "phase": "commentary" if reply.calls else "final_answer"}
    return item, item | {"content": [_output_text(text)], "status": "completed"}


def _output_text(text):
    return {"type": "output_text", "text": text, "annotations": []}


def _opening(item, place):
    if item["type"] == "message":
        part = {"content_index": 0, "part": _output_text("")}
        yield {"type": "response.content_part.added", **part, **place}
    elif item["type"] == "reasoning":
        part = {"summary_index": 0, "part": {"type": "summary_text", "text": ""}}
        yield {"type": "response.reasoning_summary_part.added", **part, **place}


def _deltas(step):
    match step:
        case Say():
            event = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
            return [event | {"delta": token} for token in step.tokens]
        case Think():
            event = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
            return [event | {"delta": token} for token in step.tokens]
        case Call():
            event = {"type": "response.function_call_arguments.delta"}
            return [event | {"delta": text} for text in step.deltas]
    return []


def _usage(usage):
    if usage is None:
        return {}
    counts = {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.completion,
    }
    return {"usage": counts}
