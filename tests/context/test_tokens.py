"""Counting never raises and never waits. The vocabulary here is tiny, so nothing is downloaded."""

import threading

import tiktoken

from talkway.agent.inputs.tokens import Tokens

ENCODING = tiktoken.Encoding(
    "tiny",
    pat_str=r"\s+(?!\S)|\s+|\S+",
    mergeable_ranks={bytes([byte]): byte for byte in range(256)},
    special_tokens={"<|endoftext|>": 256},
)


async def test_bytes_count_until_the_vocabulary_has_loaded(monkeypatch):
    downloaded = threading.Event()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: downloaded.wait() and ENCODING)
    tokens = Tokens("o200k_base")
    tokens.start()
    assert (tokens.counter.name, tokens.counter.text("订单还没")) == ("bytes", 3)

    downloaded.set()
    await tokens.loaded()
    assert (tokens.counter.name, tokens.counter.text("订单还没")) == ("tiktoken", 12)
    assert tokens.counter.text("<|endoftext|>") == len("<|endoftext|>")
    assert tokens.counter.text(" " * 1_000_000) == 1_000_000


async def test_a_failed_download_leaves_the_count_by_bytes(monkeypatch):
    def offline(name):
        raise OSError

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
    tokens = Tokens("o200k_base")
    tokens.start()
    await tokens.loaded()
    assert tokens.counter.name == "bytes"
