"""The mock's Anthropic Messages."""

import json

from harness.model.prompt import (
    IMAGE_TYPES,
    Message,
    Prompt,
    SeenCall,
    require,
    require_known,
    sign,
)
from harness.model.steps import Call, Say, Think

PATH = "/v1/messages"
TOO_LONG = "prompt is too long: {}"
MAX_CACHE_MARKS = 4


def read(body):
    require_known(
        body,
        "model messages system stream tools tool_choice max_tokens temperature top_p top_k "
        "thinking output_config metadata stop_sequences",
    )
    require(body["max_tokens"] >= 1, "max_tokens is required")
    require(body["messages"][0]["role"] == "user", "the first message is not the user's")
    system = _blocks(body.get("system", []))
    require(all(block["text"].strip() for block in system), "an empty system block")
    blocks = system + [block for source in body["messages"] for block in _blocks(source["content"])]
    require(sum("cache_control" in b for b in blocks) <= MAX_CACHE_MARKS, "too many cache marks")
    messages = []
    for source in body["messages"]:
        read = list(_messages(source))
        if read[0].role == "tool":
            require(messages and messages[-1].calls, "results are split, or follow no call")
        messages += read
    return Prompt(
        api="anthropic",
        body=body,
        system="\n\n".join(block["text"] for block in system),
        messages=messages,
        tools=[
            {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]}
            for t in body.get("tools", [])
        ],
        wants_json=any("must match this JSON Schema" in block["text"] for block in system),
    )


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _messages(source):
    """A user message's results become messages of their own, ahead of its other blocks."""
    require(source["role"] in ("user", "assistant"), f"misplaced role {source['role']}")
    blocks = list(_blocks(source["content"]))
    require(blocks, "an empty message")
    require("thinking" not in blocks[-1]["type"], "a message ends in thinking")
    while source["role"] == "user" and blocks and blocks[0]["type"] == "tool_result":
        result = blocks.pop(0)
        text = "".join(block["text"] for block in _blocks(result["content"]))
        yield Message("tool", text, answers=result["tool_use_id"])
    if blocks:
        message = Message(source["role"])
        for block in blocks:
            _add(message, block)
        yield message


def _add(message, block):
    match message.role, block["type"]:
        case _, "text":
            require(block["text"].strip(), "an empty text block")
            message.text += ("\n\n" if message.text else "") + block["text"]
        case "user", "image":
            require(block["source"]["media_type"] in IMAGE_TYPES, "unsupported image")
            message.media.append("image")
        case "assistant", "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False, separators=(",", ":"))
            message.calls.append(SeenCall(block["id"], block["name"], arguments))
        case "assistant", "thinking":
            require_known(block, "type thinking signature")
            require(block["signature"] == sign(block["thinking"]), "invalid signature")
            message.signatures.append(block["signature"])
        case "assistant", "redacted_thinking":
            message.signatures.append(block["data"])
        case role, kind:
            require(False, f"a misplaced {kind} block in a message of the {role}")


def error(message, code=None, passing=False):
    kind = "overloaded_error" if passing else "invalid_request_error"
    return {"type": "error", "error": {"type": kind, "message": message}}


stream_error = error


def events(reply):
    usage = reply.usage
    message = {"id": f"msg_{reply.number}", "type": "message", "role": "assistant", "content": []}
    counts = {"input_tokens": 0, "output_tokens": 0}
    if usage:
        counts["input_tokens"] = usage.prompt - usage.cached
        counts["cache_read_input_tokens"] = usage.cached
    message |= {"model": reply.prompt.model, "usage": counts}
    yield {"type": "message_start", "message": message}
    for index, (steps, content) in enumerate(reply.runs()):
        if content:
            yield {
                "type": "content_block_start",
                "index": index,
                "content_block": _start(reply, content[0]),
            }
        for step in steps:
            if step not in content:
                yield step
            for delta in _deltas(step):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
        if content and isinstance(content[0], Think):
            signature = sign("".join(step.text for step in content))
            delta = {"type": "signature_delta", "signature": signature}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if content:
            yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    written = {"output_tokens": usage.completion if usage else 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": written}
    yield {"type": "message_stop"}


def _start(reply, step):
    match step:
        case Say():
            return {"type": "text", "text": ""}
        case Think():
            return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "tool_use", "id": reply.id_of(step), "name": step.name, "input": {}}


def _deltas(step):
    match step:
        case Say():
            return [{"type": "text_delta", "text": token} for token in step.tokens]
        case Think():
            return [{"type": "thinking_delta", "thinking": token} for token in step.tokens]
        case Call():
            return [{"type": "input_json_delta", "partial_json": text} for text in step.deltas]
    return []
