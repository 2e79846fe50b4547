"""The bytes decide what a file is, and the reply says what the model won't get."""

import random

import pytest

from tests.files.samples import DOCX, PDF, PNG, WAV, XLSX, pdf, picture, word, workbook, zipped
from tests.files.uploading import download, upload

BINARY = "application/octet-stream"
NOISE = random.Random(1).randbytes(2000)
MP3 = b"\xff\xfb\x90\x00" + NOISE
WEBM = b"\x1a\x45\xdf\xa3" + NOISE


async def test_the_bytes_decide_and_come_back_as_they_were(node, model):
    parts = []
    for data, label, name, kind, media_type, served_as in [
        (PNG, BINARY, "a.txt", "image", "image/png", "image/png"),
        (picture("BMP"), "image/png", "a", "image", "image/bmp", BINARY),
        (pdf("In a PDF"), "text/plain", "a.txt", "file", PDF, PDF),
        (b"\r\n" + pdf("After junk"), "image/png", "a", "file", PDF, PDF),
        (word("In Word"), "application/zip", "a.zip", "file", DOCX, BINARY),
        (workbook(S={"A1": "In Excel"}), "text/csv", "a.csv", "file", XLSX, BINARY),
        (b"[In]\nan=ini", "application/x-wine-ini", "a.ini", "file", "text/plain", "text/plain"),
        (b"In TypeScript", "video/mp2t", "a.ts", "file", "text/plain", "text/plain"),
        (b"<script>In HTML", PDF, "a.pdf", "file", "text/plain", "text/plain"),
        (b"In,\x80", "application/vnd.ms-excel", "a.csv", "file", "text/csv", BINARY),
        (NOISE, "text/plain", "a.txt", "file", BINARY, BINARY),
        (NOISE, "audio/wav", "a.wav", "file", BINARY, BINARY),
        (NOISE, "application/x-cad", "a", "file", "application/x-cad", BINARY),
        (zipped({"a.pdf": pdf()}), DOCX, "a.docx", "file", "application/zip", BINARY),
        (WAV, "audio/mpeg", "a.mp3", "audio", "audio/wav", "audio/wav"),
        (MP3, "audio/wav", "a.wav", "audio", "audio/mpeg", "audio/mpeg"),
        (WEBM, "audio/webm;codecs=opus", "a", "audio", "audio/webm", "audio/webm"),
    ]:
        parts.append(part := await upload(node, data, label, name))
        assert (part["type"], part["mediaType"]) == (kind, media_type), (label, name)
        reply = await download(node, part["fileId"])
        assert (reply.content, reply.headers["content-type"].split(";")[0]) == (data, served_as)

    await (await node.join("ada")).ask(parts)
    for text in ("In a PDF", "After junk", "In Word", "In Excel", "an=ini", "In Type", "In,€"):
        assert text in model.prompts[-1].text


@pytest.mark.parametrize(
    ("settings", "data", "says"),
    [
        ({}, b"Words", None),
        ({}, NOISE, "no text"),
        ({}, picture("PDF"), "scan"),
        ({}, WAV, "no sound"),
        ({"model": {"accepts_audio": True}}, MP3, None),
        ({"model": {"accepts_audio": True}}, b"OggS\0" + NOISE, "WAV or MP3"),
        ({"model": {"accepts_audio": True, "api": "anthropic"}}, WAV, "no sound"),
        ({"model": {"accepts_images": False}}, PNG, "no pictures"),
        ({"model": {"context_window": 4000}}, b"Words " * 4000, "clipped"),
        ({"context": {"exclude_images": True}}, PNG, "exclude"),
        ({"context": {"exclude_files": True, "except_current_run": True}}, b"Words", None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
async def test_the_reply_and_the_record_say_what_the_model_wont_get(start, settings, data, says):
    node = await start(**settings)
    part = await upload(node, data)
    assert says in part["notice"] if says else "notice" not in part

    ada = await node.join("ada")
    await ada.ok("append-message", content=[{"type": "file", "fileId": part["fileId"]}])
    assert (await ada.record("user-message"))["content"] == [part]
