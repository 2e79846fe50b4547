"""The one way into a log: catch up, decide, append if the head still stands, else try again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any

from talkway.conversation.actor import Actor
from talkway.conversation.claims import claim_lost
from talkway.conversation.decide import AnyCommand
from talkway.conversation.internal import InternalCommand, Lapse
from talkway.conversation.names import causes_of, named_records
from talkway.hub.appends import append_for, frees_run, from_ms
from talkway.hub.batch import Batch, MissingCause, NeedsAdmission
from talkway.hub.index import Indexed, fingerprint
from talkway.hub.live import LiveConversation
from talkway.hub.node import Node
from talkway.hub.queue import Submission, next_batch, overtakes
from talkway.hub.tasks import as_refusal
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import Compact, ReleaseRun, SendMessage, WritingCommand
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import CompactionStarted
from talkway_store import Cursor, Key

_BATCH_BYTES = 256 * 1024
_CONFLICTS_BEFORE_RESERVING = 1
_RESERVATION_MS = 250
_CONFLICTS_OF_A_LAPSE = 3
_MOST_CONFLICTS = 500

Preparation = Coroutine[Any, Any, WritingCommand]


class Commits:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._committers: dict[Key, _Committer] = {}

    def submit(
        self,
        actor: Actor,
        command: WritingCommand,
        lane: object,
        preparation: Preparation | None = None,
    ) -> Awaitable[JsonObject]:
        """Takes its place in the queue at once. `preparation` gives the command to decide."""
        submission = Submission(command, actor, lane, fingerprint(actor, command))
        return self._committer(Key(actor.tenant, command.conversation)).add(submission, preparation)

    def submit_internal(self, key: Key, command: InternalCommand) -> Awaitable[JsonObject]:
        return self._committer(key).add(Submission(command))

    def _committer(self, key: Key) -> "_Committer":
        if key not in self._committers:
            self._committers[key] = _Committer(self._node, key, lambda: self._committers.pop(key))
        return self._committers[key]


class _Committer:
    """Lives while one conversation has commands to commit."""

    def __init__(self, node: Node, key: Key, on_idle: Callable[[], object]) -> None:
        self._node = node
        self._live: LiveConversation = node.conversations.hold(key)
        self._queue: list[Submission] = []
        self._wake = asyncio.Event()
        self._conflicts_in_a_row = 0
        node.tasks.spawn(self._run(on_idle))

    def add(
        self, submission: Submission, preparation: Preparation | None = None
    ) -> Awaitable[JsonObject]:
        self._queue.append(submission)
        if preparation:
            self._prepare(submission, preparation)
        self._wake.set()
        return submission.outcome

    async def _run(self, on_idle: Callable[[], object]) -> None:
        self._live.watchers.add(self._wake.set)
        try:
            while self._unfinished():
                self._wake.clear()
                if ready := next_batch(self._queue, self._live.head.seq):
                    await self._attempt(ready)
                else:
                    await self._wake.wait()
        finally:
            on_idle()
            self._live.watchers.discard(self._wake.set)
            self._node.conversations.release(self._live)
            for submission in self._queue:
                submission.outcome.cancel()

    def _unfinished(self) -> list[Submission]:
        self._queue = [submission for submission in self._queue if not submission.outcome.done()]
        return self._queue

    async def _attempt(self, ready: list[Submission]) -> None:
        try:
            async with self._live.exclusive():
                committed = await self._commit(ready)
        except Exception as error:
            refusal = as_refusal(error)
            # All of them, or a later command could be stored ahead of one that must be resent.
            for submission in self._queue if refusal.retryable else ready:
                submission.finish(refusal)
            return
        self._conflicts_in_a_row = 0 if committed else self._conflicts_in_a_row + 1
        if not committed:
            await self._after_conflict(ready)

    async def _commit(self, ready: list[Submission]) -> bool:
        batch = await self._start_batch(ready)
        outcomes = self._decide(batch, ready)
        if batch.records and not await self._append(batch):
            return False
        for submission, outcome in outcomes.items():
            self._settle(submission, outcome, batch)
        return True

    async def _start_batch(self, ready: list[Submission]) -> Batch:
        commands = [submission.command for submission in ready]
        names = {name for command in commands for name in named_records(command)}
        ids = {command.id for command in commands if not isinstance(command, InternalCommand)}
        causes = {cause for command in commands for cause in causes_of(command)}
        found = await self._live.catch_up([*ids | causes | names])
        indexed = {name: Indexed.from_bytes(value) for name, value in found.items()}
        named = {}
        for name in names & indexed.keys():
            if indexed[name].is_record and (record := await self._live.log.at(indexed[name].seq)):
                named[name] = record
        now = from_ms(self._node.store.now())
        return Batch(self._live.state, self._live.draft, self._node.rules, now, indexed, named)

    def _decide(
        self, batch: Batch, ready: list[Submission]
    ) -> dict[Submission, JsonObject | Exception]:
        outcomes: dict[Submission, JsonObject | Exception] = {}
        slow_lanes = set()
        for submission in ready:
            if sum(map(len, batch.payloads)) > _BATCH_BYTES:
                break
            if submission.lane in slow_lanes and not overtakes(submission):
                continue
            try:
                _refuse_under(self._live.void_claim, submission.command)
                outcomes[submission] = _add(batch, submission)
            except Exception as error:
                outcomes[submission] = error
                if isinstance(error, NeedsAdmission):
                    slow_lanes.add(submission.lane)
        return outcomes

    async def _append(self, batch: Batch) -> bool:
        live, node = self._live, self._node
        append = await append_for(batch, live, node)
        if self._conflicts_in_a_row >= _CONFLICTS_BEFORE_RESERVING and not batch.due:
            append = replace(append, reserve_ms=_RESERVATION_MS)
        began = time.monotonic()
        if not await node.store.append(live.key, append):
            node.metrics.conflicts.inc()
            return False
        node.metrics.committed(batch.records, time.monotonic() - began)
        mark = append.close_draft.mark_after if append.close_draft else None
        live.apply_append([(Cursor(r.seq, append.tag), r) for r in batch.records], mark)
        agent, run = node.ports.agent, batch.state.run
        if run and frees_run(batch) and agent and agent.serves(batch.state.agent):
            agent.offer(live.key, run.id)
        return True

    def _settle(
        self, submission: Submission, outcome: JsonObject | Exception, batch: Batch
    ) -> None:
        command = submission.command
        if isinstance(outcome, MissingCause):
            self._hold(submission, str(outcome), batch.before.seq)
        elif isinstance(outcome, NeedsAdmission):
            assert submission.actor
            assert isinstance(command, SendMessage)
            submission.admitted = True
            self._prepare(submission, self._admit(submission.actor, command))
        elif isinstance(outcome, Exception):
            submission.finish(as_refusal(outcome))
        else:
            submission.finish(outcome)
            started = (r.id for r in batch.records if isinstance(r, CompactionStarted))
            if isinstance(command, Compact) and command.id in started:
                self._node.tasks.spawn(self._carry_out(command.id))

    def _hold(self, submission: Submission, cause: str, head_seq: int) -> None:
        hold_s = self._node.limits.hold_s
        if submission.hold_is_over:
            message = f"The cause {cause} didn't arrive within {hold_s:g} s."
            submission.finish(TalkwayError("missing_cause", message))
            return

        def time_out() -> None:
            submission.hold_is_over = True
            self._wake.set()

        submission.held_at = head_seq
        if submission.hold_timer is None:
            submission.hold_timer = asyncio.get_running_loop().call_later(hold_s, time_out)

    def _prepare(self, submission: Submission, preparation: Preparation) -> None:
        async def prepare() -> None:
            try:
                submission.command = await preparation
            except Exception as error:
                submission.finish(as_refusal(error))
            submission.preparing = False
            self._wake.set()

        submission.preparing = True
        self._node.tasks.spawn(prepare())

    async def _admit(self, actor: Actor, message: SendMessage) -> WritingCommand:
        await self._node.ports.inputs.admit(self._live, actor, message)
        return message

    async def _carry_out(self, compaction: str) -> None:
        with self._node.conversations.holding(self._live.key) as live:
            await self._node.ports.inputs.carry_out(live, compaction)

    async def _after_conflict(self, ready: list[Submission]) -> None:
        for submission in ready:
            submission.conflicts += 1
            # Its lease has most likely been renewed. If not, the deadline fires again.
            if isinstance(submission.command, Lapse):
                if submission.conflicts >= _CONFLICTS_OF_A_LAPSE:
                    submission.finish({})
            elif submission.conflicts >= _MOST_CONFLICTS:
                submission.finish(TalkwayError("unavailable", "Other nodes kept winning the log."))
        if self._conflicts_in_a_row > _CONFLICTS_BEFORE_RESERVING + 1:
            # Another node's reservation is in the way.
            await asyncio.sleep(min(0.001 * self._conflicts_in_a_row, 0.02))


def _refuse_under(void_claim: str | None, command: AnyCommand) -> None:
    """Else a draft that has lost its end could be finished as a whole answer."""
    is_under = void_claim and getattr(command, "claim", None) == void_claim
    if is_under and not isinstance(command, ReleaseRun):
        raise claim_lost()


def _add(batch: Batch, submission: Submission) -> JsonObject:
    command, actor = submission.command, submission.actor
    if isinstance(command, InternalCommand):
        return batch.add_internal(command)
    assert actor
    return batch.add(command, actor, submission.fingerprint, admitted=submission.admitted)
