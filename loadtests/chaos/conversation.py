"""One conversation's life: people act, it comes to rest, answers once more, and is deleted."""

import asyncio
from contextlib import suppress
from functools import partial

import orjson

from loadtests.chaos.checks.archive import archive_equals_the_log
from loadtests.chaos.checks.history import erased_markers, erased_text_is_nowhere
from loadtests.chaos.checks.progress import is_answered, loose_ends
from loadtests.chaos.clients import Client
from loadtests.chaos.deployment import WAIT_S, Deployment, eventually
from loadtests.chaos.evidence import INSIDE, VISITOR, Archived, Copies, Deletion, Witness, files_of
from loadtests.chaos.inspection import Observer, read_log, read_spent, stored_texts
from loadtests.chaos.mix import People
from loadtests.chaos.roster import TENANTS
from loadtests.chaos.script import Script, Scripts
from loadtests.chaos.searches import Searcher
from talkway_store import Key, StoreUnavailable

_THINK_S = 0.1
_TEND_S = 0.5
_SAMPLE_S = 0.7
_LONGEST_PAUSE_S = 4
_ACTIONS = (15, 100)
_LAST_TRIES = 5
"""The faults go on, and each may fail a run."""
_SUBSCRIBES = {"olga": 1, VISITOR: 1, "ada": 0.5}
"""The chance of it."""
_TAKES_PART = {"bob": 0.25, VISITOR: 0.35}
"""Likewise. The others always do."""
_STAFF = {"olga": "operator", "omar": "operator", "shop": "app"}
_ASKERS = ("ada", "bob")


def key_of(script: Script) -> Key:
    """The tenants take turns, so both use one id at about the same time."""
    return Key(script.evidence.tenant, f"c{script.number // len(TENANTS)}")


