"""The parts that a message is made of."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from talkway_protocol.base import Classified, Id
from talkway_protocol.privacy import NOT_USERS, Erasable


class TextPart(Classified):
    type: Literal["text"] = "text"
    text: Erasable[str]


class FilePart(Classified):
    """An upload. The gateway fills in all but `file_id` from what was uploaded."""

    type: Literal["image", "file", "audio"]
    file_id: Erasable[Id]
    media_type: Erasable[str] = ""
    name: Erasable[str] = ""
    size: Erasable[int] = 0
    notice: Erasable[str | None] = None
    """A sentence for the uploader, if the model won't get all of the file's content."""


class ReasoningPart(Classified):
    audiences = NOT_USERS

    type: Literal["reasoning"] = "reasoning"
    text: Erasable[str]


class SourcePart(Classified):
    type: Literal["source"] = "source"
    url: Erasable[str]
    title: Erasable[str | None] = None


class DataPart(Classified):
    """Anything that an agent wants its own page to show."""

    type: Literal["data"] = "data"
    name: Erasable[str | None] = None
    data: Erasable[Any] = None


PersonPart = Annotated[TextPart | FilePart, Field(discriminator="type")]
Part = Annotated[
    TextPart | FilePart | ReasoningPart | SourcePart | DataPart, Field(discriminator="type")
]
DraftPartType = Literal["text", "reasoning"]


def text_of(content: Iterable[Part]) -> str:
    """What a message says, without its reasoning and attachments."""
    return "".join(part.text for part in content if isinstance(part, TextPart))
