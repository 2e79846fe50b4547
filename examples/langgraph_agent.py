"""A LangGraph agent behind Talkway.

    pip install langgraph openai
    export GATEWAY_URL=... AGENT_TOKEN_COMMAND=... MODEL=NAME OPENAI_API_KEY=...
    python examples/langgraph_agent.py

The graph interrupts at its tool calls, Talkway gates them, and the worker runs them with the
arguments that were approved, which may be corrected ones. The graph's state travels as the run's
checkpoint, so any worker can go on, with no database of its own.
"""

import asyncio
import base64
import operator
import os
import subprocess
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, StreamWriter, interrupt
from openai import AsyncOpenAI

from talkway_client import Client, Run
from talkway_protocol.base import Usage
from talkway_protocol.content import text_of
from talkway_protocol.model_input import ModelInput

Message = dict[str, Any]


def rollback(service: str) -> str:
    return f"{service} is back on its previous release"


ROLLBACK = {
    "name": "rollback",
    "description": "Roll a service back to its previous release.",
    "parameters": {"type": "object", "properties": {"service": {"type": "string"}}},
}
MODEL = os.environ["MODEL"]
openai = AsyncOpenAI()


# The graph, which knows nothing of Talkway


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]


async def model(state: State, writer: StreamWriter) -> State:
    async with openai.chat.completions.stream(
        model=MODEL,
        messages=state["messages"],
        tools=[{"type": "function", "function": ROLLBACK}],
        stream_options={"include_usage": True},
    ) as events:
        async for event in events:
            if event.type == "content.delta":
                writer(event.delta)
        completion = await events.get_final_completion()
    if completion.usage:
        writer(completion.usage)
    said = completion.choices[0].message
    calls = [
        (each.id, each.function.name, each.function.arguments) for each in said.tool_calls or []
    ]
    return {"messages": [assistant(said.content, calls)]}


def tools(state: State) -> State:
    # A resumed node runs again from its start, so it does nothing before the interrupt.
    calls = state["messages"][-1]["tool_calls"]
    results = interrupt(calls)
    return {"messages": [result(call["id"], results[call["id"]]) for call in calls]}


def assistant(text: str | None, calls: list[tuple[str, str, str]]) -> Message:
    tool_calls = [
        {"id": call, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call, name, arguments in calls
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if calls else {})


def result(call: str, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call, "content": text}


builder = StateGraph(State).add_node(model).add_node(tools)
builder.add_edge(START, "model").add_edge("tools", "model")
builder.add_conditional_edges(
    "model", lambda s: "tools" if "tool_calls" in s["messages"][-1] else END
)


# Talkway's side

THREAD = {"configurable": {"thread_id": "run", "checkpoint_ns": ""}}


async def turn(run: Run) -> None:
    saver = InMemorySaver()
    graph = builder.compile(checkpointer=saver)
    shown, usage = await run.model_input(model=MODEL), None
    # After a worker's death or a steering message, the input has more than the checkpoint knows.
    if run.checkpoint and run.checkpoint["attempt"] == run.attempt:
        restore(saver, run.checkpoint["graph"])
        start = Command(resume={call: await run.result(call) for call in run.checkpoint["calls"]})
    else:
        start = {"messages": history(shown)}
    async for each in graph.astream(start, THREAD, stream_mode="custom"):
        if isinstance(each, str):
            await run.write(each)
        else:
            usage = Usage(
                prompt_tokens=each.prompt_tokens, completion_tokens=each.completion_tokens
            )
    for stop in (await graph.aget_state(THREAD)).interrupts:
        for call in stop.value:
            function = call["function"]
            run.call(function["name"], function["arguments"], external_id=call["id"])
        calls = [call["id"] for call in stop.value]
        run.checkpoint = {"attempt": run.attempt, "calls": calls, "graph": save(saver)}
    await run.finish(usage=usage)


def save(saver: InMemorySaver) -> list[str]:
    latest = saver.get_tuple(THREAD)
    encoding, data = saver.serde.dumps_typed([latest.checkpoint, latest.metadata])
    return [encoding, base64.b64encode(data).decode()]


def restore(saver: InMemorySaver, saved: list[str]) -> None:
    checkpoint, metadata = saver.serde.loads_typed((saved[0], base64.b64decode(saved[1])))
    saver.put(THREAD, checkpoint, metadata, checkpoint["channel_versions"])


def history(shown: ModelInput) -> list[Message]:
    messages = [{"role": "system", "content": f"You help with deployments.\n{shown.instructions}"}]
    for each in shown.messages:
        if each.role == "user":
            messages.append({"role": "user", "content": text_of(each.content)})
        elif each.role == "assistant":
            calls = [(call.id, call.name, call.arguments_json) for call in each.calls]
            messages.append(assistant(text_of(each.content) or None, calls))
        elif each.role == "tool":
            messages.append(result(each.call, each.text))
    return messages


async def fresh_token() -> str:
    """The client asks again before each token expires."""
    command = os.environ["AGENT_TOKEN_COMMAND"]
    return await asyncio.to_thread(subprocess.check_output, command, shell=True, text=True)


async def main() -> None:
    token = fresh_token if "AGENT_TOKEN_COMMAND" in os.environ else os.environ["AGENT_TOKEN"]
    async with Client(os.environ["GATEWAY_URL"], token) as client:
        await client.worker("default", turn, tools=[rollback]).serve()


if __name__ == "__main__":
    asyncio.run(main())
