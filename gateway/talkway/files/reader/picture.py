"""Checks a picture by decoding it, and makes a copy that every provider takes."""

import contextlib
import io
import re
from typing import cast

from PIL import AvifImagePlugin, ExifTags, Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from .reading import Reading, Refusal

_SIDE = 2000
"""Anthropic refuses a longer one once a request has over 20 pictures."""
_BYTES = 1 << 20
"""Providers take 4 MB or more for a picture, but one request may hold many."""
_DECODED_PIXELS = 64_000_000
_SENT_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_SENT_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")

_SMALL_PIXELS = 1 << 20
_SMALL_FORMATS = (PngImageFile, JpegImageFile, WebPImageFile)
"""Opening any other, even a GIF, can take gigabytes before its size is known."""
_UNBOUNDED = re.compile(rb"(?i:exif)|MPF\0|acTL")
"""So can tables of tags, and a PNG's animation."""
_PASS = re.compile(rb"iCCP|zTXt|iTXt|\xff\xda")
"""A PNG's compressed metadata, or a JPEG's scan. A few bytes of either can take milliseconds."""
_SMALL_PASSES = 32


def configure() -> None:
    """For a reader only: these hold for all of a process's use of Pillow."""
    Image.MAX_IMAGE_PIXELS = None  # Pillow would count a JPEG's pixels before `draft` cuts them.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # A stack for each core would count as memory.


def read_small(data: bytes) -> Reading | None:
    """Of a sound picture that is safe to decode with no limit on time and memory."""
    if _UNBOUNDED.search(data) or len(_PASS.findall(data)) > _SMALL_PASSES:
        return None
    for kind in _SMALL_FORMATS:
        with contextlib.suppress(Exception):  # If it is broken, the reader will say so.
            width, height = kind(io.BytesIO(data)).size
            if width * height <= _SMALL_PIXELS:
                return read(data, f"image/{kind.format}".lower())
    return None


def read(data: bytes, media_type: str) -> Reading:
    picture = Image.open(io.BytesIO(data), formats=[media_type.removeprefix("image/")])
    width, height = picture.size
    if (scale := _SIDE / max(width, height)) < 1:
        picture.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
    if picture.width * picture.height > _DECODED_PIXELS:
        message = f"This picture has {width:,} by {height:,} pixels. Upload a smaller one."
        raise Refusal("too_large", message)
    has_frames = getattr(picture, "is_animated", False)
    picture.load()
    if scale >= 1 and not has_frames and _goes_as_it_is(picture, data):
        return Reading(media_type)
    # A camera's JPEG may hold a preview as a second frame.
    is_photo = media_type == "image/jpeg"
    notice = "The model gets only its first frame or page." if has_frames and not is_photo else None
    copy = _in_8_bits(picture)
    copy.thumbnail((_SIDE, _SIDE))
    ImageOps.exif_transpose(copy, in_place=True)
    copy.info.clear()
    return Reading(media_type, _encoded(copy, lossless=not is_photo), notice)


def _goes_as_it_is(picture: Image.Image, data: bytes) -> bool:
    is_upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
    is_usual = picture.format in _SENT_FORMATS and picture.mode in _SENT_MODES
    if not (is_upright and is_usual and len(data) <= _BYTES):
        return False
    try:  # Decoding forgives a PNG a wrong checksum or a missing end. A provider may not.
        Image.open(io.BytesIO(data)).verify()
    except (OSError, SyntaxError):
        return False
    return not (picture.format == "PNG" and data[24] == 16)  # bits a channel


def _in_8_bits(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Converted as it is, all above 255 would be white.
        picture = picture.convert("F")
        brightest = cast(float, picture.getextrema()[1])
        white = next((top for top in (1, 255, 65535) if brightest <= top), brightest)
        return picture.point(lambda value: value * (255 / white)).convert("L")
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in "1L" else "RGB"
    return picture if picture.mode == mode else picture.convert(mode)


def _encoded(picture: Image.Image, *, lossless: bool) -> bytes:
    """PNG keeps a screenshot's letters sharp, if it is small enough."""
    if lossless and len(png := _saved(picture, "PNG")) <= _BYTES:
        return png
    if picture.mode == "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    picture = picture.convert("RGB")
    while len(jpeg := _saved(picture, "JPEG")) > _BYTES:
        picture = ImageOps.scale(picture, 0.8)
    return jpeg


def _saved(picture: Image.Image, file_format: str) -> bytes:
    picture.save(out := io.BytesIO(), file_format, quality=85)
    return out.getvalue()
