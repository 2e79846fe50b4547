"""The mock's Chat Completions. It signs reasoning as Gemini does, on the reply's first call."""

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
from harness.model.steps import Call, Say, Think

PATH = "/v1/chat/completions"
TOO_LONG = "This model's maximum context length is exceeded: {}"


def read(body):
    require_known(
        body,
        "model messages stream stream_options tools tool_choice response_format temperature top_p "
        "max_tokens max_completion_tokens reasoning_effort parallel_tool_calls seed stop user",
    )
    require(body.get("tools") != [], "an empty list of tools")
    messages, system = list(body["messages"]), ""
    if messages and messages[0]["role"] in ("system", "developer"):
        system = _message(messages.pop(0) | {"role": "user"}).text
        require(system.strip(), "an empty system message")
    return Prompt(
        api="chat-completions",
        body=body,
        system=system,
        messages=[_message(message) for message in messages],
        tools=[tool["function"] for tool in body.get("tools", [])],
        wants_json="response_format" in body,
    )


def _message(source):
    require(source["role"] in ("user", "assistant", "tool"), f"misplaced role {source['role']}")
    message = Message(source["role"], answers=source.get("tool_call_id"))
    content = source.get("content") or ""
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if part["type"] == "text":
            message.text += ("\n\n" if message.text else "") + part["text"]
        elif part["type"] == "image_url":
            require_image(part["image_url"]["url"])
            message.media.append("image")
        else:
            require(part["input_audio"]["format"] in ("wav", "mp3"), "unsupported audio")
            message.media.append("audio")
    require(source.get("tool_calls") != [], "an empty list of calls")
    for call in source.get("tool_calls", []):
        message.calls.append(SeenCall(call["id"], **call["function"]))
        if "extra_content" in call:
            message.signatures.append(call["extra_content"]["google"]["thought_signature"])
            require_genuine(message.signatures[-1])
    return message


def error(message, code=None, passing=False):
    kind = "server_error" if passing else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


stream_error = error


def events(reply):
    """Yields events, and in their places the steps that are the server's to carry out."""

    def chunk(**fields):
        head = {"id": f"chatcmpl-{reply.number}", "object": "chat.completion.chunk", "created": 0}
        return head | {"model": reply.prompt.model} | fields

    def delta(finish_reason=None, **fields):
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

    yield delta(role="assistant", content="")
    for step in reply.steps:
        match step:
            case Say():
                yield from (delta(content=token) for token in step.tokens)
            case Think():
                yield from (delta(reasoning_content=token) for token in step.tokens)
            case Call():
                yield from (delta(tool_calls=[fragment]) for fragment in _fragments(reply, step))
            case _:
                yield step
    yield delta("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
    if (usage := reply.usage) and reply.prompt.body.get("stream_options", {}).get("include_usage"):
        counts = {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "total_tokens": usage.prompt + usage.completion,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }
        yield chunk(choices=[], usage=counts)
    yield b"data: [DONE]\n\n"


def _fragments(reply, call):
    index = reply.calls.index(call)
    header = {"index": index, "id": reply.id_of(call), "type": "function"}
    if index == 0 and (thoughts := reply.only(Think)):
        header["extra_content"] = {"google": {"thought_signature": sign(thoughts[0].text)}}
    yield header | {"function": {"name": call.name, "arguments": ""}}
    yield from ({"index": index, "function": {"arguments": text}} for text in call.deltas)
