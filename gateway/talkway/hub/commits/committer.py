"""Commits commands: catch up, decide, append if the head still stands, else try again."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime

import structlog

from talkway.base.clock import from_ms, monotonic
from talkway.base.errors import as_refusal
from talkway.base.ids import random_id
from talkway.conversation.actor import Actor
from talkway.conversation.budgets import counters_for
from talkway.conversation.claims import claim_lost
from talkway.conversation.decide import AnyCommand
from talkway.conversation.internal import InternalCommand, Lapse
from talkway.conversation.names import causes_of, named_records
from talkway.conversation.published import offer, overview
from talkway.conversation.rules import BUILT_IN_WORKER
from talkway.conversation.spending import CounterName
from talkway.hub.channels.topics import announcements_of
from talkway.hub.commits.appends import append_for
from talkway.hub.commits.batch import Batch, MissingCause, fingerprint_in_steps, fingerprint_of
from talkway.hub.commits.debts import Debts
from talkway.hub.commits.queue import Flush, Submission, next_batch
from talkway.hub.commits.steps import Chain, Step
from talkway.hub.live.log import Indexed
from talkway.hub.node import Node
from talkway_protocol.commands import ClaimRun, ReleaseRun, ReportResult, WritingCommand
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack
from talkway_protocol.records import Record, Redaction
from talkway_store import Append, Key

log = structlog.get_logger()

_BATCH_BYTES = 256 * 1024
_BATCH_S = 0.02
_CONFLICTS_BEFORE_RESERVING = 1
_RESERVATION_MS = 250
_CONFLICTS_OF_A_LAPSE = 3
_MOST_CONFLICTS = 500

_Outcome = Ack | Step | Exception


class Committers:
    """One for each conversation that has commands waiting on this node."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._chain = Chain(node)
        self._by_key: dict[Key, _Committer] = {}

    def submit(
        self,
        actor: Actor,
        command: WritingCommand,
        lane: object,
        flush: Flush | None = None,
    ) -> Awaitable[Ack]:
        """Takes its place in the queue at once, unless it is too long to have come by socket."""
        actor = actor.acting_for(command.tenant)
        if (
            isinstance(command, ReportResult)
            and len(command.result_json) > self._node.limits.frame_bytes
        ):
            return self._submit_long(actor, command, lane)
        submission = Submission(command, actor, lane, fingerprint_of(actor, command), flush)
        return self._committer(Key(actor.tenant, command.conversation)).add(submission)

    def submit_internal(self, key: Key, command: InternalCommand) -> Awaitable[Ack]:
        return self._committer(key).add(Submission(command))

    async def _submit_long(self, actor: Actor, command: ReportResult, lane: object) -> Ack:
        throttle = self._node.throttles.of(actor, command.conversation)
        fingerprint = await throttle.finish(fingerprint_in_steps(actor, command))
        submission = Submission(command, actor, lane, fingerprint)
        return await self._committer(Key(actor.tenant, command.conversation)).add(submission)

    def _committer(self, key: Key) -> "_Committer":
        if key not in self._by_key:
            committer = _Committer(self._node, self._chain, key, lambda: self._by_key.pop(key))
            self._by_key[key] = committer
        return self._by_key[key]


