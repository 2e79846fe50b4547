"""What people search for in one conversation. It writes down the results, and judges none."""

import asyncio
import time
from functools import partial
from urllib.parse import urlencode

import orjson

from loadtests.chaos.clients import Client
from loadtests.chaos.deployment import Deployment, eventually, token
from loadtests.chaos.evidence import (
    FOREIGNER,
    INSIDE,
    MARKER,
    PRIVATE,
    STRANGER,
    VISITOR,
    Json,
    Occasion,
    Search,
    files_of,
    sees,
    text_of,
)
from loadtests.chaos.roster import TENANTS
from loadtests.chaos.script import Script
from talkway_store import Key

_POLL_S = 0.1
_COMMON = ("Order", "About", PRIVATE)
"""Every conversation of both tenants has these."""
_WITH_WORDS = ("user-message", "assistant-message", "operator-message", "note")
_LOOKED_FOR = 6
"""Of the stored words, at the end."""


class Searcher:
    def __init__(
        self, key: Key, clients: dict[str, Client], script: Script, deployment: Deployment
    ) -> None:
        self._key = key
        self._deployment = deployment
        self._evidence, self._rng = script.evidence, script.rng
        self._olga = clients["olga"]
        self._staff = [each.witness for each in clients.values() if each.witness.role != "user"]
        other_tenant = next(tenant for tenant in TENANTS if tenant != key.tenant)
        self._people = {
            name: (client.witness.role, client.token)
            for name, client in clients.items()
            if name in ("ada", "olga", VISITOR)
        } | {
            STRANGER: ("user", token(STRANGER, "user", key.tenant)),
            FOREIGNER: ("operator", token(FOREIGNER, "operator", other_tenant, key.conversation)),
        }
        """The role and the token of each."""

    async def keep_searching(self) -> None:
        """Above all just after a redaction, while the index still has the words."""
        rng, followed = self._rng, set[str]()
        while True:
            await asyncio.sleep(_POLL_S)
            for name in [name for name in self._redacted() if name not in followed]:
                followed.add(name)
                record = next((r for r in self._olga.records if r["id"] == name), {})
                words = rng.choice(_words_in(record) * 4 + [*_COMMON])
                await self._search(rng.choice(["olga", "olga", "ada"]), words, "after a redaction")
            if rng.random() < 0.1 and (records := self._olga.records):
                who, own = rng.choice([*self._people, "ada"]), _words_in(rng.choice(records))
                if own or who != FOREIGNER:  # Her own tenant has the common words too.
                    await self._search(who, rng.choice(own or _COMMON), "at random")

    async def look_for_what_is_stored(self) -> None:
        """Once the archive has caught up. Files come first, since they are rare."""
        records = [r for r in self._evidence.log if r["kind"] in _WITH_WORDS]
        gone = " ".join(name for loss in self._evidence.losses for name in loss.blobs)
        files = [(r, p) for r in records for p in files_of(r) if p["fileId"] not in gone]
        wanted = [(r, INSIDE + part["name"].partition(".")[0]) for r, part in files][:2]
        texts = [(r, word) for r in records for word in MARKER.findall(text_of(r))[:1]]
        wanted += self._rng.sample(texts, min(len(texts), _LOOKED_FOR - len(wanted)))
        for record, word in wanted:
            who = self._rng.choice(["olga", "ada"]) if sees("user", record) else "olga"
            await self._insist(who, word, "at the end", record["id"])

    async def look_for_what_is_deleted(self) -> None:
        await self._insist("olga", self._rng.choice(_COMMON[:2]), "after the deletion")

    def _redacted(self) -> list[str]:
        sent = (each for witness in self._staff for each in witness.sent[-20:] if each.acked_at)
        return [each.command["record"] for each in sent if each.command["type"] == "redact"]

    async def _insist(
        self, who: str, words: str, occasion: Occasion, wanted: str | None = None
    ) -> None:
        if not await eventually(partial(self._search, who, words, occasion, wanted)):
            self._evidence.errors.append(f"a search {occasion} was never answered")

    async def _search(
        self, who: str, words: str, occasion: Occasion, wanted: str | None = None
    ) -> bool:
        """False if it got no answer."""
        role, credentials = self._people[who]
        # The visitor also owns other conversations, whose results this evidence can't judge.
        is_shared = who == VISITOR and words in _COMMON
        query = {"q": words} | ({"conversation": self._key.conversation} if is_shared else {})
        url = f"{self._rng.choice(self._deployment.urls)}/v1/search?{urlencode(query)}"
        at = time.monotonic()
        status, body = await self._deployment.request("GET", url, credentials)
        if status == 200:
            results = orjson.loads(body)["results"]
            self._evidence.searches.append(Search(who, role, words, at, results, occasion, wanted))
        elif status != 503:
            self._evidence.errors.append(f"{who}'s search for {words} gave {status}: {body!r}")
        return status != 503


def _words_in(record: Json) -> list[str]:
    markers = MARKER.findall(orjson.dumps(record).decode())
    return markers + [INSIDE + marker for marker in markers if marker.startswith("file")]