class Conversation:
    def __init__(self, script: Script, scripts: Scripts, deployment: Deployment) -> None:
        self.key = key = key_of(script)
        self._script, self._scripts, self._deployment = script, scripts, deployment
        self._evidence = script.evidence
        self._rng = rng = script.rng
        self._clients: dict[str, Client] = {}
        self._own_users = {name: f"{name}{script.number}" for name in _ASKERS if script.lavish}
        for name in (*_ASKERS, *_STAFF, VISITOR):
            if rng.random() < _TAKES_PART.get(name, 1):
                sub, role = self._own_users.get(name, name), _STAFF.get(name, "user")
                witness = Witness(sub, role, rng.random() < _SUBSCRIBES.get(name, 0.08))
                self._evidence.witnesses.append(witness)
                self._clients[name] = Client(witness, key, deployment, rng)
        self._people = People(self._clients, script)
        self._observer = Observer(key, deployment, rng)
        self._known_losses = 0
        self._searcher = Searcher(key, self._clients, script, deployment)

    async def live(self, ending: asyncio.Event) -> None:
        """Fills in the script's evidence. Once `ending` is set, the people stop early."""
        self._scripts.by_number[self._script.number] = self._script
        async with asyncio.TaskGroup() as group:
            chores = [client.stay_connected() for client in self._clients.values()]
            chores += [self._observer.watch(), self._tend()]
            tasks = [group.create_task(chore) for chore in chores]
            self._deployment.expose(self.key, self._evidence.losses)
            await self._act(ending)
            self._deployment.replicate(self.key)
            self._script.calm = True
            if await eventually(self._is_at_rest):
                await self._look_for_copies()
                await self._look_into_the_archive()
                await self._ask_once_more()
                await eventually(self._read_spent)
            else:
                await eventually(self._read_log)
            self._stop_recording()
            await self._delete()
            for task in tasks:
                task.cancel()

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(_TEND_S)
            for client in self._clients.values():
                client.tend()

    async def _act(self, ending: asyncio.Event) -> None:
        rng = self._rng
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(self._keep_sampling())]
            if self._deployment.archive:
                chores.append(group.create_task(self._searcher.keep_searching()))
            self._people.begin()
            await eventually(self._is_created)
            for _ in range(rng.randint(*_ACTIONS)):
                await asyncio.sleep(rng.uniform(0, 2 * _THINK_S))
                if ending.is_set():
                    break
                self._people.act()
                if rng.random() < 0.05:
                    await self._upload()
                if rng.random() < 0.005:
                    self._observer.reconnect()
                if self._deployment.archive:
                    await self._maybe_pause()
            for chore in chores:
                chore.cancel()

    async def _maybe_pause(self) -> None:
        if len(self._evidence.losses) > self._known_losses:
            self._known_losses = len(self._evidence.losses)
            if self._rng.random() < 0.6:
                # The next write would mend much of what a failover has left in the archive.
                await asyncio.sleep(_LONGEST_PAUSE_S)
        chance = 0.15 if self._people.has_an_open_approval() else 0.04
        if self._rng.random() < chance and await self._let_it_leave():
            dice = self._rng.random()
            if dice < 0.4:
                self._people.redact()
            elif dice < 0.6 and self._people.has_an_open_approval():
                await asyncio.sleep(WAIT_S)  # It must expire with no command to bring it back.

    async def _let_it_leave(self) -> bool:
        """Nobody writes until it has left the live store. False if that takes too long."""
        archive, seen = self._deployment.archive, self._evidence.evictions
        assert archive
        with suppress(TimeoutError, StoreUnavailable):
            async with asyncio.timeout(_LONGEST_PAUSE_S):
                while not (seq := await archive.left_at(self.key)):
                    await asyncio.sleep(_THINK_S)
            newest = (await read_log(self._deployment.store, self.key, seq))[:1]
            seen += [record for record in newest if record not in seen]
            return True
        return False

    async def _is_created(self) -> bool:
        return not self._clients["shop"].unanswered

    async def _keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(self._rng.uniform(0, 2 * _SAMPLE_S))
            await self._observer.sample(self._evidence)

    async def _upload(self) -> None:
        marker = self._script.marker("file")
        text = f"{marker} {INSIDE}{marker}"
        status, body = await self._request("POST", f"/files?name={marker}.txt", text.encode())
        if status == 200:
            self._people.uploads.append(orjson.loads(body))

    async def _is_at_rest(self) -> bool:
        self._people.decide(1)
        self._people.hand_back()
        if self._people.has_a_human_handler() or self._clients["olga"].open:
            return False
        if any(client.unanswered for client in self._clients.values()):
            return False
        return await self._read_log() and not any(loose_ends(self._evidence))

    async def _read_log(self) -> bool:
        self._evidence.log = await read_log(self._deployment.store, self.key)
        return True

    async def _read_spent(self) -> bool:
        """A title may have come since the log was read, so the log is read on until they agree."""
        spent = await read_spent(self._deployment.store, self.key, self._own_users.values())
        if spent and await self._is_at_rest() and spent.seq <= len(self._evidence.log):
            self._evidence.spent = spent
        return bool(self._evidence.spent)

    async def _look_for_copies(self) -> None:
        evidence = self._evidence
        evidence.copies = copies = Copies(len(evidence.log))
        if evidence.log and not await eventually(partial(self._observer.sample, evidence)):
            evidence.errors.append("the Python client never caught up")

        held = self._observer.texts()

        async def channels_are_clean() -> bool:
            """They have no `seq` that shows when they have caught up."""
            copies.texts = self._observer.channel_texts()
            return not any(copies.texts.values()) or not any(erased_text_is_nowhere(evidence))

        await eventually(channels_are_clean)
        stored = await eventually(partial(stored_texts, self._deployment.store, self.key))
        if stored is None:
            evidence.errors.append("the store never answered")
        copies.texts |= held | (stored or {})
        for name in dict.fromkeys(p["fileId"] for record in evidence.log for p in files_of(record)):
            copies.downloads[name] = await self._status_of("GET", f"/files/{name}")

    async def _look_into_the_archive(self) -> None:
        if not (archive := self._deployment.archive):
            return
        evidence = self._evidence

        async def has_caught_up() -> bool:
            """A title may still come, so the log is read again each time."""
            await self._read_log()
            written = self._deployment.written_log(self.key) or evidence.log
            evidence.archived = archived = Archived(await archive.log(self.key), {}, written)
            if any(archive_equals_the_log(evidence)):
                return False
            archived.texts = await archive.texts(self.key, erased_markers(evidence))
            return True

        if await eventually(has_caught_up):
            await self._searcher.look_for_what_is_stored()
        elif not evidence.archived:
            evidence.errors.append("the archive never answered")

    async def _ask_once_more(self) -> None:
        asker = self._clients["olga" if self._script.lavish else "ada"]  # One with tokens left.
        for _ in range(_LAST_TRIES):
            last = asker.send("send-message", "last", content=self._people.content())
            if not await eventually(self._is_at_rest):
                await eventually(self._read_log)
                return
            if is_answered(self._evidence, last):
                return

    def _stop_recording(self) -> None:
        """The log can't be read in the same step as it is deleted, so the story ends here."""
        del self._scripts.by_number[self._script.number]
        for client in self._clients.values():
            client.stop_recording()

    async def _delete(self) -> None:
        ada, rng = self._clients["ada"], self._rng
        archive = self._deployment.archive
        if archive and rng.random() < 0.5:
            await self._let_it_leave()
        elif rng.random() < 0.3:  # In the middle of an answer.
            ada.send("send-message", content=self._people.content())
            await asyncio.sleep(rng.uniform(0, 0.1))
        if rng.random() < 0.3:
            self._observer.reconnect()
        if (status := await self._status_of("DELETE", "")) != 204:
            self._evidence.errors.append(f"deleting gave {status}")
        late = ada.send("append-message", content=self._people.content())
        self._evidence.deletion = deletion = Deletion({}, [], {})
        if archive:
            await self._searcher.look_for_what_is_deleted()

        async def is_over() -> bool:
            subscribers = (each for each in self._clients.values() if each.witness.subscribes)
            untold = (c for c in subscribers if not (c.told_of_deletion or c.is_shut_out))
            deletion.untold = [client.witness.sub for client in untold]
            deletion.texts = await stored_texts(self._deployment.store, self.key)
            deletion.texts |= self._observer.inbox_text()
            if archive:
                deletion.texts |= await archive.texts(self.key)
            with suppress(IndexError):
                deletion.late_reply = late.replies[-1]
            return ada.is_done_with(late) and not any([*deletion.untold, *deletion.texts.values()])

        await asyncio.sleep(_THINK_S)
        await eventually(is_over)

    async def _request(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        url = f"{self._rng.choice(self._deployment.urls)}/v1/conversations/{self.key.conversation}"
        return await self._deployment.request(method, url + path, self._clients["shop"].token, body)

    async def _status_of(self, method: str, path: str) -> int:
        async def attempt() -> int | None:
            status, _ = await self._request(method, path)
            return None if status == 503 else status

        return await eventually(attempt) or 503
