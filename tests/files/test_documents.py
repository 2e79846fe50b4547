"""What is read of PDF, Word and Excel files."""

import asyncio
import io
from datetime import date, datetime, time, timedelta

import docx
import pytest
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf import PdfWriter

from talkway.files.extraction import ExtractionLimits, Extractor
from talkway_protocol.errors import TalkwayError
from tests.files.samples import PNG, pdf, picture, saved, word, workbook, zipped

COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


async def read(data, **limits):
    _, content, notice = await Extractor(ExtractionLimits(**limits)).read(data)
    return [line for line in content.decode().splitlines() if line], notice


async def test_a_filled_form_has_its_values():
    fields = [
        {"T": "f1", "TU": "Full name", "FT": "/Tx", "V": "Zoë Müller"},
        {"T": "blank", "FT": "/Tx"},
        {"T": "agreed", "FT": "/Btn", "V": "/Yes"},
        {"T": "country", "FT": "/Ch", "V": "49", "Opt": [["47", "Norway"], ["49", "Germany"]]},
        {"T": "days", "FT": "/Ch", "V": ["Mon", "Tue"], "Opt": ["Mon", "Tue", "Wed"]},
    ]
    fields += [{"Parent": {"T": "size", "FT": "/Btn", "V": "/Large"}}] * 2
    widgets = [field | {"Subtype": "/Widget"} for field in fields]
    typed = [{"Subtype": "/FreeText", "Contents": "Paid in cash"}]
    assert await read(pdf(annotations=typed + widgets)) == (
        [
            *("Invoice 4711", "Paid in cash", "Form field f1 (Full name): Zoë Müller"),
            *("Form field agreed: Yes", "Form field country: Germany", "Form field days: Mon, Tue"),
            "Form field size: Large",
        ],
        None,
    )


async def test_scanned_pages_are_noticed_and_blank_ones_are_not():
    lines, notice = await read(picture("PDF"))
    assert (lines, "no text" in notice) == ([], True)

    writer = PdfWriter()
    for data in (pdf(pages=2), picture("PDF")):
        writer.append(io.BytesIO(data))
    lines, notice = await read(saved(writer.write))
    assert lines == ["Invoice 4711", "[Page 3 has no text. It may be a scan.]"]
    assert "1 of its 3 pages" in notice


async def test_a_word_document_is_read_in_order_with_all_its_parts():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    document.sections[0].footer.paragraphs[0].text = "VAT 42"
    document.add_paragraph("Before")
    table = document.add_table(2, 3)
    for row, texts in zip(table.rows, [("Item", "Note", "Price"), ("Tea", "", "£3")], strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    box = "<w:txbxContent><w:p><w:r><w:t>In a box</w:t></w:r></w:p></w:txbxContent>"
    changes = f"""<w:p {nsdecls("w")}
        xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
      <w:r><mc:AlternateContent>
        <mc:Choice Requires="wps"><w:drawing>{box}</w:drawing></mc:Choice>
        <mc:Fallback><w:pict>{box}</w:pict></mc:Fallback>
      </mc:AlternateContent></w:r>
      <w:del><w:r><w:delText>Struck out</w:delText></w:r></w:del>
      <w:ins><w:r><w:t>After</w:t></w:r></w:ins>
    </w:p>"""
    table._tbl.addnext(parse_xml(changes))
    document.add_picture(io.BytesIO(PNG))

    lines, notice = await read(saved(document.save))
    assert lines == [
        *("Acme Ltd", "Before", "Item | Note | Price", "Tea |  | £3"),
        *("In a box", "After", "[picture]", "VAT 42"),
    ]
    assert "not its pictures" in notice


CELLS = {
    (0.1 + 0.2, "General"): "0.3",
    (123456789012345, "General"): "123456789012345",
    (1e-7, "0.00E+00"): "0.0000001",
    (3.14159, "0.00"): "3.14159",
    (0.075, "0.0%"): "7.5%",
    (1, "0%"): "100%",
    (501, "00000"): "00501",
    (-1234.5, "#,##0.00 [$€-407];[Red]-#,##0.00 [$€-407]"): "-1234.50 €",
    (12, '_("$"* #,##0.00_);_("$"* (#,##0.00)'): "$12.00",
    (5, '0" kg"'): "5 kg",
    (date(2024, 2, 1), "dd/mm/yyyy"): "2024-02-01",
    (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm"): "2024-02-01 09:30:00",
    (time(9, 30), "h:mm"): "09:30:00",
    (True, "General"): "TRUE",
    ("007, Bond", "@"): '"007, Bond"',
}


async def test_a_workbook_has_all_its_sheets_and_its_cells_as_they_are_shown():
    cells = {f"A{row}": cell for row, cell in enumerate(CELLS, 1)}
    more = {"A1": (timedelta(hours=26), "[h]:mm"), "C1": "=SUM(Costs!A1:A2)"}
    assert await read(workbook(Costs=cells, Übersicht=more)) == (
        ["Sheet: Costs", *CELLS.values(), "Sheet: Übersicht", "26:00:00,,=SUM(Costs!A1:A2)"],
        None,
    )


async def test_a_workbook_from_before_2007_reads_the_same():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Costs")
    for row, (value, number_format) in enumerate(CELLS):
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str=number_format))
    assert await read(saved(book.save)) == (["Sheet: Costs", *CELLS.values()], None)


async def test_a_sparse_sheet_costs_only_its_cells():
    lines, notice = await read(workbook(Far={"A1": "first", "XFD1048576": "last"}))
    assert (lines, notice) == (["Sheet: Far", "first", "," * 16383 + "last"], None)


@pytest.mark.parametrize("make", [pdf, word, lambda text: workbook(S={"A1": text})])
async def test_a_long_document_is_clipped(make):
    lines, notice = await read(make("Start " + "x" * 500), characters=100)
    assert ("Start" in str(lines), len(str(lines)) < 200, "clipped" in notice) == (True,) * 3


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda: zipped({"word/document.xml": bytes(257 << 20)}), "too_large.*unpacks"),
        (lambda: zipped({"xl/workbook.xml": "<workbook"}), "invalid.*broken"),
        (lambda: word()[:9000], "invalid.*broken"),
        (lambda: COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "invalid.*encrypted"),
    ],
)
async def test_an_office_file_that_cannot_be_read_is_refused(make, refusal):
    with pytest.raises(TalkwayError, match=refusal):
        await read(make())


async def test_a_slow_pdf_is_given_up_and_stalls_nothing():
    extractor = Extractor(ExtractionLimits(seconds=1))
    reading = asyncio.create_task(extractor.read(pdf(repeats=1_000_000)))
    await asyncio.sleep(0)
    assert (await extractor.read(b"Meanwhile")).content == b"Meanwhile"
    assert not reading.done()
    with pytest.raises(TalkwayError, match="too_large"):
        await reading
