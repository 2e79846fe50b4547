from talkway_store.indexing import Indexer
from talkway_store.interface import Store
from talkway_store.sql.steps import Driver
from talkway_store.values import StoreError


def create_store(
    url: str,
    *,
    prefix: str = "talkway",
    shards: int = 16,
    replicas: int = 0,
    indexer: Indexer | None = None,
    archive: str | None = None,
    idle_s: float = 86_400,
) -> Store:
    """The store that `url` names, not yet opened. A bad URL or option raises `StoreError`.

    `prefix` and `shards` shape Redis's keys. `replicas` is how many `await_replicas` waits for.
    Without an `indexer`, nothing is indexed. A log leaves Redis for the `archive` after `idle_s`.
    """
    url = url.strip()
    scheme = _scheme_of(url)
    # Imported here, so that a process pays only for the back end that it uses.
    if scheme == "sqlite":
        from talkway_store.sqlite.store import SqliteStore

        if replicas:
            raise StoreError("SQLite has no replicas: set replicas to 0, or use Redis.")
        if archive:
            raise StoreError("An archive goes under Redis. With a SQLite store, remove [archive].")
        return SqliteStore(url, indexer)
    if not scheme.startswith("redis"):
        raise StoreError("The store's URL must start with sqlite:///, redis:// or rediss://.")
    if not archive:
        from talkway_store.redis.store import RedisStore

        return RedisStore(url, prefix=prefix, shards=shards, replicas=replicas)
    from talkway_store.archive.store import TieredStore
    from talkway_store.redis.tier import RedisTier

    if not indexer:
        raise StoreError("An archive needs an indexer.")
    live = RedisTier(url, prefix=prefix, shards=shards, replicas=replicas)
    return TieredStore(live, _driver_for(archive.strip()), indexer, round(idle_s * 1000))


def _driver_for(url: str) -> Driver:
    scheme = _scheme_of(url)
    if scheme == "sqlite":
        from talkway_store.sql.sqlite import SqliteDriver

        return SqliteDriver(url)
    if scheme not in ("postgresql", "postgres"):
        raise StoreError("archive.url must start with postgresql:// or sqlite:///.")
    try:
        from talkway_store.sql.postgres import PostgresDriver
    except ModuleNotFoundError:
        raise StoreError("For PostgreSQL, run: pip install 'talkway[postgres]'") from None
    return PostgresDriver(scheme + url[len(scheme) :])


def _scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()
