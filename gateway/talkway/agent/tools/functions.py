"""A typed Python function as a tool. Its signature is the schema, its docstring the description."""

import asyncio
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from talkway.agent.tools import results
from talkway.agent.tools.interface import Tool, ToolContext, ToolOutcome, ToolSetupError
from talkway.base.errors import describe, first_fault
from talkway.base.threads import Threads
from talkway.config.tools import ToolConfig
from talkway_protocol.numbers import with_digits

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = "__talkway_tool__"
_FIELD_PREFIX = "argument_"
"""Keeps parameters such as `schema` and `copy` clear of the model class's own names."""


class ToolOptions(TypedDict, total=False):
    """The keys of a `[[tools]]` table that a function can carry itself."""

    name: str
    description: str
    approval: bool | Mapping[str, Any]
    idempotent: bool
    visible: bool
    timeout_s: float


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Gives a function its policy, and leaves it callable as it was."""

    def mark(function: Function) -> Function:
        setattr(function, _OPTIONS, options)
        return function

    return mark(function) if function else mark


def imported(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise ToolSetupError(f"Can't import the tool {reference}: {describe(error)}") from error


def function_tool(function: Callable[..., Any], name: str | None = None) -> Tool:
    options = {"name": getattr(function, "__name__", ""), **getattr(function, _OPTIONS, {})}
    if name:
        options["name"] = name
    try:
        runner = _FunctionRunner(function)
        derived = {"description": inspect.getdoc(function) or "", "parameters": runner.schema()}
        return Tool(ToolConfig.model_validate(derived | options), runner)
    except ValidationError as error:
        problem = first_fault(error)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        problem = str(error).splitlines()[0]
    raise ToolSetupError(f"{options['name'] or function!r} can't be a tool: {problem}")


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats its field's name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _FunctionRunner:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._threads = Threads()
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a model passes arguments by name, which rules out {parameter}")
        self._context_names = [p.name for p in parameters if _wants_context(p)]
        self._arguments = _arguments_model([p for p in parameters if not _wants_context(p)])

    def schema(self) -> dict[str, Any]:
        schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        return schema

    async def __call__(self, arguments_json: str, context: ToolContext) -> ToolOutcome:
        try:
            parsed = self._arguments.model_validate(with_digits(arguments_json))
        except ValidationError as error:
            return results.failure(f"Invalid arguments: {first_fault(error)}")
        arguments = {field.removeprefix(_FIELD_PREFIX): value for field, value in parsed}
        call = partial(self._function, **arguments, **dict.fromkeys(self._context_names, context))

        value = call() if inspect.iscoroutinefunction(call) else await self._threads.run(call)
        if inspect.isawaitable(value):
            value = await value
        return await asyncio.to_thread(results.from_value, value)


def _wants_context(parameter: inspect.Parameter) -> bool:
    return parameter.annotation in (ToolContext, ToolContext | None)


def _arguments_model(parameters: list[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        _FIELD_PREFIX + p.name: (
            Annotated[Any if p.annotation is p.empty else p.annotation, Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for p in parameters
    }
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
