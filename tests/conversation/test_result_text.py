import json

import pytest

from talkway.context.results import result_text


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        (json.dumps('Zoë said "hi"\n\tC:\\new \\u00e9'), 'Zoë said "hi"\n\tC:\\new \\u00e9'),
        (r'{"a": "\u00e9\ud83d\ude00\/", "b": 0.10}', '{"a": "é😀/", "b": 0.10}'),
        (r'["\\u00e9", "\u0022\u005c\u000a"]', r'["\\u00e9", "\"\\\n"]'),
        (json.dumps(json.dumps({"name": "李"})), '{"name": "李"}'),
        (r'"a\u0000b"', "a\ufffdb"),
        ('{"error":"none"}', '{"error":"none"}'),
    ],
)
def test_a_result_is_read_without_needless_escapes(stored, read):
    assert result_text(stored) == read


def test_a_failure_is_read_as_its_words_unless_it_says_more():
    assert result_text(r'{"error":"No \"A1\".\nAsk."}', failed=True) == 'No "A1".\nAsk.'
    more = '{"error":"Denied.","reason":"Late."}'
    assert result_text(more, failed=True) == more
