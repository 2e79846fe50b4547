from talkway_store.interface import Store
from talkway_store.values import StoreError


def create_store(
    url: str, *, prefix: str = "talkway", shards: int = 16, replicas: int = 0
) -> Store:
    """The store that `url` names, not yet opened. A bad URL or option raises `StoreError`.

    `prefix` and `shards` shape Redis's keys. `replicas` is how many `await_replicas` waits for.
    """
    url = url.strip()
    scheme = url.partition("://")[0].lower()
    # Imported here, so that a process pays only for the back end that it uses.
    if scheme == "sqlite":
        from talkway_store.sqlite.store import SqliteStore

        if replicas:
            raise StoreError("SQLite has no replicas: set replicas to 0, or use Redis.")
        return SqliteStore(url)
    if scheme.startswith("redis"):
        from talkway_store.redis.store import RedisStore

        return RedisStore(url, prefix=prefix, shards=shards, replicas=replicas)
    raise StoreError("The store's URL must start with sqlite:///, redis:// or rediss://.")
