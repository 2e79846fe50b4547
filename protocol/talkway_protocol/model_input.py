"""What a model is shown, in no provider's dialect. It answers `model-input`."""

from typing import Annotated, Literal

from pydantic import Field

from talkway_protocol.base import JsonObject, WireModel
from talkway_protocol.content import PersonPart, ReasoningPart, TextPart, text_of
from talkway_protocol.records import ResultStatus


class ToolSpec(WireModel):
    name: str
    description: str = ""
    parameters: JsonObject = {"type": "object"}


class UserTurn(WireModel):
    """A person's message, or labelled data such as a summary. Never empty."""

    role: Literal["user"] = "user"
    content: list[PersonPart]
    """A text file or a PDF arrives as a text part; images and audio stay references."""

    @property
    def text(self) -> str:
        """Its text parts, joined."""
        return text_of(self.content)


class InputCall(WireModel):
    id: str
    """Talkway's id, unique in the conversation."""
    name: str
    arguments_json: str
    external_id: str | None = None
    """The provider's or the framework's own id, which may repeat."""


class AssistantTurn(WireModel):
    """Has text or calls. One `ToolTurn` for each call follows it at once, in order."""

    role: Literal["assistant"] = "assistant"
    content: list[Annotated[TextPart | ReasoningPart, Field(discriminator="type")]]
    calls: list[InputCall] = []
    provider_state: JsonObject | None = None
    """What the provider wants back with this turn, such as signed reasoning."""
    rebased: bool = False
    """What precedes it has changed since it was written, so a chain or signature may not hold."""

    @property
    def text(self) -> str:
        """Its text parts, joined."""
        return text_of(self.content)


class ToolTurn(WireModel):
    role: Literal["tool"] = "tool"
    call: str
    name: str
    status: ResultStatus | Literal["pending"]
    text: str
    """The result as the model reads it. Never empty."""


class OpaqueTurn(WireModel):
    """The outcome of a hosted compaction, which only its provider can read."""

    role: Literal["opaque"] = "opaque"
    provider_state: JsonObject


Turn = Annotated[UserTurn | AssistantTurn | ToolTurn | OpaqueTurn, Field(discriminator="role")]


class ModelInput(WireModel):
    instructions: str
    """The only text that may go into a system or developer role."""
    messages: list[Turn]
    tools: list[ToolSpec] = []
