"""The parts that a message is made of."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from talkway_protocol.base import Id, WireModel


class TextPart(WireModel):
    type: Literal["text"] = "text"
    text: str


class FilePart(WireModel):
    """An upload. The gateway fills in all but `file_id` from what was uploaded."""

    type: Literal["image", "file", "audio"]
    file_id: Id
    media_type: str = ""
    name: str = ""
    size: int = 0


class ReasoningPart(WireModel):
    type: Literal["reasoning"] = "reasoning"
    text: str


class SourcePart(WireModel):
    type: Literal["source"] = "source"
    url: str
    title: str | None = None


class DataPart(WireModel):
    """Anything that an agent wants its own page to show."""

    type: Literal["data"] = "data"
    name: str | None = None
    data: Any = None


PersonPart = Annotated[TextPart | FilePart, Field(discriminator="type")]
Part = Annotated[
    TextPart | FilePart | ReasoningPart | SourcePart | DataPart, Field(discriminator="type")
]
DraftPartType = Literal["text", "reasoning"]


def text_of(content: Iterable[Part]) -> str:
    """What a message says, without its reasoning and attachments."""
    return "".join(part.text for part in content if isinstance(part, TextPart))
