import pytest

from talkway_store import StoreError


async def test_without_create_only_a_store_that_exists_opens(url, connect):
    for _ in range(2):  # A refusal leaves nothing that the next attempt would find.
        with pytest.raises(StoreError, match="There is no store"):
            await connect(url, create=False)
    await connect(url)
    store = await connect(url, create=False)
    assert await store.tenants() == []
