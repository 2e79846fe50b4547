"""A node's copy of a conversation, when its catching up breaks off between two pages."""

import pytest

from harness.drafting import claimed
from harness.peer import text_of
from talkway.hub import LiveConversation
from talkway_store import Drafted, Key, Piece, StoreUnavailable
from talkway_store.common import TAIL_BYTES


class FailsAfter:
    """The real store, for so many looks at a log."""

    def __init__(self, store, looks):
        self._store, self._looks = store, looks

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def tail(self, *arguments):
        self._looks -= 1
        if self._looks < 0:
            raise StoreUnavailable("The link broke.")
        return await self._store.tail(*arguments)


async def test_late_text_of_a_finished_message_does_not_start_the_next(node):
    ada, worker, _, claim, chunk = await claimed(node)
    await worker.send(chunk | {"chunk": 0, "text": "Old "})
    await ada.frame("delta")
    key, gateway = Key("", "c"), node.gateway
    live = LiveConversation(
        key, FailsAfter(gateway.store, looks=2), gateway.tasks, gateway.hub.tenants
    )
    await live.sync()
    news = Drafted(key, live.head.seq, claim, Piece(1, 2, b'[["text","words"]]'))

    await worker.send(chunk | {"chunk": 1, "text": "words"})
    await worker.ok("finish-message", claim=claim)
    assert text_of(await ada.record("assistant-message")) == "Old words"
    for _ in range(TAIL_BYTES // 200_000 + 1):
        await ada.ok("append-message", content="x" * 200_000)
    with pytest.raises(StoreUnavailable):
        await live.sync()
    live.hear(news)

    assert (live.state.claim.messages, live.draft.content()) == (1, [])
