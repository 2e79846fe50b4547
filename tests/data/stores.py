"""A test's own stores, seen from outside: their bytes, and their content as a fixture."""

import contextlib
import json
import shutil
import sqlite3
import subprocess

from harness.waiting import wait_until

_READ = {
    "string": ("GET",),
    "list": ("LRANGE", 0, -1),
    "hash": ("HGETALL",),
    "set": ("SMEMBERS",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
}
_WRITE = {"string": "SET", "list": "RPUSH", "hash": "HSET", "set": "SADD", "zset": "ZADD"}


class OwnSqlite:
    fixture = "sqlite.sqlite3"
    is_shared = False

    def __init__(self, folder):
        self.path = folder / "talkway.db"
        self.url = f"sqlite:///{self.path}"

    def bytes(self):
        # In another process: closing a file here would drop the gateway's locks on it.
        files = [self.path, *self.path.parent.glob("*.db-wal")]
        return subprocess.run(["cat", *files], capture_output=True, check=True).stdout

    def save(self, file):
        file.unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            db.execute("VACUUM INTO ?", (str(file),))

    def load(self, file):
        shutil.copyfile(file, self.path)


class OwnRedis:
    fixture = "redis.jsonl"
    is_shared = True

    def __init__(self, server):
        self.server = server
        self.url = server.url

    def bytes(self):
        """Its files, once it has rewritten them as docs/data.md says."""
        command = self.server.command
        command("BGREWRITEAOF")
        done = (b"aof_rewrite_in_progress:0", b"aof_rewrite_scheduled:0")
        wait_until(lambda: all(map(command("INFO", "persistence").__contains__, done)))
        folder = self.server.directory / "appendonlydir"
        manifest = (folder / "appendonly.aof.manifest").read_text()
        names = [line.split()[1] for line in manifest.splitlines() if not line.endswith("type h")]
        return b"".join((folder / name).read_bytes() for name in names)

    def save(self, file):
        """As commands, since an older Redis can't read a newer one's dump."""
        command, lines = self.server.command, []
        for key in sorted(command("KEYS", "*")):
            if command("TTL", key) == -1:
                kind = command("TYPE", key).decode()
                found = command(_READ[kind][0], key, *_READ[kind][1:])
                words = [found] if kind == "string" else found[::-1] if kind == "zset" else found
                lines.append([_WRITE[kind], *(word.decode("latin-1") for word in (key, *words))])
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))

    def load(self, file):
        for line in file.read_text().splitlines():
            self.server.command(*(word.encode("latin-1") for word in json.loads(line)))
