"""How often a page of history asks the store."""

from tests.adapters.scenes import claimed, own_agent
from tests.adapters.test_ai_sdk import history, texts


async def test_a_page_looks_its_waiting_messages_up_together(node, monkeypatch):
    worker, ada = await own_agent(node), await node.join("ada")
    await ada.ok("send-message", content="Go")
    await claimed(worker)
    for number in range(30):
        await ada.ok("send-message", id=f"m{number}", content=f"Question {number}")
    ack = await ada.ok("withdraw-message", message="m7")

    store, asked = node.gateway.store, []
    tail = store.tail

    def counted(key, after, draft, ids=()):
        asked.extend([ids] if ids else [])
        return tail(key, after, draft, ids)

    monkeypatch.setattr(store, "tail", counted)
    shown = texts(await history(node, before=ack["seq"]))
    assert shown == ["Go", "", *(f"Question {number}" for number in range(30) if number != 7)]
    assert len(asked) == 1
