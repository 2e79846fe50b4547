"""What is read of PDF, Word and Excel files."""

import asyncio
import io
from datetime import date, datetime, time, timedelta

import docx
import openpyxl
import pytest
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image
from pypdf import PdfReader, PdfWriter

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


@pytest.mark.parametrize(("side", "is_noticed"), [(190, True), (30, False)])
async def test_a_scan_with_a_stamp_is_noticed_and_a_logo_is_not(side, is_noticed):
    writer = PdfWriter(clone_from=io.BytesIO(pdf("Scanned with CamScanner")))
    writer.pages[0].merge_page(PdfReader(io.BytesIO(picture("PDF", (side, side)))).pages[0])
    lines, notice = await read(saved(writer.write))
    mark = "[Page 1 has a large picture, not shown. It may be a scan.]"
    assert lines == ["Scanned with CamScanner", *[mark] * is_noticed]
    assert "picture on 1 of its 1 pages" in notice if is_noticed else notice is None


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


def run(text, properties=""):
    text = text.replace("-", "</w:t><w:noBreakHyphen/><w:t>")
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def with_paragraphs(*paragraphs):
    document = docx.Document()
    document.styles.add_style("Old", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.strike = True
    for xml in paragraphs:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {nsdecls('w', 'm')}>{xml}</w:p>"))
    return saved(document.save)


async def test_numbers_in_a_word_document_do_not_run_together():
    raised, lowered = (f'<w:vertAlign w:val="{way}script"/>' for way in ("super", "sub"))
    paragraphs = {
        run("10-20 at -5"): "10-20 at -5",
        run("10") + run("-1", raised) + run("2", raised): "10<sup>-12</sup>",
        run("101") + run("2", lowered): "101<sub>2</sub>",
        run("100", "<w:strike/>") + run("80", '<w:strike w:val="0"/>'): "<s>100</s>80",
        run("90", "<w:dstrike/>") + run("70"): "<s>90</s>70",
        run("60", '<w:rStyle w:val="Old"/>') + run("50"): "<s>60</s>50",
        f"<w:moveFrom>{run('1')}</w:moveFrom>{run('A')}<w:moveTo>{run('1')}</w:moveTo>": "A1",
        f"<w:del><w:r><w:noBreakHyphen/></w:r></w:del>{run('5')}": "5",
        "<w:r><w:t>1</w:t><w:ptab/><w:t>2</w:t></w:r>": "1\t2",
    }
    assert await read(with_paragraphs(*paragraphs)) == (list(paragraphs.values()), None)


async def test_a_fraction_keeps_its_bar_and_equations_are_noticed():
    half = "<m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den>"
    lines, notice = await read(with_paragraphs(f"<m:oMath><m:f>{half}</m:f></m:oMath>"))
    assert (lines, "equations" in notice) == (["<latex>(1)/(2)</latex>"], True)


async def test_a_comment_follows_the_words_that_it_is_about():
    document = docx.Document()
    paragraph = document.add_paragraph("Pay 100")
    document.add_comment(paragraph.runs, text="Too much.\nOffer 80.", author="Ada")
    paragraph.add_run("by May")
    lines = ["Pay 100 [Comment by Ada: Too much. Offer 80.] by May"]
    assert await read(saved(document.save)) == (lines, None)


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
    (6, r"0\ \k\g"): "6 kg",
    (12.5, '0.0"%"'): "12.5 %",
    (12, '"INV-"0000'): "INV-0012",
    (-12, r'"$"#,##0_);[Red]\("$"#,##0\)'): "-$12",
    (1234567, '#,##0,"K"'): "1234567",
    (2500000, '0.0,," M"'): "2500000",
    (12, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'): "12",
    (12, '[>99]0" cm";0" cm"'): "12",
    (-500, '"Profit "0;"Loss "0'): "-500",
    (0, '"Yes";;"No"'): "0",
    (5, '0"000"'): "5",
    (1234, '0"."00'): "1234",
    (1.5, '# ?/?" in"'): "1.5",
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


async def test_a_workbook_has_its_comments():
    book = openpyxl.Workbook()
    book.active["A1"] = 5
    book.create_sheet("Due")["B2"].comment = Comment("Do not pay", "Ada")
    lines = ["Sheet: Sheet", "5", "Sheet: Due", "[Comment on B2: Do not pay]"]
    assert await read(saved(book.save)) == (lines, None)


@pytest.mark.parametrize(
    "draw",
    [
        lambda book: book.active.add_image(Image(io.BytesIO(PNG))),
        lambda book: book.active.add_chart(BarChart()),
        lambda book: book.create_chartsheet().add_chart(BarChart()),
    ],
)
async def test_pictures_and_charts_in_a_workbook_are_noticed(draw):
    draw(book := openpyxl.Workbook())
    lines, notice = await read(saved(book.save))
    assert (lines, "not its pictures, charts" in notice) == (["Sheet: Sheet"], True)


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
