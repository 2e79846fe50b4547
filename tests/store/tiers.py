"""Redis over an archive, for the contract suite."""

from tests.store.kit import settle


class Tiers:
    def __init__(self, live, new_archive):
        self.live = live
        self._new_archive = new_archive
        self._by_prefix = {}

    async def archive_for(self, prefix):
        if prefix not in self._by_prefix:
            self._by_prefix[prefix] = await self._new_archive()
        return self._by_prefix[prefix]


def hurry(store):
    """Archives after each append, so that every test meets logs that have left."""
    append = store.append

    async def append_and_archive(key, change):
        is_stored = await append(key, change)
        await settle(store)
        return is_stored

    store.append = append_and_archive
