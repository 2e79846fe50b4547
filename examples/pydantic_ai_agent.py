"""A Pydantic AI agent behind Talkway.

    pip install 'pydantic-ai-slim[openai]'
    export GATEWAY_URL=... AGENT_TOKEN_COMMAND=... MODEL=openai-chat:NAME OPENAI_API_KEY=...
    python examples/pydantic_ai_agent.py

Pydantic AI stops at each tool call, Talkway gates it, and the worker runs it with the arguments
that were approved, which may be corrected ones. Each response is stored with its message, so any
worker can go on with the framework's own history and call ids.
"""

import asyncio
import functools
import inspect
import os
import subprocess
from collections.abc import Callable

from pydantic import TypeAdapter
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    Tool,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from talkway_client import Call, Client, Run
from talkway_protocol.base import Usage
from talkway_protocol.content import text_of
from talkway_protocol.model_input import AssistantTurn, ModelInput

RESPONSE = TypeAdapter(ModelResponse)


def rollback(service: str, run: Run) -> str:
    """Roll a service back to its previous release."""
    run.progress(f"Rolling {service} back for {run.principal.id}")
    return f"{service} is back on its previous release"


def declared(function: Callable[..., object]) -> Tool:
    """The tool as the model sees it: without the parameters that the worker fills in."""
    signature = inspect.signature(function, eval_str=True)
    own = [each for each in signature.parameters.values() if each.annotation not in (Run, Call)]
    copy = functools.wraps(function)(lambda **arguments: None)
    copy.__signature__ = signature.replace(parameters=own)
    # Every call stops here. Whether a person must approve it is for the gateway's settings.
    return Tool(copy, requires_approval=True)


TOOLS = [rollback]
agent = Agent(
    os.environ["MODEL"],
    instructions="You help with deployments.",
    tools=[declared(function) for function in TOOLS],
    output_type=[str, DeferredToolRequests],
)


async def turn(run: Run) -> None:
    shown = await run.model_input(model=agent.model.model_name)
    async with agent.run_stream_events(
        message_history=history(shown), instructions=shown.instructions
    ) as events:
        async for event in events:
            match event:
                case PartStartEvent(part=TextPart(content=text)):
                    await run.write(text)
                case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                    await run.write(text)
    response = events.result.response
    for call in response.tool_calls:
        run.call(call.tool_name, call.args_as_json_str(), external_id=call.tool_call_id)
    used = response.usage
    await run.finish(
        usage=Usage(
            prompt_tokens=used.input_tokens,
            completion_tokens=used.output_tokens,
            cached_tokens=used.cache_read_tokens,
        ),
        provider_state={"pydanticAi": RESPONSE.dump_python(response, mode="json")},
    )


def history(shown: ModelInput) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    own_ids: dict[str, str] = {}
    for each in shown.messages:
        if each.role == "user":
            messages.append(ModelRequest([UserPromptPart(text_of(each.content))]))
        elif each.role == "assistant":
            own_ids |= {call.id: call.external_id or call.id for call in each.calls}
            messages.append(response_of(each, own_ids))
        elif each.role == "tool":
            result = ToolReturnPart(each.name, each.text, own_ids[each.call])
            messages.append(ModelRequest([result]))
    return messages


def response_of(said: AssistantTurn, own_ids: dict[str, str]) -> ModelResponse:
    if stored := (said.provider_state or {}).get("pydanticAi"):
        return RESPONSE.validate_python(stored)
    # A cancelled answer has none, and a redaction erases it.
    texts = [TextPart(part.text) for part in said.content if part.type == "text"]
    calls = [ToolCallPart(call.name, call.arguments_json, own_ids[call.id]) for call in said.calls]
    return ModelResponse([*texts, *calls])


async def fresh_token() -> str:
    """The client asks again before each token expires."""
    command = os.environ["AGENT_TOKEN_COMMAND"]
    return await asyncio.to_thread(subprocess.check_output, command, shell=True, text=True)


async def main() -> None:
    token = fresh_token if "AGENT_TOKEN_COMMAND" in os.environ else os.environ["AGENT_TOKEN"]
    async with Client(os.environ["GATEWAY_URL"], token) as client:
        await client.worker("default", turn, tools=TOOLS).serve()


if __name__ == "__main__":
    asyncio.run(main())
