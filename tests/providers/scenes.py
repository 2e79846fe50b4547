"""Short ways to write a conversation, and to carry it on."""

from contextlib import aclosing

from harness.model import play
from talkway.agent.providers import ModelRequest, create_provider
from talkway_protocol.content import ReasoningPart, TextPart
from talkway_protocol.model_input import (
    AssistantTurn,
    InputCall,
    ModelInput,
    ToolSpec,
    ToolTurn,
    UserTurn,
)

ROLLBACK = ToolSpec(
    name="rollback",
    description="Roll a service back.",
    parameters={"type": "object", "properties": {"service": {"type": "string"}}},
)


def user(text="Hello", *files):
    return UserTurn(content=[TextPart(text=text), *files])


def request(*turns, instructions="Be brief.", **options):
    messages = list(turns) or [user()]
    model_input = ModelInput(instructions=instructions, messages=messages, tools=[ROLLBACK])
    return ModelRequest(input=model_input, **options)


def said(tokens, part_type="text"):
    return "".join(token.text for token in tokens if token.part_type == part_type)


def turns_of(tokens, finished, name="a"):
    """An answer as the log would give it back, with a result for each call."""
    content = [ReasoningPart(text=said(tokens, "reasoning")), TextPart(text=said(tokens))]
    calls = [
        InputCall(id=f"tw_{name}:{n}", **call.model_dump()) for n, call in enumerate(finished.calls)
    ]
    turn = AssistantTurn(
        content=[part for part in content if part.text],
        calls=calls,
        provider_state=finished.provider_state,
    )
    results = [ToolTurn(call=call.id, name=call.name, status="ok", text="Done.") for call in calls]
    return [AssistantTurn.model_validate_json(turn.to_json()), *results]


def played(config, *steps, name="a"):
    return turns_of(*play(config, *steps), name)


def changed(turn, **fields):
    return turn.model_copy(update=fields)


async def ask(config, asked=None):
    """The tokens and the `Finished` of one request over a socket."""
    async with aclosing(create_provider(config)) as provider:
        *tokens, finished = [event async for event in provider.stream(asked or request())]
    return tokens, finished
