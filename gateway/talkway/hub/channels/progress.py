"""How far the running calls are. Nothing of it is stored.

While a claim runs tools, each node that has its worker or its subscribers keeps a board of the
newest reports. Boards tell each other of changes, and a new one asks the others for what they have.
"""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from pydantic import BaseModel

from talkway.base.ids import random_id
from talkway.base.tasks import Tasks, through_outages
from talkway.hub.channels.topics import Topics, progress_topic
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.registry import Registry
from talkway_protocol.records import ToolCall
from talkway_store import Key, Store

INTERVAL_S = 0.25
"""A board passes reports on at most this often. The newest is never dropped."""


class _Report(NamedTuple):
    at: int
    """The store's time. A worker may have moved, so two nodes can have reports of one call."""
    seq: int
    """The reporting node's head. A node that lags keeps the report until it knows the call."""
    text: str


class _Announcement(BaseModel):
    board: str
    reports: dict[str, _Report]
    asks: bool
    """The board is new or has missed messages, so the others should send what they have."""


class Boards:
    def __init__(self, store: Store, tasks: Tasks, topics: Topics, conversations: Registry) -> None:
        self.store = store
        self.tasks = tasks
        self.topics = topics
        self._conversations = conversations
        self._boards: dict[tuple[Key, str], Board] = {}

    def of(self, live: LiveConversation) -> "Board | None":
        """The active claim's board, once that has started a call. It ends with the claim."""
        if not (claim := live.state.claim):
            return None
        name = (live.key, claim.id)
        if name not in self._boards and any(call.has_started for call in live.state.run_calls):
            resources = ExitStack()
            resources.callback(self._boards.pop, name)
            resources.enter_context(self._conversations.holding(live.key))
            self._boards[name] = Board(self, live, claim.id, resources)
        return self._boards.get(name)


class Board:
    def __init__(
        self, boards: Boards, live: LiveConversation, claim: str, resources: ExitStack
    ) -> None:
        self._boards = boards
        self._live = live
        self._claim = claim
        self._name = random_id()
        self._topic = progress_topic(live.key, claim)
        self._reports: dict[str, _Report] = {}
        self._shown: dict[str, str] = {}
        self._unpublished: dict[str, _Report] = {}
        self._asks = True
        self._due = asyncio.Event()
        self._resources = resources
        live.watch(self._follow_state)
        resources.callback(live.unwatch, self._follow_state)
        resources.callback(boards.topics.unlisten, self._topic, self)
        resources.callback(boards.tasks.spawn(self._announce()).cancel)

    def latest(self) -> Iterator[tuple[ToolCall, str]]:
        """What the subscribers here have been told."""
        # After a failover, a call that was shown may no longer have started.
        running = {id: call for id, call in self._live.state.calls.items() if call.has_started}
        return (
            (running[id].record, text) for id, text in self._shown.items() if id in running and text
        )

    def report(self, call: str, text: str) -> None:
        self._unpublished[call] = _Report(self._boards.store.now(), self._live.head.seq, text)
        self._due.set()

    def on_message(self, message: bytes) -> None:
        heard = _Announcement.model_validate_json(message)
        if heard.board == self._name:
            return
        self._merge(heard.reports)
        if heard.asks and self._reports:
            self._unpublished = self._reports | self._unpublished
            self._due.set()

    def on_gap(self) -> None:
        self._asks, self._unpublished = True, self._reports | self._unpublished
        self._due.set()

    async def _announce(self) -> None:
        await through_outages(lambda: self._boards.topics.listen(self._topic, self))
        while True:
            self._due.clear()
            reports, self._unpublished, asks, self._asks = self._unpublished, {}, self._asks, False
            self._merge(reports)
            message = _Announcement(board=self._name, reports=reports, asks=asks).model_dump_json()
            await through_outages(
                partial(self._boards.store.publish, self._topic, message.encode())
            )
            if reports:
                await asyncio.sleep(INTERVAL_S)
            await self._due.wait()

    def _merge(self, reports: dict[str, _Report]) -> None:
        for call, report in reports.items():
            if call not in self._reports or report.at >= self._reports[call].at:
                self._reports[call] = report
        self._show()

    def _follow_state(self) -> None:
        claim = self._live.state.claim
        if claim and claim.id == self._claim and not self._live.unknown:
            self._show()
        else:
            self._resources.close()

    def _show(self) -> None:
        state = self._live.state
        for call_id, report in list(self._reports.items()):
            if report.seq > state.seq:
                continue
            if not (call := state.calls.get(call_id)) or not call.has_started:
                del self._reports[call_id]
                self._shown.pop(call_id, None)
            elif report.text != self._shown.get(call_id, ""):
                self._shown[call_id] = report.text
                self._live.fanout.publish_progress(call.record, report.text)
