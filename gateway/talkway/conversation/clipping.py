"""Makes an answer fit in a record, since refusing it would lose it."""

from bisect import bisect_right

from talkway_protocol.content import Part, ReasoningPart, TextPart
from talkway_protocol.records import AssistantMessage


def fitted(message: AssistantMessage, limit: int) -> AssistantMessage:
    """Gives up the provider's state first, and then the end of the content."""
    if _fits(message, limit):
        return message
    message = message.model_copy(update={"provider_state": None})
    if _fits(message, limit):
        return message
    if message.status == "complete":
        message = message.model_copy(update={"status": "truncated"})
    length = sum(len(getattr(part, "text", " ")) for part in message.content)
    too_long = bisect_right(
        range(min(length, limit)), False, key=lambda size: not _fits(_start(message, size), limit)
    )
    return _start(message, too_long - 1)


def _fits(message: AssistantMessage, limit: int) -> bool:
    return len(message.to_json()) <= limit


def _start(message: AssistantMessage, characters: int) -> AssistantMessage:
    """The message up to so many characters. A part without text counts as one."""
    content: list[Part] = []
    for part in message.content:
        if characters <= 0:
            break
        if isinstance(part, TextPart | ReasoningPart):
            content.append(part.model_copy(update={"text": part.text[:characters]}))
            characters -= len(part.text)
        else:
            content.append(part)
            characters -= 1
    return message.model_copy(update={"content": content})
