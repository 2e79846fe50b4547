"""A primary and a replica under Sentinel, and a three-primary Cluster."""

from contextlib import ExitStack
from pathlib import Path

from harness.redis import RedisServer
from harness.waiting import free_port, wait_until


class _Setup:
    """A context manager that leaves no server running, also when its start fails."""

    def __enter__(self):
        with ExitStack() as servers:
            self._start(servers.enter_context)
            self._servers = servers.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()


class Replicated(_Setup):
    """`primary`, and a `replica` that has caught up with it."""

    def __init__(self, directory):
        self._directory = Path(directory)

    def _start(self, run):
        prompt = ("--repl-diskless-sync-delay", 0)
        self.primary = run(RedisServer(self._directory / "primary", *prompt))
        following = ("--replicaof", "127.0.0.1", self.primary.port)
        self.replica = run(RedisServer(self._directory / "replica", *prompt, *following))
        wait_until(lambda: b"master_link_status:up" in self.replica.command("INFO", "replication"))


class _Sentinel(RedisServer):
    def _arguments(self):
        settings = self.directory / "sentinel.conf"
        settings.write_text("\n".join(["bind 127.0.0.1", f"port {self.port}", *self._extra_args]))
        return [str(settings), "--sentinel"]


class SentinelSetup(Replicated):
    """Kill `primary`, and `sentinel` promotes `replica` within a few seconds."""

    @property
    def url(self):
        return f"redis+sentinel://127.0.0.1:{self.sentinel.port}/main"

    def _start(self, run):
        super()._start(run)
        self.sentinel = run(
            _Sentinel(
                self._directory / "sentinel",
                f"sentinel monitor main 127.0.0.1 {self.primary.port} 1",
                "sentinel down-after-milliseconds main 2000",
                "sentinel failover-timeout main 5000",
            )
        )
        wait_until(self._sentinel_knows_replica)

    def _sentinel_knows_replica(self):
        replicas = self.sentinel.command("SENTINEL", "REPLICAS", "main")
        return any(row[row.index(b"master-link-status") + 1] == b"ok" for row in replicas)


class ClusterSetup(_Setup):
    """Three primaries, `nodes`, with a third of the slots each."""

    def __init__(self, directory):
        self._directory = Path(directory)

    @property
    def url(self):
        return "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)

    def _start(self, run):
        self.nodes = []
        for number in range(3):
            bus_port = free_port()
            clustered = ("--cluster-enabled", "yes", "--cluster-port", bus_port)
            node = run(RedisServer(self._directory / f"node-{number}", *clustered))
            node.command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            first, last = number * 16384 // 3, (number + 1) * 16384 // 3 - 1
            node.command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for other in self.nodes:
                other.command("CLUSTER", "MEET", "127.0.0.1", node.port, bus_port)
            self.nodes.append(node)
        wait_until(
            lambda: all(b"cluster_state:ok" in n.command("CLUSTER", "INFO") for n in self.nodes)
        )

    def owner(self, slot):
        ranges = self.nodes[0].command("CLUSTER", "SLOTS")
        port = next(where[1] for first, last, where in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def move_slot(self, slot, target, after_each_key=lambda: None):
        """Moves it key by key, as `redis-cli --cluster reshard` does. It blocks."""
        source = self.owner(slot)
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.command("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
            after_each_key()
        for node in dict.fromkeys([target, source, *self.nodes]):
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
