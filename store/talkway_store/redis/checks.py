"""What is checked when the store opens."""

from contextlib import suppress

from redis.asyncio.connection import Connection
from redis.exceptions import ResponseError

from talkway_store.common import FORMAT_VERSION, PAIRED_FORMAT_VERSION, check_format
from talkway_store.redis.client import Client
from talkway_store.redis.layout import Layout
from talkway_store.redis.pool import ask
from talkway_store.values import NoStore, StoreError


async def check_server(client: Client, home: bytes) -> None:
    reply = await client.command(home, "HELLO", 2)
    hello = dict(zip(reply[::2], reply[1::2], strict=True))
    version, mode = hello[b"version"].decode(), hello[b"mode"].decode()
    if int(version.partition(".")[0]) < 7:
        raise StoreError(f"Talkway needs Redis 7.0 or newer, and this is {version}.")
    if mode != "standalone" and client.url.mode == "single":
        raise StoreError(f"This Redis runs in {mode} mode: start its URL with redis+{mode}://.")
    if hello[b"role"] != b"master":
        raise StoreError("This Redis is a read-only replica: name its primary in the store's URL.")


def spell_format(version: int, layout: Layout) -> bytes:
    return b"%d %d" % (version, len(layout.shards))


async def check_stored_format(
    client: Client, layout: Layout, *, create: bool, has_archive: bool
) -> None:
    ours = spell_format(FORMAT_VERSION, layout)
    # GET comes first because a full Redis refuses even a SET that would change nothing.
    stored = await client.command(layout.first, "GET", layout.format)
    if not stored and create:
        stored = await client.command(layout.first, "SET", layout.format, ours, "NX", "GET") or ours
    if not stored:
        raise NoStore("There is no store in this Redis: check the store's URL and redis.prefix.")
    version, _, shards = stored.decode().partition(" ")
    check_format(int(version), newest=PAIRED_FORMAT_VERSION)
    if int(version) == PAIRED_FORMAT_VERSION and not has_archive:
        raise StoreError(
            f"This Redis keeps its history in an archive (format version {version}): "
            "set archive.url."
        )
    if int(shards) != len(layout.shards):
        raise StoreError(
            f"The store was created with {shards} shards, not {len(layout.shards)}: "
            f"set it to {shards}, or export and import under another prefix."
        )


async def durability_warnings(client: Client, layout: Layout) -> list[str]:
    servers = {await client.topology.primary(home): home for home in layout.homes}
    warnings: list[str] = []
    for home in servers.values():
        warnings += _judge(await client.exchange(home, _read_settings))
    return list(dict.fromkeys(warnings))


async def _read_settings(connection: Connection) -> dict[str, str]:
    words: list[str] = []
    with suppress(ResponseError):  # Managed services often block CONFIG.
        names = ("appendonly", "appendfsync", "maxmemory", "maxmemory-policy")
        words = [word.decode() for word in await ask(connection, "CONFIG", "GET", *names)]
    return dict(zip(words[::2], words[1::2], strict=True))


def _judge(settings: dict[str, str]) -> list[str]:
    warnings = []
    if "appendonly" not in settings:
        warnings.append(
            "Redis's durability is unknown, since it doesn't show its settings. Check that it has "
            "appendonly yes, appendfsync always and maxmemory-policy noeviction."
        )
    elif settings["appendonly"] != "yes":
        warnings.append(
            "Redis has appendonly no, so its crash loses acknowledged writes. Set appendonly yes."
        )
    elif (fsync := settings.get("appendfsync", "always")) != "always":
        warnings.append(
            f"Redis has appendfsync {fsync}, so a power cut can lose the last acknowledged "
            "writes. Set appendfsync always to keep them."
        )
    policy = settings.get("maxmemory-policy", "noeviction")
    if policy.startswith("allkeys") and settings.get("maxmemory") != "0":
        warnings.append(
            f"Redis has maxmemory-policy {policy}, so it drops parts of conversations when it is "
            "full. Set maxmemory-policy noeviction."
        )
    return warnings
