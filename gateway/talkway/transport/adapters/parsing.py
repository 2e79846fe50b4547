"""Reads a stock client's request.

It is lenient about the history, which comes again with every request: one bad value in it would
end the chat for good. What is taken from it then passes the checks of a native command.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request

from talkway.base.errors import first_fault
from talkway.base.json_text import JsonReader, Pack, Steps, unpacked
from talkway.hub import Throttle
from talkway.transport.decoding import refusing_bad_json
from talkway.transport.http import receiving
from talkway_protocol.base import JsonObject
from talkway_protocol.errors import TalkwayError

_MOST_VALUES = 500_000
"""In a request: tens of thousands of messages."""
MOST_ITEMS = 10_000
"""In a list that is checked in one go, such as an answer's parts."""

ForeignId = Annotated[str, Field(min_length=1, max_length=4096)]


class Foreign(BaseModel):
    """An object of another protocol. Only the fields that Talkway reads are declared."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


_F = TypeVar("_F", bound=Foreign)
_T = TypeVar("_T")


async def parse_body(
    request: Request, limit: int, throttle: Throttle, parse: Callable[[bytes], Steps[_T]]
) -> _T:
    async with receiving(request, limit, throttle) as body, throttle.job():
        return await throttle.finish(parse(body))


def parse_fields(data: bytes, *kinds: type[Foreign]) -> Steps[JsonObject]:
    """Those that any of `kinds` declares. `messages` is left for `read_messages`."""
    wanted = {to_camel(name) for kind in kinds for name in kind.model_fields}
    with refusing_bad_json(_MOST_VALUES):
        return (yield from _fields(JsonReader(data, _MOST_VALUES), wanted))


def _fields(reader: JsonReader, wanted: set[str]) -> Steps[JsonObject]:
    if (yield from reader.peek()) != "{":
        yield from reader.value(keep=False)
        raise TalkwayError("invalid", "A request is a JSON object.")
    fields, name = {}, None
    while (name := (yield from reader.name(is_first=name is None))) is not None:
        if name == "messages" and (yield from reader.peek()) == "[":
            fields[name] = yield from reader.packed_array()
        elif name in wanted:
            fields[name] = yield from reader.value()
        else:
            yield from reader.value(keep=False)
    yield from reader.end()
    return fields


def read_messages(kind: type[_F], packs: list[Pack]) -> Iterator[_F]:
    for number, message in enumerate(unpacked(packs)):
        try:
            yield kind.model_validate(message)
        except ValidationError as error:
            raise TalkwayError("invalid", first_fault(error, within=("messages", number))) from None


def read(kind: type[_F], value: Any, place: str = "") -> _F:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        fault = first_fault(error)
        raise TalkwayError("invalid", f"{place}: {fault}" if place else fault) from None
