"""A workbook's sheets, each under its name as CSV, with its comments."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import openpyxl
import xlrd

from .reading import Bounds, Reading, encrypted, of_lines

_Sheet = tuple[str, bool, Iterable[Iterable[str]], dict[str, str]]
"""Its name, whether it is hidden, its rows, and its comments by their cells' addresses."""

_LABEL = r'"[^"\d]*"|\[\$[^]-][^]]*]|\\[^-+() \d]|[$€£¥₹₩]'
"""A currency or a unit in a number format."""
_LAYOUT = re.compile(rf"({_LABEL})|\[(?:\w+|\$-[^]]*)]|[_*].|\\?[-+() ]")
"""Colours, locales, padding and signs. It matches labels only to pass over them."""
_SIMPLE_FORMAT = re.compile(rf"((?:{_LABEL})*)([#0]+(?:,[#0]+)*)(?:\.([#0]+))?(%?)((?:{_LABEL})*)")
_QUOTING = re.compile(r'\[\$|(-[^]"]*)?]|["\\]')
_XLS_DRAWING = re.compile(rb"(?s)\x5d\0..\x15\0\x12\0[\5\6\x08]\0|\x09\x08\x10\0\0\x06\x20\0")
"""The record of a chart, a text box or a picture, or the start of a chart's sheet."""
_NO_DRAWINGS = "The model gets the workbook's cells, but not its pictures, charts or text boxes."


def read(data: bytes, media_type: str, bounds: Bounds) -> Reading:
    if data.startswith(b"PK"):
        sheets, has_drawings = _of_xlsx(data), _has_drawings(ZipFile(io.BytesIO(data)))
    else:
        sheets, has_drawings = _of_xls(data), bool(_XLS_DRAWING.search(data))
    reading = of_lines(media_type, _lines(sheets), bounds)
    return reading._replace(notice=reading.notice or _NO_DRAWINGS) if has_drawings else reading


def _has_drawings(archive: ZipFile) -> bool:
    """Some programs save an empty drawing for each sheet."""
    return any(
        name.startswith("xl/media/")
        or (re.fullmatch(r"xl/drawings/\w+\.xml", name) and b"Anchor" in archive.read(name))
        for name in archive.namelist()
    )


def _lines(sheets: Iterable[_Sheet]) -> Iterator[str]:
    for name, is_hidden, rows, comments in sheets:
        yield f"\nSheet: {name}{' (hidden)' if is_hidden else ''}"
        for row in rows:
            csv.writer(out := io.StringIO()).writerow(row)
            if (line := out.getvalue().rstrip(",\r\n")) not in ("", '""'):
                yield line
        for address, comment in comments.items():
            yield f"[Comment on {address}: {comment}]"


def _of_xlsx(data: bytes) -> Iterator[_Sheet]:
    archive = ZipFile(io.BytesIO(data))
    results, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only).worksheets
        for only in (True, False)
    )
    for sheet, source in zip(results, formulas, strict=True):
        # The size that a sheet states may be wrong, or billions of empty cells.
        sheet.reset_dimensions()
        source.reset_dimensions()
        rows = (map(_cell, *row) for row in zip(sheet.rows, source.values, strict=True))
        yield sheet.title, sheet.sheet_state != "visible", rows, _comments(archive, sheet)


def _comments(archive: ZipFile, sheet: Any) -> dict[str, str]:
    """openpyxl leaves them out of a sheet that it reads row by row."""
    relationships = openpyxl.packaging.relationship
    if (path := relationships.get_rels_path(sheet._worksheet_path)) not in archive.NameToInfo:
        return {}
    return {
        comment.attrib["ref"]: "".join(text.text or "" for text in comment.iterfind(".//{*}t"))
        for part in relationships.get_dependents(archive, path)
        if part.Type.endswith("/comments") and part.target in archive.NameToInfo
        for comment in ElementTree.fromstring(archive.read(part.target)).iterfind(".//{*}comment")
    }


def _cell(cell: Any, formula: object) -> str:
    """A program that writes a formula often stores no result with it."""
    if cell.value is None:
        return formula if isinstance(formula, str) and cell.data_type != "str" else ""
    return _shown(cell.value, cell.number_format)


def _of_xls(data: bytes) -> Iterator[_Sheet]:
    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True)
    except xlrd.XLRDError as error:
        raise encrypted("workbook") if "encrypted" in str(error) else error from None

    def shown(cell: Any) -> str:
        value = cell.value
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(value, book.datemode)
            value = moment.time() if value < 1 else moment
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code[value]
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown(value, (style and style.format_str) or "")

    for sheet in book.sheets():
        rows = (map(shown, row) for row in sheet.get_rows())
        comments = {xlrd.cellname(*at): note.text for at, note in sheet.cell_note_map.items()}
        yield sheet.name, bool(sheet.visibility), rows, comments


def _shown(value: object, number_format: str) -> str:
    """A date is in ISO's order, since a model couldn't tell 01/02 from 02/01."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format)
        case datetime() if value.time() == time():
            return str(value.date())
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(value)


def _number(value: float, number_format: str) -> str:
    """The stored value, never rounded or scaled. A simple format adds its labels and zeros."""
    # Excel shows 15 digits. What a fraction has past them is the noise of binary arithmetic.
    number = Decimal(int(value) if value % 1 == 0 and abs(value) < 1e20 else f"{value:.15g}")
    # A format's first two sections are for positive and for negative numbers.
    section, *others = set(_LAYOUT.sub(r"\1", number_format).split(";")[:2])
    if others or not (simple := _SIMPLE_FORMAT.fullmatch(section)):
        return f"{number:f}"
    prefix, before, after, percent, suffix = (_QUOTING.sub("", part) for part in simple.groups(""))
    whole, _, fraction = f"{abs(number.scaleb(2) if percent else number):f}".partition(".")
    whole, fraction = whole.zfill(before.count("0")), fraction.ljust(after.count("0"), "0")
    digits = f"{whole}{'.' * bool(fraction)}{fraction}{percent}"
    return f"{'-' * (number < 0)}{prefix}{digits} {suffix.strip()}".strip()
