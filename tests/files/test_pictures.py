"""A picture is checked by decoding it, and the model is sent an upright, bounded copy."""

import io
import random
import struct
import zlib

import pytest
from PIL import ExifTags, Image

from talkway.data import importing, lines
from talkway.data.exporting import export
from talkway.files.extraction import Extractor
from talkway_protocol.errors import TalkwayError
from tests.files.samples import PNG, picture, saved
from tests.files.uploading import KEY, copy_of, download, upload

RED = pytest.approx((255, 0, 0), abs=8)
BLUE = pytest.approx((0, 0, 255), abs=8)


def noise(mode, side):
    return Image.frombytes(mode, (side, side), random.Random(1).randbytes(side**2 * len(mode)))


def claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


async def copied(data):
    content = (await Extractor().read(data)).content
    copy = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
    assert len(content) <= 1 << 20
    assert copy.mode in ("L", "RGB", "RGBA")
    return copy


@pytest.mark.parametrize("name", ["png", "jpeg", "gif", "webp"])
async def test_a_small_upright_picture_goes_byte_for_byte(node, name):
    part = await upload(node, data := picture(name), "text/plain")
    assert (part["type"], part.get("notice")) == ("image", None)
    assert await copy_of(node, part) == (f"image/{name}", data)


@pytest.mark.parametrize(
    ("data", "size", "color"),
    [
        (picture(size=(40, 9000)), (9, 2000), RED),
        (picture("JPEG", size=(9000, 2)), (2000, 1), RED),
        (picture("JPEG", mode="CMYK", color=(0, 255, 255, 0)), (40, 30), RED),
        (picture(mode="I;16", color=32896), (40, 30), pytest.approx((128,) * 3, abs=1)),
        (picture("TIFF", mode="F", color=0.5), (40, 30), pytest.approx((128,) * 3, abs=1)),
        (picture("GIF", size=(4000, 30)), (2000, 15), RED),
        (PNG[:-12], (40, 30), RED),
        *((picture(name), (40, 30), RED) for name in ("BMP", "TIFF", "AVIF")),
    ],
    ids=["tall", "wide", "cmyk", "16-bit", "float", "palette", "no end", "bmp", "tiff", "avif"],
)
async def test_any_other_picture_is_copied(data, size, color):
    copy = await copied(data)
    assert (copy.size, copy.convert("RGB").getpixel((0, 0))) == (size, color)


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "TIFF"])
async def test_a_turned_photo_is_set_upright(name):
    photo, exif = Image.new("RGB", (80, 40), "blue"), Image.Exif()
    photo.paste("red", (0, 0, 40, 40))
    exif[ExifTags.Base.Orientation] = 6
    copy = await copied(saved(photo.save, name, exif=exif))
    assert (copy.size, copy.getpixel((9, 9)), copy.getpixel((9, 70))) == ((40, 80), RED, BLUE)
    assert not copy.getexif()


async def test_a_heavy_picture_gets_lighter_and_what_was_transparent_white():
    heavy = noise("RGBA", 1900)
    heavy.paste((0, 0, 0, 0), (0, 0, 200, 200))
    assert (await copied(saved(heavy.save, "PNG"))).getpixel((9, 9)) == (255, 255, 255)


async def test_of_an_animation_the_model_gets_the_first_frame():
    data = picture("GIF", save_all=True, append_images=[Image.new("RGB", (40, 30), "blue")])
    assert (await copied(data)).convert("RGB").getpixel((0, 0)) == RED
    assert "first frame" in (await Extractor().read(data)).notice


@pytest.mark.parametrize("name", ["PNG", "JPEG", "GIF", "WEBP"])
async def test_half_a_picture_is_refused(name):
    data = saved(noise("RGB", 64).save, name)
    with pytest.raises(TalkwayError, match=r"invalid.*cut off"):
        await Extractor().read(data[: len(data) // 2])


async def test_a_picture_that_would_unpack_to_gigabytes_is_refused():
    with pytest.raises(TalkwayError, match=r"too_large.*50,000 by 50,000"):
        await Extractor().read(claiming(50_000, 50_000))


async def test_the_copy_moves_with_an_export_and_goes_with_a_redaction(start):
    node, other = await start(), await start(redis={"prefix": f"import-{id(start)}"})
    part = await upload(node, tall := picture(size=(40, 9000)))
    await (await node.join("ada")).ok("append-message", id="m", content=[part])
    copy = await copy_of(node, part)
    assert (copy.media_type, Image.open(io.BytesIO(copy.data)).height) == ("image/png", 2000)
    assert (await download(node, part["fileId"])).content == tall

    await export(node.gateway.store, file := io.BytesIO())
    source = lines.read(io.BytesIO(file.getvalue()))
    await importing.load(other.gateway.store, other.gateway.hub.rules, source)
    assert await copy_of(other, part) == copy

    await (await node.join("olga", "operator")).ok("redact", record="m")
    assert await node.gateway.store.blob_names(KEY) == []


async def test_a_picture_that_an_earlier_release_stored_goes_as_it_is(node):
    part = {"type": "image", "fileId": "old", "mediaType": "image/png"}
    await node.gateway.store.put_blob(KEY, "old/bytes", tall := picture(size=(40, 9000)))
    assert await copy_of(node, part) == ("image/png", tall)
