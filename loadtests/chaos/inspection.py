"""Looks at what the store and the real Python client hold of one conversation."""

import asyncio
import random
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

from loadtests.chaos.deployment import Deployment, connect, token
from loadtests.chaos.evidence import Evidence, Json, Sample, Spent, sees
from loadtests.chaos.ledger import counter_name
from talkway_client import Client, LiveConversation, TalkwayError
from talkway_store import NO_DRAFT, START, Key, Store, StoreUnavailable

_EVERYTHING = 1 << 30
_EVERY_CONVERSATION = "conversations"
"""The name of the stored list."""


async def read_log(store: Store, key: Key, first: int = 1) -> list[Json]:
    entries = await store.read(key, first, _EVERYTHING, max_bytes=_EVERYTHING)
    return [orjson.loads(entry.payload) for entry in entries]


async def read_overview(store: Store, key: Key) -> bytes:
    rows = await store.listed(key.tenant, _EVERY_CONVERSATION, limit=1000)
    return b"".join(row.overview for row in rows if row.conversation == key.conversation)


async def read_spent(store: Store, key: Key, users: Iterable[str]) -> Spent | None:
    """None if the log grew meanwhile."""
    names = [counter_name("conversation", key.conversation)]
    names += (counter_name("user", user) for user in users)
    head, counters = (await store.tail(key, START, NO_DRAFT)).head.cursor, dict.fromkeys(names, 0)
    for period in await store.totals(key.tenant, "spent"):
        for name, tokens in (await store.totals(key.tenant, f"spent/{period}", names)).items():
            counters[name] += tokens
    is_current = (await store.tail(key, head, NO_DRAFT)).head.cursor == head
    return Spent(head.seq, names[0], counters) if is_current else None


async def stored_texts(store: Store, key: Key) -> dict[str, str]:
    entries = await store.read(key, 1, _EVERYTHING, max_bytes=_EVERYTHING)
    checkpoint = await store.checkpoint(key)
    places = {
        "log": [entry.payload for entry in entries],
        "checkpoint": [checkpoint.payload] if checkpoint else [],
        "overview": [await read_overview(store, key)],
        "index": (await store.all_ids(key)).values(),
        "draft": [piece.payload for piece in (await store.tail(key, START, NO_DRAFT)).pieces],
        "files": [await store.get_blob(key, name) or b"" for name in await store.blob_names(key)],
    }
    return {f"the store's {name}": b"".join(data).decode() for name, data in places.items()}


class Observer:
    """A Python client that only reads: a user's, or an operator's with the other channels too."""

    def __init__(self, key: Key, deployment: Deployment, rng: random.Random) -> None:
        self._key = key
        self._deployment = deployment
        self._rng = rng
        self._role = rng.choice(["user", "operator", "operator"])
        self._token = token("vera", self._role, key.tenant, key.conversation)
        self._client: Client | None = None
        self._live: LiveConversation | None = None
        self._compactions: Any = None
        self._inbox: Any = None

    async def watch(self) -> None:
        self._client = client = await connect(self._choose_url, self._token)
        try:
            with suppress(TalkwayError):  # It may be deleted by now.
                live = await client.join(self._key.conversation)
                self._compactions = await live.compactions()
                if self._role == "operator" and self._rng.random() < 0.4:
                    self._inbox = await client.inbox()
                self._live = live
            await asyncio.Event().wait()
        finally:
            await client.close()

    def reconnect(self) -> None:
        if self._client:
            self._client.reconnect()

    async def sample(self, evidence: Evidence) -> bool:
        """Notes its state and the gateway's, if nothing that it may see was written meanwhile."""
        if not (live := self._live) or not await _is_synced(live) or not (records := live.records):
            return False
        held, state, losses = records[-1].to_wire(), live.state, len(evidence.losses)
        url = f"{self._choose_url()}/v1/conversations/{self._key.conversation}"
        status, body = await self._deployment.request("GET", url, self._token)
        try:
            overview = await read_overview(self._deployment.store, self._key)
            log = await read_log(self._deployment.store, self._key, held["seq"])
        except StoreUnavailable:
            return False
        is_current = [r["at"] for r in log if sees(self._role, r)] == [held["at"]]
        if status != 200 or not (is_current and overview) or losses != len(evidence.losses):
            return False
        preview = orjson.loads(overview)["preview"]
        at_gateway = orjson.loads(body)
        at_gateway.pop("metadata", None)  # The route adds it, and it is no part of the state.
        evidence.samples.append(Sample(log[0], state.to_wire(), at_gateway, preview))
        return True

    def texts(self) -> dict[str, str]:
        if not (live := self._live):
            return {}
        transcript = live.transcript
        entries = [*transcript.entries, *transcript.superseded]
        return {
            "the client's state": _json([live.state]),
            "the client's records": _json(live.records),
            "the client's transcript": _json([each for entry in entries for each in entry.walk()]),
        }

    def channel_texts(self) -> dict[str, str]:
        compactions = self._compactions.by_id.values() if self._compactions else ()
        return self.inbox_text() | {"the client's compactions channel": _json(compactions)}

    def inbox_text(self) -> dict[str, str]:
        overview = self._inbox and self._inbox.by_id.get(self._key.conversation)
        return {"the client's inbox": _json([overview] if overview else [])}

    def _choose_url(self) -> str:
        return self._rng.choice(self._deployment.urls)


async def _is_synced(live: LiveConversation) -> bool:
    with suppress(TimeoutError):
        return await live.until(lambda: True, timeout=0)
    return False


def _json(models: Iterable[Any]) -> str:
    return b"".join([model.to_json() for model in models]).decode()
