"""A PDF's text, with what was typed into its form or onto its pages."""

import io
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError
from pypdf.generic import BooleanObject, DictionaryObject, NameObject

from .reading import PDF, Bounds, Reading, Refusal, encrypted, of_lines, too_large

_NO_OCR = "Talkway can't read a scan or a picture in a PDF."
_LARGE_SHARE = 0.2
"""Pictures that cover less of a page are taken for logos."""


def read(data: bytes, bounds: Bounds) -> Reading:
    try:
        return _read(PdfReader(io.BytesIO(data)), bounds)
    except FileNotDecryptedError:
        raise encrypted("PDF") from None
    except LimitReachedError:
        raise too_large("PDF") from None


def _read(pdf: PdfReader, bounds: Bounds) -> Reading:
    if (count := len(pdf.pages)) > bounds.pages:
        raise Refusal("too_large", f"This PDF has {count:,} pages. The limit is {bounds.pages:,}.")
    scans, pictured, has_text = 0, 0, False

    def pages() -> Iterator[str]:
        nonlocal scans, pictured, has_text
        for number, page in enumerate(pdf.pages, 1):
            text, has_large_picture = _content(page)
            filled_in = dict.fromkeys(_filled_in(page))
            has_text |= bool(text or filled_in)
            if not text and _is_drawn_on(page):
                scans += 1
                text = f"[Page {number} has no text. It may be a scan.]"
            elif has_large_picture:  # A scanner's app may stamp a line of text on each page.
                pictured += 1
                text += f"\n[Page {number} has a large picture, not shown. It may be a scan.]"
            yield "\n".join([text, *filled_in, ""])

    reading = of_lines(PDF, pages(), bounds)
    if not has_text:
        return Reading(PDF, notice=f"The model gets nothing of it, as it has no text. {_NO_OCR}")
    if scans or pictured:
        notices = (
            reading.notice,
            f"The model gets no text of {scans} of its {count} pages." * bool(scans),
            f"The model misses a large picture on {pictured} of its {count} pages."
            * bool(pictured),
            _NO_OCR,
        )
        return reading._replace(notice=" ".join(filter(None, notices)))
    if pdf.root_object.get("/NeedsRendering") == BooleanObject(True):
        return reading._replace(notice="The model gets no values of an XFA form. Print it to PDF.")
    return reading


def _content(page: PageObject) -> tuple[str, bool]:
    """Its text, and whether pictures cover much of it."""
    area = 0.0

    def measure(operator: bytes, _operands: object, matrix: list[float], _text: object) -> None:
        nonlocal area
        if operator in (
            b"Do",
            b"INLINE IMAGE",
        ):  # A picture is a unit square, scaled by the matrix.
            area += abs(matrix[0] * matrix[3] - matrix[1] * matrix[2])

    text = page.extract_text(visitor_operand_before=measure).strip()
    return text, area > 0 and area > _LARGE_SHARE * abs(page.mediabox.width * page.mediabox.height)


def _is_drawn_on(page: PageObject) -> bool:
    contents = page.get_contents()
    return contents is not None and bool(contents.get_data().strip())


def _filled_in(page: PageObject) -> Iterator[str]:
    """From the page and not from the list of fields, which merging PDFs often loses."""
    for reference in page.annotations or ():
        if not isinstance(annotation := reference.get_object(), DictionaryObject):
            continue
        if annotation.get("/Subtype") == "/FreeText" and "/Contents" in annotation:
            yield str(annotation["/Contents"])
        elif value := _shown(annotation.get_inherited("/V"), annotation).strip():
            name, label = annotation.get_inherited("/T", ""), annotation.get_inherited("/TU")
            yield f"Form field {name}{f' ({label})' if label else ''}: {value}"


def _shown(value: object, field: DictionaryObject) -> str:
    if isinstance(value, list):
        return ", ".join(_shown(each.get_object(), field) for each in value)
    if isinstance(value, NameObject):  # A ticked box, or the chosen one of several
        return value.removeprefix("/")
    if not isinstance(value, str):
        return ""
    # A list may store a code for what it shows.
    options = (option.get_object() for option in field.get_inherited("/Opt", ()))
    return str(next((o[-1] for o in options if isinstance(o, list) and o[0] == value), value))
