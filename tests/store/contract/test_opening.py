import pytest

from talkway_store import StoreError, create_store


async def test_without_create_only_a_store_that_exists_opens(url, prefix, connect):
    for _ in range(2):  # A refusal leaves nothing that the next attempt would find.
        with pytest.raises(StoreError, match="There is no store"):
            await create_store(url, prefix=prefix).open(create=False)
    await connect(url)
    store = create_store(url, prefix=prefix)
    await store.open(create=False)
    assert await store.tenants() == []
    await store.close()
