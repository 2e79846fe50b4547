"""What particular servers refuse beyond their API, in their own words. The model's name says which.

The rules are from the vendors' SDKs and recorded errors, and from the provider profiles of
pydantic-ai, litellm and the AI SDK.
"""

import itertools
import json
import re

from harness.model.steps import HttpError


def refusal(message, status=400, **fields):
    error = {"message": message, "type": "invalid_request_error"} | fields
    return HttpError(status, body={"error": error})


def _gpt_5_6(prompt):
    body = prompt.body
    if "max_tokens" in body and prompt.api == "chat-completions":
        yield refusal(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
    if prompt.api == "chat-completions" and prompt.tools and body.get("reasoning_effort") != "none":
        yield refusal(
            f"Function tools with reasoning_effort are not supported for {prompt.model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )
    if body.get("temperature", 1) != 1 and body.get("reasoning_effort") != "none":
        yield refusal("Unsupported value: 'temperature' does not support 0 with this model.")


def _gpt_4o(prompt):
    if (limit := prompt.output_limit) > 16_384:
        yield refusal(
            f"max_tokens is too large: {limit}. This model supports at most 16384 completion "
            f"tokens, whereas you provided {limit}."
        )
    if "reasoning_effort" in prompt.body:
        yield refusal("Unrecognized request argument supplied: reasoning_effort")


def _deepseek(prompt):
    if prompt.output_limit > 8192:
        yield refusal("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    if prompt.body.get("response_format", {}).get("type") == "json_schema":
        yield refusal("This response_format type is unavailable now")
    if any("tool_calls" in m and "reasoning_content" not in m for m in prompt.body["messages"]):
        yield refusal(
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        )


def _mistral(prompt):
    if "stream_options" in prompt.body:
        detail = {"type": "extra_forbidden", "loc": ["body", "stream_options"]}
        yield HttpError(422, body={"object": "error", "message": {"detail": [detail]}})
    for before, after in itertools.pairwise(prompt.messages):
        if (before.role, after.role) == ("tool", "user"):
            yield refusal("Unexpected role 'user' after role 'tool'")
    for call in (call for message in prompt.messages for call in message.calls):
        if not re.fullmatch("[A-Za-z0-9]{9}", call.id):
            yield refusal(
                f"Tool call id was {call.id} but must be a-z, A-Z, 0-9, with a length of 9."
            )


def _gemma(prompt):
    """Its chat template, as llama.cpp reports it."""
    if prompt.system:
        yield refusal("System role not supported")
    roles = [m.role for m in prompt.messages if m.role != "tool" and not m.calls]
    if roles != [("user", "assistant")[n % 2] for n in range(len(roles))]:
        message = "Conversation roles must alternate user/assistant/user/assistant/..."
        yield refusal(message, 500, type="server_error")


def _cerebras(prompt):
    if any("reasoning_content" in message for message in prompt.body["messages"]):
        yield refusal("messages.1.assistant: property 'reasoning_content' is unsupported")


def _vllm(prompt):
    """With a window of 4,096 tokens, which the answer's limit counts against."""
    if prompt.tokens + prompt.output_limit > 4096:
        yield refusal(
            "This model's maximum context length is 4096 tokens. However, you requested "
            f"{prompt.tokens + prompt.output_limit} tokens ({prompt.tokens} in the messages, "
            f"{prompt.output_limit} in the completion)."
        )


def _low_tier(prompt):
    if (asked := prompt.tokens + prompt.output_limit) > 30_000:
        yield refusal(
            f"Request too large for {prompt.model} in organization org-1 on tokens per min (TPM): "
            f"Limit 30000, Requested {asked}. The input or output tokens must be reduced.",
            429,
        )


def _low_balance(prompt):
    if prompt.output_limit > 4000:
        yield refusal(
            "This request requires more credits, or fewer max_tokens. You requested up to "
            f"{prompt.output_limit} tokens, but can only afford 4000.",
            402,
        )


def _groq(prompt):
    if prompt.tokens + prompt.output_limit > 8192:
        yield refusal("Please reduce the length of the messages or completion.")


def _llama_cpp(prompt):
    """Older builds."""
    if prompt.body.get("response_format", {}).get("type") == "json_schema":
        message = 'response_format type must be one of "text" or "json_object"'
        yield refusal(f"{message}, but got: json_schema", 500, type="server_error")


def _any_other(prompt):
    if "prompt_cache_breakpoint" in json.dumps(prompt.body):
        yield refusal("Unknown parameter: 'prompt_cache_breakpoint'.")


_RULES = {
    "gpt-5.6": _gpt_5_6,
    "gpt-4o": _gpt_4o,
    "deepseek": _deepseek,
    "mistral": _mistral,
    "gemma": _gemma,
    "cerebras": _cerebras,
    "vllm": _vllm,
    "low-tier": _low_tier,
    "low-balance": _low_balance,
    "groq": _groq,
    "llama.cpp": _llama_cpp,
}


def objection_to(prompt):
    rules = next(
        (rules for name, rules in _RULES.items() if prompt.model.startswith(name)), _any_other
    )
    return next(rules(prompt), None)
