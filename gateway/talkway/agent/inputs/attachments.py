"""The pictures and sounds that go with an input."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from talkway.agent.providers.chat import AUDIO_FORMATS
from talkway.config.model import ModelConfig
from talkway.files import Files, ModelCopy
from talkway_protocol.content import FilePart
from talkway_protocol.model_input import Turn, UserTurn
from talkway_store import Key

# In Base64 this stays under the 32 MB that providers take in one request.
MOST_BYTES = 22 * 1024 * 1024


@dataclass(slots=True)
class Attachments:
    copies: dict[str, ModelCopy] = field(default_factory=dict)
    """By the file's id, the newest first."""
    size: int = 0
    shed: set[str] = field(default_factory=set)
    """The ids of those that it has no room for. The model is told that they are missing."""
    unsupported: set[str] = field(default_factory=set)
    """The ids of those of a kind that the model doesn't take."""


async def attachments(
    files: Files,
    key: Key,
    turns: Iterable[Turn],
    model: ModelConfig,
    room: int | None,
    at_least: int = 1,
) -> Attachments:
    """The newest that fit in `room` bytes, or `at_least` so many if they take more."""
    content = (part for turn in turns if isinstance(turn, UserTurn) for part in turn.content)
    parts = [part for part in content if isinstance(part, FilePart)]
    found = Attachments()
    # A request holds a file once for each part that names it.
    for part, times in Counter(reversed(parts)).items():
        if not _takes(model, part):
            found.unsupported.add(part.file_id)
        elif found.shed and found.copies:
            found.shed.add(part.file_id)
        elif copy := await files.for_model(key, part):
            size = found.size + len(copy.data) * times
            is_over_room = room and size > room and len(found.copies) >= at_least
            if is_over_room or size > MOST_BYTES:
                found.shed.add(part.file_id)
            else:
                found.copies[part.file_id], found.size = copy, size
    return found


def _takes(model: ModelConfig, part: FilePart) -> bool:
    if part.type == "audio":
        return model.accepts_audio and part.media_type in AUDIO_FORMATS
    return part.type == "image" and model.accepts_images
