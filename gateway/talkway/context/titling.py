"""What a model is asked for a conversation's title, and what is kept of its reply."""

from collections.abc import Sequence

from talkway.context.labels import data_turn
from talkway_protocol.content import text_of
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import AssistantMessage, Record, UserMessage

LONGEST_REPLY = 400

_INSTRUCTIONS = (
    "Write a title of at most six words for this conversation, in the customer's language. "
    "Reply with the title alone."
)
_SHOWN_CHARACTERS = 1000
_LONGEST_TITLE = 80


def title_request(records: Sequence[Record], run: str) -> ModelInput | None:
    """Of one run's request and its last words. None if neither has any text."""
    causes = {cause for record in records if record.id == run for cause in record.causes}
    asked = [each for each in records if isinstance(each, UserMessage) and each.id in causes][:1]
    answers = [each for each in records if isinstance(each, AssistantMessage) and each.run == run]
    lines = [
        f"{speaker}: {text[:_SHOWN_CHARACTERS]}"
        for speaker, messages in (("Customer", asked), ("Agent", answers[-1:]))
        for message in messages
        if (text := text_of(message.content).strip())
    ]
    turn = data_turn("transcript", "\n".join(lines))
    return ModelInput(instructions=_INSTRUCTIONS, messages=[turn]) if lines else None


def title_in(reply: str) -> str | None:
    """Its first line, without the label, quotes and Markdown that models put around it."""
    line = next(filter(str.strip, reply.splitlines()), "")
    marks = " #*\"'`“”"
    title = " ".join(line.strip(marks).removeprefix("Title:").strip(marks).split())
    is_long = len(title) > _LONGEST_TITLE
    return title[: _LONGEST_TITLE - 1].rstrip() + "…" if is_long else title or None
