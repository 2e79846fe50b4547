"""The bytes of the images and sounds in an input."""

from collections import Counter

from talkway.config.model import ModelConfig
from talkway.files import Files
from talkway_protocol.content import FilePart
from talkway_protocol.model_input import ModelInput, UserTurn
from talkway_store import Key

# In Base64 this stays under the 32 MB that providers take in one request.
MOST_BYTES = 22 * 1024 * 1024


async def attachments(
    files: Files, key: Key, model_input: ModelInput, model: ModelConfig
) -> dict[str, bytes]:
    """The newest that one request can hold. Of any other, the model is told that it is missing."""
    accepted = {"image": model.accepts_images, "audio": model.accepts_audio}
    turns = (turn for turn in model_input.messages if isinstance(turn, UserTurn))
    parts = [part for turn in turns for part in turn.content if isinstance(part, FilePart)]
    found, free = {}, MOST_BYTES
    # A request holds a file once for each part that names it.
    for part, copies in Counter(reversed(parts)).items():
        if accepted.get(part.type) and part.size * copies <= free:
            free -= part.size * copies
            if copy := await files.for_model(key, part):
                found[part.file_id] = copy.data
    return found