class _Committer:
    def __init__(self, node: Node, chain: Chain, key: Key, on_idle: Callable[[], object]) -> None:
        self._node = node
        self._chain = chain
        self._debts = Debts(node)
        self._live = node.conversations.hold(key)
        self._queue: list[Submission] = []
        self._wake = asyncio.Event()
        self._conflicts_in_a_row = 0
        node.tasks.spawn(self._run(on_idle))

    def add(self, submission: Submission) -> Awaitable[Ack]:
        self._queue.append(submission)
        if step := self._chain.next_step(
            submission, self._live.state, self._live.rules, on_arrival=True
        ):
            self._start_step(submission, step)
        self._wake.set()
        return submission.outcome

    async def _run(self, on_idle: Callable[[], object]) -> None:
        self._live.watch(self._wake.set)
        try:
            while self._unfinished():
                self._wake.clear()
                if ready := next_batch(self._queue, self._live.head.seq):
                    await self._attempt(ready)
                else:
                    await self._wake.wait()
        finally:
            on_idle()
            self._live.unwatch(self._wake.set)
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
        live, commands = self._live, [submission.command for submission in ready]
        ids = {command.id for command in commands if not isinstance(command, InternalCommand)}
        names = {name for command in commands for name in named_records(command)}
        causes = {cause for command in commands for cause in causes_of(command)}
        if live.is_settled and not (names or causes or (ids and live.reads_first)):
            # Decides on this copy, and has the append check what a read would have shown.
            live.rules = await self._node.tenants.rules(live.key.tenant)
            batch = await self._batch_for(ready, {}, {})
            outcomes = self._decide(batch, ready)
            if batch.records and await self._carry_out(batch, outcomes, sorted(ids)):
                return True
            live.reads_first |= bool(batch.records and ids)
        found = await live.catch_up(sorted(ids | causes | names))
        indexed = {name: Indexed.from_bytes(value) for name, value in found.items()}
        seqs = {
            name: each.seq for name, each in indexed.items() if name in names and each.is_record
        }
        records = await live.log.pick(set(seqs.values()))
        named = {name: records[seq] for name, seq in seqs.items() if seq in records}
        batch = await self._batch_for(ready, indexed, named)
        return await self._carry_out(batch, self._decide(batch, ready))

    async def _carry_out(
        self, batch: Batch, outcomes: dict[Submission, _Outcome], new_ids: Sequence[str] = ()
    ) -> bool:
        if batch.records:
            outcomes |= await self._claimed_at_once(batch)
            append = self._append_for(batch, new_ids)
            if batch.state.redaction_seq > batch.before.seq:
                redact = next(iter(outcomes))
                assert redact.scan
                append = await redact.scan.complete(append)
            if not await self._store(append, batch):
                return False
        for submission, outcome in outcomes.items():
            self._settle(submission, outcome, batch)
        return True

    async def _claimed_at_once(self, batch: Batch) -> dict[Submission, _Outcome]:
        """Lets this node's agent claim a run in the append that frees it.

        If the append fails, the claim is decided again, like any other.
        """
        queued = len(self._queue)
        if self._live.rules.budgets:
            return {}  # A claim then needs counters that weren't read.
        # An offer takes the place of a run that waits for a slot, and this append may yet fail.
        if batch.before.run_status == "claimable" or not self._offer(batch):
            return {}
        await asyncio.sleep(0)  # With a free slot, the agent sends its claim meanwhile.
        return self._decide(batch, list(filter(_is_own_claim, self._queue[queued:])))

    def _offer(self, batch: Batch) -> bool:
        """Whether it frees a run, which this node's agent has now been offered."""
        live, run = self._live, batch.state.run
        agent = batch.frees_run and self._node.ports.agent_for(batch.state, live.rules)
        if run and agent:
            agent.offer(live.key, run.id, run.principal.id)
        return bool(agent)

    async def _batch_for(
        self, ready: list[Submission], indexed: dict[str, Indexed], named: dict[str, Record]
    ) -> Batch:
        live, now = self._live, from_ms(self._node.store.now())
        spent = await self._spent(ready, now) if live.rules.budgets else {}
        return Batch(
            live.state, live.draft, live.rules, now, indexed, named, live.key.conversation, spent
        )

    async def _spent(self, ready: list[Submission], now: datetime) -> dict[CounterName, int]:
        live, names = self._live, defaultdict[str, set[str]](set)
        for each in ready:
            for table, name in counters_for(
                live.rules, now, live.key.conversation, live.state, each.command, each.actor
            ):
                names[table].add(name)
        return {
            CounterName(table, name): total
            for table in sorted(names)
            for name, total in (
                await self._node.store.totals(live.key.tenant, table, sorted(names[table]))
            ).items()
        }

    def _decide(self, batch: Batch, ready: list[Submission]) -> dict[Submission, _Outcome]:
        outcomes: dict[Submission, _Outcome] = {}
        slow_lanes, until = set(), time.monotonic() + _BATCH_S
        for submission in ready:
            is_late = outcomes and time.monotonic() > until
            if is_late or sum(map(len, batch.payloads)) > _BATCH_BYTES:
                break
            if submission.lane in slow_lanes and not submission.overtakes:
                continue
            began = time.thread_time()
            try:
                outcomes[submission] = self._decide_one(batch, submission)
            except Exception as error:
                outcomes[submission] = error
            self._debts.charge(submission, time.thread_time() - began)
            if isinstance(outcomes[submission], Step):
                slow_lanes.add(submission.lane)
        return outcomes

    def _decide_one(self, batch: Batch, submission: Submission) -> Ack | Step:
        command, actor = submission.command, submission.actor
        _refuse_under(self._live.void_claim, command)
        if isinstance(command, InternalCommand):
            return batch.add_internal(command)
        assert actor
        if first_ack := batch.screen(command, actor, submission.fingerprint):
            return first_ack
        if step := self._chain.next_step(submission, batch.state, self._live.rules):
            return step
        if self._debts.applies(submission, batch.state, self._live.rules):
            return self._debts
        return batch.add(
            command, actor, submission.fingerprint, submission.findings, submission.lookups
        )

    def _append_for(self, batch: Batch, new_ids: Sequence[str]) -> Append:
        live, state, ports = self._live, batch.state, self._node.ports
        tenant, conversation = live.key
        is_offered = batch.frees_run and not ports.agent_for(state, live.rules)
        offers = announcements_of(offer(tenant, conversation, state)) if is_offered else []
        is_starved = self._conflicts_in_a_row >= _CONFLICTS_BEFORE_RESERVING and not batch.due
        append = append_for(
            tenant,
            state,
            overview(conversation, state, batch.records),
            self._node.rules,
            expected=live.head,
            tag=random_id(4),
            payloads=batch.payloads,
            ids=batch.ids,
            closed_draft=live.mark if batch.closes_draft else None,
        )
        return replace(
            append,
            new_ids=new_ids,
            due=batch.due,
            amounts={(table, name): amount for (table, name), amount in batch.amounts.items()},
            announcements=[*append.announcements, *offers],
            jobs=ports.jobs_for(batch.records, batch.before, state),
            reserve_ms=_RESERVATION_MS if is_starved else 0,
        )

    async def _store(self, append: Append, batch: Batch) -> bool:
        live, node, began = self._live, self._node, monotonic()
        if not await node.store.append(live.key, append):
            node.metrics.conflicts.inc()
            return False
        node.metrics.committed(batch.records, monotonic() - began)
        live.apply_append(batch.records, batch.states, append)
        if tracer := node.ports.tracer:
            tracer.committed(live.key, live.rules, batch.records, [batch.before, *batch.states])
        for hear in node.ports.on_commit:
            hear(live, batch.records)
        for record in batch.records:
            if isinstance(record, Redaction):
                by = {"actor": record.author.id, "role": record.author.role}
                log.info("record_redacted", **live.key._asdict(), record=record.record, **by)
        self._offer(batch)
        return True

    def _settle(self, submission: Submission, outcome: _Outcome, batch: Batch) -> None:
        if isinstance(outcome, Step):
            self._start_step(submission, outcome)
        elif isinstance(outcome, MissingCause):
            self._hold(submission, str(outcome), batch.before.seq)
        else:
            submission.finish(as_refusal(outcome) if isinstance(outcome, Exception) else outcome)

    def _start_step(self, submission: Submission, step: Step) -> None:
        async def run() -> None:
            try:
                await step.run(submission, self._live)
            except Exception as error:
                submission.finish(as_refusal(error))
            submission.in_step = False
            self._wake.set()

        submission.in_step = True
        submission.passed[step] = self._live.state.redaction_seq
        self._node.tasks.spawn(run())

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

    async def _after_conflict(self, ready: list[Submission]) -> None:
        for submission in ready:
            submission.conflicts += 1
            # Its lease has most likely been renewed. If not, the deadline fires again.
            if isinstance(submission.command, Lapse):
                if submission.conflicts >= _CONFLICTS_OF_A_LAPSE:
                    submission.finish(Ack())
            elif submission.conflicts >= _MOST_CONFLICTS:
                submission.finish(TalkwayError("unavailable", "Other nodes kept winning the log."))
        if self._conflicts_in_a_row > _CONFLICTS_BEFORE_RESERVING + 1:
            # Another node's reservation is in the way.
            await asyncio.sleep(min(0.001 * self._conflicts_in_a_row, 0.02))


def _is_own_claim(submission: Submission) -> bool:
    actor = submission.actor
    return isinstance(submission.command, ClaimRun) and bool(actor and actor.id == BUILT_IN_WORKER)


def _refuse_under(void_claim: str | None, command: AnyCommand) -> None:
    """The store lost writes under this claim, so its worker may think a cut answer is whole."""
    is_under = void_claim and getattr(command, "claim", None) == void_claim
    if is_under and not isinstance(command, ReleaseRun):
        raise claim_lost()
