"""A workbook's sheets, each under its name as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import openpyxl
import xlrd

from .reading import Bounds, Reading, encrypted, of_lines

_Rows = Iterable[Iterable[str]]

_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')
"""What in a number format isn't about digits."""
_CURRENCY = re.compile(r'\[\$([^]-]+)|"([^"]+)"|(?<![\[_])([$€£¥₹₩])')


def read(data: bytes, media_type: str, bounds: Bounds) -> Reading:
    sheets = _of_xlsx(data) if data.startswith(b"PK") else _of_xls(data)
    return of_lines(media_type, _lines(sheets), bounds)


def _lines(sheets: Iterable[tuple[str, bool, _Rows]]) -> Iterator[str]:
    for name, is_hidden, rows in sheets:
        yield f"\nSheet: {name}{' (hidden)' if is_hidden else ''}"
        for row in rows:
            csv.writer(out := io.StringIO()).writerow(row)
            if (line := out.getvalue().rstrip(",\r\n")) not in ("", '""'):
                yield line


def _of_xlsx(data: bytes) -> Iterator[tuple[str, bool, _Rows]]:
    results, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only).worksheets
        for only in (True, False)
    )
    for sheet, source in zip(results, formulas, strict=True):
        # The size that a sheet states may be wrong, or billions of empty cells.
        sheet.reset_dimensions()
        source.reset_dimensions()
        rows = zip(sheet.rows, source.values, strict=True)
        yield sheet.title, sheet.sheet_state != "visible", (map(_cell, *row) for row in rows)


def _cell(cell: Any, formula: object) -> str:
    """A program that writes a formula often stores no result with it."""
    if cell.value is None:
        return formula if isinstance(formula, str) and cell.data_type != "str" else ""
    return _shown(cell.value, cell.number_format)


def _of_xls(data: bytes) -> Iterator[tuple[str, bool, _Rows]]:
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
        yield sheet.name, bool(sheet.visibility), (map(shown, row) for row in sheet.get_rows())


def _shown(value: object, number_format: str) -> str:
    """A date is in ISO's order, since a model couldn't tell 01/02 from 02/01."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format.partition(";")[0])
        case datetime() if value.time() == time():
            return str(value.date())
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(value)


def _number(value: float, number_format: str) -> str:
    """With its format's percent sign, unit and zeros. It is never rounded to fit the format."""
    # Excel shows 15 digits. What a fraction has past them is the noise of binary arithmetic.
    number = Decimal(int(value) if value % 1 == 0 and abs(value) < 1e20 else f"{value:.15g}")
    digits = _LITERAL.sub("", number_format).partition("E")[0]
    percent = "%" * ("%" in digits)
    whole, _, fraction = f"{abs(number.scaleb(2) if percent else number):f}".partition(".")
    before, _, after = digits.partition(".")
    whole, fraction = whole.zfill(before.count("0")), fraction.ljust(after.count("0"), "0")
    text = f"{'-' * (number < 0)}{whole}{'.' * bool(fraction)}{fraction}{percent}"
    if not (found := _CURRENCY.search(number_format)):
        return text
    unit = found[found.lastindex or 0].strip()
    is_suffix = re.search("[0#]", number_format[: found.start()])
    return f"{text} {unit}" if is_suffix else unit + text
