"""Follows the conversation's feed for as long as one request has something to hear.

A stock client that steers has two streams open, and would show twice what both told it. So the
older ends where the run takes the message. The two may be on different nodes, and the older knows
such a message by its causes: an adapter names the active run there.
"""

import asyncio
import time
from dataclasses import dataclass

from talkway.base.errors import as_refusal
from talkway.conversation.actor import Actor
from talkway.conversation.state import State
from talkway.conversation.waits import may_consent
from talkway.hub import DeltaFrame, Frame, Hub
from talkway.transport.adapters.narrator import Narrator
from talkway.transport.connection import Connection
from talkway_protocol import records as r
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import DraftFrame, Progress, RecordFrame, Reset, Synced, Unsubscribed
from talkway_protocol.visibility import all_seen_by, masked, seen_by

DISCONNECTED = "disconnected"
"""The code of a stream that ended before its run did. The run goes on."""

OF_A_RUN = r.AssistantMessage | r.ToolCall | r.Wait


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamPlan:
    after: int
    """The `seq` of the last record that the client needn't hear."""
    runs: frozenset[str] = frozenset()
    requests: frozenset[str] = frozenset()
    """Messages and decisions. The runs that answer them are followed too."""
    behind: bool = False
    """The client's messages will be out of date by the time that its run starts."""

    def __or__(self, other: "StreamPlan") -> "StreamPlan":
        after = min(self.after, other.after)
        return StreamPlan(
            after=after,
            runs=self.runs | other.runs,
            requests=self.requests | other.requests,
            behind=self.behind or other.behind,
        )


def tell(narrator: Narrator, record: r.Record, actor: Actor, state: State) -> None:
    """Passes on what happens within a run."""
    match record:
        case r.AssistantMessage():
            narrator.message_finished(record)
        case r.ToolCall():
            narrator.tool_called(record)
        case r.Wait():
            call = state.calls.get(record.call or "")
            seen = seen_by(actor.audience, call.record) if call else None
            narrator.wait_opened(record, seen, asked=_is_asked(actor, state, record))
        case r.Resume():
            narrator.wait_ended(record)
        case r.ToolResult():
            narrator.clear_progress(record.call)
            narrator.tool_answered(record)
        case r.RunReleased():
            narrator.clear_progress()


def _is_asked(actor: Actor, state: State, wait: r.Wait) -> bool:
    """Whether the wait is, or was, a question for this actor."""
    if still_open := state.wait(wait.id):
        return may_consent(actor, state, still_open)
    groups = wait.groups or wait.user_groups
    is_member = not groups or any(group in actor.groups for group in groups)
    return wait.reason != "client-tool" and actor.role in wait.roles and is_member


