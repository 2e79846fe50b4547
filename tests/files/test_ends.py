"""A long file's text is read only at its ends."""

import pytest

from talkway.context.counting import clip_characters
from talkway_store import Key
from tests.gateway.test_turn_costs import upload


@pytest.mark.parametrize("first", ["a", "\u05d0", "\u4e00", "\U0001f600"])
async def test_the_ends_read_as_the_whole_text_does_once_it_is_clipped(node, first):
    for length in (1040, 2002, 7000):
        text = "".join(chr(ord(first) + number % 9) for number in range(length))
        file_id = (await upload(node, text))["fileId"]
        for keep in range(1000, 1004):
            read = await node.gateway.files.text(Key("", "c"), file_id, keep)
            assert read == clip_characters(text, keep)
