import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkway.indexing import words
from talkway.indexing.words import excerpt, phrases_of, stretches, terms_of, terms_wanted


def finds(query, text):
    """The index must propose whatever the excerpt then confirms."""
    wanted = terms_wanted(query)
    confirmed = [part for part in stretches(text) if excerpt(part, phrases_of(query))]
    assert all(wanted <= terms_of(part) for part in confirmed)
    return bool(confirmed)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("REFUND order", "My order needs a refund."),
        ("cafe", "Un CAFÉ"),
        ("café", "cafe\u0301 or cafe"),
        ("strasse", "Hauptweg, Straße 5"),
        ("istanbul isik", "İSTANBUL Iş\u0131k"),
        ("lodz soren", "Łódź, Søren"),
        ("viet dong", "Việt Đông"),
        ("οδος", "ΟΔΌΣ"),
        ("ЕЖИК", "ёжик"),
        ("كتب", "كَتَبَ"),
        ("שלום", "שָׁלוֹם"),
        ("हिन्दी", "मैं हिन्दी बोलता"),
        ("a-20417", "It is (A-20417)."),
        ("20417", "It is A-20417"),
        ("A\u201120417", "\uff21-\uff12\uff10\uff14\uff11\uff17"),
        ("Ada.L+x@Example.com", "<ada.l+x@example.com>"),
        ("example.com", "ada@example.com"),
        ("don't", "I don\u2019t"),
        ("don't", "I don\u02bct"),
        ("hawaii gudrun", "Hawai\u02bbi, Guðrún"),
        ("20417", "\u0662\u0660\u0664\u0661\u0667"),
        ("میخواهم", "می\u200cخواهم"),
        ("علی کتاب", "علي كتاب"),
        ("रिफंड", "रिफ़ंड"),
        ("退款", "我想要退\n款"),
        ("lookup", "lookup_order"),
        ("退款", "我想要退款谢谢"),
        ("款", "我想要退款谢谢"),
        ("A-20417", "订单A-20417有问题"),
        ("订单A", "订单A-20417有问题"),
        ("キャンセル", "注文をキャンセルしたい"),
        ("データ", "ﾃﾞｰﾀを消して"),
        ("주문", "주문을 취소"),
        ("คืนเงิน", "ขอคืนเงินครับ"),
        ("Lieferung", "Liefe\xadrung"),
        ('"NOT" (a OR b*) -c', "not a or b c"),
        ("needle in", "hay " * 3999 + "needle in"),
        ("x-needle", "hay " * 3999 + "x-needle " + "hay " * 9000),
    ],
)
def test_a_word_is_found_as_people_type_it(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("refun*", "refund"),
        ("fund", "refund"),
        ("apple OR pear", "apple"),
        ("A-20417", "B-20417 is a number"),
        ("A-2041", "A-20417"),
        ("ada@example.com", "bob@example.com wrote to ada"),
        ("退款", "款项退回"),
        ("バス", "パス"),
        ("dle", "hay " * 3999 + "x needle " + "hay " * 99),
    ],
)
def test_another_word_is_not(query, text):
    assert not finds(query, text)


def test_the_index_proposes_no_text_that_has_the_parts_of_a_number_apart():
    assert not terms_wanted("A-17") <= terms_of("B-17 is of class A")


def test_an_excerpt_is_one_short_line_around_the_match():
    shown = excerpt("before " * 99 + "the\nNeedle " + "after " * 99, phrases_of("needle"))
    assert (shown[:8], shown[-1], len(shown) < 170) == ("…before ", "…", True)
    assert "the Needle after" in shown


@given(st.text(max_size=60))
def test_any_text_finds_itself(text):
    assert not phrases_of(text) or finds(text, text)


def test_a_stretch_is_bounded_even_with_no_break():
    assert max(map(len, stretches("x" * 100_000))) <= words._STRETCH + 3 * words.LONGEST_QUERY
