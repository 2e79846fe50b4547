"""Text files, as people's programs save them."""

import pytest

from talkway.files.extraction import ExtractionLimits, Extractor
from talkway_protocol.errors import TalkwayError

PRICES = "name;price\nCafé;3,50 €\nMüller;£5\n"
ORDERS = "".join(f"{number},Order,shipped,2024-01-02\n" for number in range(9000))


@pytest.mark.parametrize(
    ("text", "charset", "declared"),
    [
        *((PRICES, each, "") for each in ("utf-8-sig", "cp1252", "utf-16", "utf-16-le")),
        (PRICES, "utf-16-be", ""),
        ("item,price\nTea,£3\n", "cp1252", ""),
        ("José", "cp1252", ""),
        ("5 €", "cp1252", ""),
        (ORDERS + "1,Crème brûlée,£4\n", "cp1252", ""),
        (ORDERS + "1,山田太郎,東京都\n", "cp932", "shift_jis"),
        ("名前,価格\nりんご,100\n", "cp932", ""),
        ("имя;город\n1;Иван;Москва\n", "cp1251", ""),
        ("imię;miasto\nŁukasz;Łódź\nMałgorzata;Gdańsk\n", "cp1250", ""),
        ("\x1b[31mERROR\x1b[0m disk\n", "utf-8", ""),
        ("BM,MZ,ID3: see %PDF-1.4", "utf-8", ""),
        (PRICES, "utf-8", "iso-8859-1"),
        (PRICES, "cp1252", "utf-8"),
        (PRICES, "cp1252", "iso-8859-1"),
        (PRICES, "utf-16", "cp1252"),
        (PRICES, "cp1252", "no-such-charset"),
        ("Grüße", "cp850", "ibm850"),
        (PRICES, "utf-16-le", "utf-16le"),
        ("こんにちは", "iso-2022-jp", "iso-2022-jp"),
        (ORDERS + "abc-" + "z" * 100_000, "ascii", "punycode"),
        ("é-" + "z" * 100_000, "cp1252", "punycode"),
    ],
    ids=lambda value: value[-12:],
)
async def test_a_text_is_read_whatever_its_charset_and_label(text, charset, declared):
    reading = await Extractor().read(text.replace("\n", "\r\n").encode(charset), declared)
    assert reading == ("text/plain", text.encode(), None)


@pytest.mark.parametrize("data", [ORDERS.encode("utf-16")[:-1], b"\xff\xfe\xfd"], ids=len)
async def test_a_damaged_text_is_refused(data):
    with pytest.raises(TalkwayError, match="Save it as UTF-8"):
        await Extractor().read(data)


async def test_a_long_text_keeps_its_start_and_its_end():
    reading = await Extractor(ExtractionLimits(characters=8)).read(b"0123456789abcdef")
    assert reading.content.decode().split("\n")[::2] == ["012345", "ef"]
    assert "clipped" in reading.notice
