"""Tells an uploader what of their file the model won't get."""

from talkway.config.model import ModelConfig
from talkway.files.media import part_type_of
from talkway.files.reader.reading import Reading
from talkway_protocol.settings import SelectiveExclusionConfig

_HEARD_TYPES = ("audio/wav", "audio/mpeg")
_BYTES_A_TOKEN = 4


def notice_of(
    reading: Reading, model: ModelConfig | None, exclusion: SelectiveExclusionConfig
) -> str | None:
    """Without a `model`, workers answer, and only they know what theirs takes."""
    kind = part_type_of(reading.media_type)
    is_excluded = exclusion.exclude_images if kind == "image" else exclusion.exclude_files
    if is_excluded and not exclusion.except_current_run:
        return _withheld("this conversation's settings exclude it")
    if kind == "file" and not reading.content:
        return reading.notice or _withheld("Talkway can read no text in it")
    if model is None:
        return reading.notice
    if kind == "image":
        return reading.notice if model.accepts_images else _withheld("it takes no pictures")
    if kind == "audio":
        return _of_sound(reading.media_type, model)
    if len(reading.content) > model.input_room * _BYTES_A_TOKEN:
        return "The text is clipped: it is more than the model's context window has room for."
    return reading.notice


def _of_sound(media_type: str, model: ModelConfig) -> str | None:
    if not model.accepts_audio or model.api != "chat-completions":
        return _withheld("it takes no sound")
    return None if media_type in _HEARD_TYPES else _withheld("it takes sound only as WAV or MP3")


def _withheld(reason: str) -> str:
    return f"The model won't get this file's content: {reason}."