class Follower:
    """The feed's outlet. It works in the hub's own turn, so that a token costs no task switch."""

    def __init__(
        self,
        hub: Hub,
        actor: Actor,
        conversation: str,
        since: int,
        narrator: Narrator,
        connection: Connection,
    ) -> None:
        """`since` is the log's head when the request came."""
        self._since = since
        self._hub = hub
        self._actor = actor
        self._conversation = conversation
        self._narrator = narrator
        self._connection = connection
        self._over = False
        self._halted = asyncio.Event()
        """Set while frames are ignored: the stream is over, or must read the store to go on."""
        self._halted_at: r.RunStarted | r.RunSteered | None = None
        self._behind = False
        self._runs: set[str] = set()
        self._requests: set[str] = set()
        self._hears_drafts = False
        self._synced = False
        self._ended: r.RunEnded | None = None

    async def follow(self, plan: StreamPlan) -> None:
        """Returns once the narrator has had its last word, or after `detach`."""
        if self._over:
            return
        self._runs, self._requests = set(plan.runs), set(plan.requests)
        self._behind = plan.behind
        feed = self._hub.feed(self._actor, self._conversation, self)
        self._live = feed.live
        assert self._actor.expires_at
        expired = TalkwayError("unauthorized", "The token has expired.")
        left_s = self._actor.expires_at - time.time()
        expiry = asyncio.get_running_loop().call_later(left_s, self.fail, expired)
        try:
            await feed.start_after(plan.after)
            while seq := await self._next_halt():
                passed, feed = feed, self._hub.feed(self._actor, self._conversation, self)
                passed.close()
                self._halted.clear()
                await feed.start_after(seq)
        except Exception as error:
            self.fail(as_refusal(error))
        finally:
            expiry.cancel()
            feed.close()

    def detach(self) -> None:
        self._over = True
        self._halt(None)

    @property
    def congested(self) -> bool:
        return self._connection.congested

    async def drain(self) -> None:
        await self._connection.drain()

    def send(self, frame: Frame) -> None:
        try:
            if isinstance(frame, DeltaFrame):
                if self._hears_drafts:
                    delta = frame.fields
                    self._narrator.write(delta["message"], delta["partType"], delta["text"])
            elif not self._halted.is_set():
                self._hear(frame.body)
        except Exception as error:
            self.fail(as_refusal(error))

    def close(self, code: int, reason: str = "") -> None:
        self.fail(TalkwayError("unavailable", reason))

    def _halt(self, record: r.RunStarted | r.RunSteered | None) -> None:
        self._hears_drafts = self._synced = False
        self._halted_at = record
        self._halted.set()

    async def _next_halt(self) -> int | None:
        """Waits for a halt, and narrates its record. Returns the `seq` to go on after, if any."""
        await self._halted.wait()
        record = self._halted_at
        if isinstance(record, r.RunSteered):
            await self._pass_steering(record)
        elif record:
            await self._narrator.catch_up(record.seq)
        return record.seq if record and not self._over else None

    async def _pass_steering(self, steered: r.RunSteered) -> None:
        found = [await self._live.log.find(id) for id in steered.causes if id not in self._requests]
        news = [m for m in found if isinstance(m, r.UserMessage) and m.seq > self._since]
        if self._over:
            return
        self._narrator.drop_draft()
        is_own = not self._requests.isdisjoint(steered.causes)
        if not is_own and any(steered.run in message.causes for message in news):
            self._end([])
            return
        # Its messages stay in `_requests`, since a run may end and leave them to the next.
        self._runs.add(steered.run)
        self._narrator.run_steered(steered, [masked(self._actor.audience, m) for m in news])
        await self._narrator.catch_up(steered.seq)

    def _hear(self, frame: object) -> None:
        match frame:
            case RecordFrame():
                self._hear_record(frame.record)
            case DraftFrame() if frame.run in self._runs:
                self._narrator.write_parts(frame.message, frame.content)
            case Progress() if (run := self._live.state.run) and run.id in self._runs:
                self._narrator.progress(frame.call, frame.text)
            case Synced():
                self._synced = True
            case Reset():
                self.fail(TalkwayError(DISCONNECTED, "The history has changed. Load it again."))
            case Unsubscribed():
                self.fail(TalkwayError(frame.reason, "The conversation is no longer accessible."))
        if self._synced:
            run = self._live.state.run
            self._hears_drafts = bool(run and run.id in self._runs)
            # An append's records come one by one, and only the last leaves a state that counts.
            asyncio.get_running_loop().call_soon(self._end_if_settled)

    def _hear_record(self, record: r.Record) -> None:
        match record:
            case r.RunStarted() if record.id in self._runs or self._is_answered_by(record):
                self._runs.add(record.id)
                self._requests -= set(record.causes)
                self._narrator.run_started(record.id)
                if self._behind:
                    self._halt(record)
            case r.RunSteered() if record.run in self._runs or self._requests & set(record.causes):
                self._halt(record)
            case r.MessageWithdrawn() if record.message in self._requests:
                self._requests.remove(record.message)
                if not self._runs and not self._requests:
                    self.detach()
                    self._narrator.finish_cancelled()
            case r.Notice() if self._runs:
                self._narrator.notice_posted(record)
            case r.RunEnded() if record.run in self._runs:
                self._runs.remove(record.run)
                self._ended = record
                if not self._runs and not self._requests:
                    self._end([])
            case _ if not isinstance(record, OF_A_RUN) or record.run in self._runs:
                tell(self._narrator, record, self._actor, self._live.state)

    def _is_answered_by(self, run: r.RunStarted) -> bool:
        """A regeneration names the same requests, and is for whoever asked for it."""
        return not run.supersedes and not self._requests.isdisjoint(run.causes)

    def _end_if_settled(self) -> None:
        state = self._live.state
        if not self._synced or not self._live.loaded:
            return
        is_running = state.run is not None and state.run.id in self._runs
        is_queued = state.handler == "agent" and any(w.id in self._requests for w in state.queue)
        questions = self._questions(state)
        if questions or not (is_running or is_queued):
            self._end(questions)

    def _questions(self, state: State) -> list[r.Wait]:
        """What holds the active run up. These clients can only answer once a stream has ended."""
        is_working = self._live.draft.parts or any(
            call.stage != "gated" for call in state.run_calls
        )
        if state.claim and is_working:
            return []
        blocking = [wait for wait in state.waits if wait.blocking]
        own = [wait for wait in blocking if may_consent(self._actor, state, wait)]
        if self._narrator.asks_last and len(own) < len(blocking):
            return []
        return all_seen_by(self._actor.audience, own)

    def _end(self, questions: list[r.Wait]) -> None:
        self.detach()
        self._narrator.close_text()
        self._narrator.clear_progress()
        if questions:
            self._narrator.pause(questions)
        else:
            self._narrator.finish(self._ended)

    def fail(self, error: TalkwayError) -> None:
        if not self._over:
            self.detach()
            self._narrator.fail(error)
