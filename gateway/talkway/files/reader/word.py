"""A Word document's text in reading order, with its headers, footers, notes and text boxes."""

import io
import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from docx2python import docx2python
from docx2python.docx_output import DocxContent
from lxml import etree  # type: ignore[import-untyped]

from .reading import Bounds, Reading, of_lines

_PICTURE = re.compile(r"----(media/[\w.-]+|Image alt text)----")
"""How docx2python marks one."""
_DRAWING = re.compile("word/(charts|diagrams|embeddings)/")
_TEXT_PART = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")

_CHARACTERS = {"noBreakHyphen": "-", "cr": "\n", "ptab": "\t"}
_TAGS = {"superscript": "sup", "subscript": "sub", "strike": "s", "dstrike": "s"}
_SEAM = re.compile(r"</(sup|sub|s)><\1>")
"""Word may split a run anywhere."""
_MATH_SIGNS = {"num": "", "den": "/", "sup": "^", "sub": "_", "rad": "√", "d": ""}


def read(data: bytes, media_type: str, bounds: Bounds) -> Reading:
    archive = ZipFile(io.BytesIO(data))
    with docx2python(_rewritten(archive), duplicate_merged_cells=False) as document:
        reading = of_lines(media_type, _lines(document), bounds)
    notices = [reading.notice]
    if b"[picture]" in reading.content or any(map(_DRAWING.match, archive.namelist())):
        notices.append("The model gets the document's text, but not its pictures or charts.")
    if b"<latex>" in reading.content:
        notices.append("The model gets its equations without some of their signs.")
    return reading._replace(notice=" ".join(filter(None, notices)) or None)


def _rewritten(archive: ZipFile) -> io.BytesIO:
    """docx2python joins runs of text as it opens a file, so what it would lose is put in first."""

    def children(name: str) -> Any:
        if name not in archive.NameToInfo:
            return ()
        return etree.fromstring(archive.read(name)).findall("*")

    styles = {_get(style, "styleId"): _tags(style) for style in children("word/styles.xml")}
    comments = {}
    for comment in children("word/comments.xml"):
        _spell_out(comment, styles, {})
        text = " ".join("".join(each.itertext("{*}t")) for each in comment.iter("{*}p"))
        comments[_get(comment, "id")] = f" [Comment by {_get(comment, 'author')}: {text}] "
    with ZipFile(file := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            if _TEXT_PART.fullmatch(name):
                _spell_out(root := etree.fromstring(archive.read(name)), styles, comments)
                copy.writestr(name, etree.tostring(root))
            elif name.endswith((".xml", ".rels")):
                copy.writestr(name, archive.read(name))
    return file


def _spell_out(root: Any, styles: dict[str, list[str]], comments: dict[str, str]) -> None:
    # Word saves a text box twice, the second time as a fallback for older programs.
    etree.strip_elements(root, "{*}Fallback", "{*}del", "{*}moveFrom")
    for element in list(root.iter("{*}commentReference", *(f"{{*}}{n}" for n in _CHARACTERS))):
        name = etree.QName(element)
        element.text = _CHARACTERS.get(name.localname) or comments.get(_get(element, "id"))
        element.tag = etree.QName(name.namespace, "t")
    for run in root.iter("{*}r"):
        for tag in _tags(run) or styles.get(_get(run.find("{*}rPr/{*}rStyle"), "val"), []):
            for text in run.iterfind("{*}t"):
                text.text = f"<{tag}>{text.text or ''}</{tag}>"
    for name, sign in _MATH_SIGNS.items():
        for term in root.iterfind(f".//{{*}}oMath//{{*}}{name}"):
            term.text, term.tail = f"{sign}(", ")"


def _tags(run_or_style: Any) -> list[str]:
    """Of the formatting that changes what a text means."""
    return [
        tag
        for each in run_or_style.iterfind("{*}rPr/*")
        if (value := _get(each, "val")) not in ("0", "false", "off")
        and (tag := _TAGS.get(value) or _TAGS.get(etree.QName(each).localname))
    ]


def _get(element: Any, attribute: str) -> str:
    if element is None:
        return ""
    return str(element.get(etree.QName(element, attribute), ""))


def _lines(document: DocxContent) -> Iterator[str]:
    """To docx2python all is a table: running text has one row, of one cell."""
    for table in document.document:
        for row in table:
            between = " " if len(row) > 1 else "\n"
            line = " | ".join(between.join(paragraphs) for paragraphs in row)
            yield _PICTURE.sub("[picture]", _SEAM.sub("", line))
