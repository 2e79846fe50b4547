"""A Word document's text in reading order, with its headers, footers, notes and text boxes."""

import io
import re
from collections.abc import Iterator

from docx2python import docx2python
from docx2python.docx_output import DocxContent

from .reading import Bounds, Reading, of_lines

_PICTURE = re.compile(r"----(media/[\w.-]+|Image alt text)----")
"""How docx2python marks one."""


def read(data: bytes, media_type: str, bounds: Bounds) -> Reading:
    with docx2python(io.BytesIO(data), duplicate_merged_cells=False) as document:
        # Word saves a text box twice, the second time for older programs.
        for part in document.docx_reader.content_files():
            for fallback in part.root_element.findall(".//{*}Fallback"):
                fallback.clear()
        reading = of_lines(media_type, _lines(document), bounds)
    if reading.notice or b"[picture]" not in reading.content:
        return reading
    return reading._replace(notice="The model gets the document's text, but not its pictures.")


def _lines(document: DocxContent) -> Iterator[str]:
    """To docx2python all is a table: running text has one row, of one cell."""
    for table in document.document:
        for row in table:
            between = " " if len(row) > 1 else "\n"
            line = " | ".join(between.join(paragraphs) for paragraphs in row)
            yield _PICTURE.sub("[picture]", line)
