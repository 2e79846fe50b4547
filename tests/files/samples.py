"""Files of each kind."""

import io
import wave
import zipfile

import docx
import openpyxl
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    create_string_object,
)

PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def picture(file_format="PNG", size=(40, 30), mode="RGB", color="red", **options):
    return saved(Image.new(mode, size, color).save, file_format, **options)


def _write_wav(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))


PNG = picture()
WAV = saved(_write_wav)


def pdf_object(value):
    if isinstance(value, dict):
        return DictionaryObject({NameObject(f"/{k}"): pdf_object(v) for k, v in value.items()})
    if isinstance(value, list):
        return ArrayObject(map(pdf_object, value))
    return NameObject(value) if value.startswith("/") else create_string_object(value)


def pdf(text="Invoice 4711", pages=1, password=None, repeats=1, annotations=()):
    writer, content = PdfWriter(), DecodedStreamObject()
    content.set_data(f"BT /F 12 Tf 9 9 Td ({text}) Tj ET\n".encode() * repeats)
    font = {"Subtype": "/Type1", "BaseFont": "/Helvetica"}
    first, *_ = (writer.add_blank_page(200, 200) for _ in range(pages))
    first.update(pdf_object({"Resources": {"Font": {"F": font}}, "Annots": list(annotations)}))
    first.replace_contents(content.flate_encode())
    if password:
        writer.encrypt(password)
    return saved(writer.write)


def word(text="Dear Ada"):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document.save)


def workbook(**sheets):
    """Each sheet is cells by address: a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for address, cell in cells.items():
            if isinstance(cell, tuple):
                sheet[address], sheet[address].number_format = cell
            else:
                sheet[address] = cell
    return saved(book.save)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name, data in members.items():
            out.writestr(name, data)
    return file.getvalue()
