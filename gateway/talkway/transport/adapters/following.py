"""Follows the conversation's feed for as long as one request has something to hear."""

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
from talkway_protocol.frames import DraftFrame, RecordFrame, Reset, Synced, Unsubscribed
from talkway_protocol.visibility import all_seen_by, seen_by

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

    def __or__(self, other: "StreamPlan") -> "StreamPlan":
        after = min(self.after, other.after)
        return StreamPlan(
            after=after, runs=self.runs | other.runs, requests=self.requests | other.requests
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
            narrator.tool_answered(record)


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
        self, hub: Hub, actor: Actor, conversation: str, narrator: Narrator, connection: Connection
    ) -> None:
        self._hub = hub
        self._actor = actor
        self._conversation = conversation
        self._narrator = narrator
        self._connection = connection
        self._over = asyncio.Event()
        self._runs: set[str] = set()
        self._requests: set[str] = set()
        self._hears_drafts = False
        self._synced = False
        self._ended: r.RunEnded | None = None

    async def follow(self, plan: StreamPlan) -> None:
        """Returns once the narrator has had its last word, or after `detach`."""
        if self._over.is_set():
            return
        self._runs, self._requests = set(plan.runs), set(plan.requests)
        feed = self._hub.feed(self._actor, self._conversation, self)
        self._live = feed.live
        assert self._actor.expires_at
        expired = TalkwayError("unauthorized", "The token has expired.")
        left_s = self._actor.expires_at - time.time()
        expiry = asyncio.get_running_loop().call_later(left_s, self.fail, expired)
        try:
            await feed.start_after(plan.after)
            await self._over.wait()
        except Exception as error:
            self.fail(as_refusal(error))
        finally:
            expiry.cancel()
            feed.close()

    def detach(self) -> None:
        self._hears_drafts = False
        self._over.set()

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
            elif not self._over.is_set():
                self._hear(frame.body)
        except Exception as error:
            self.fail(as_refusal(error))

    def close(self, code: int, reason: str = "") -> None:
        self.fail(TalkwayError("unavailable", reason))

    def _hear(self, frame: object) -> None:
        match frame:
            case RecordFrame():
                self._hear_record(frame.record)
            case DraftFrame() if frame.run in self._runs:
                self._narrator.write_parts(frame.message, frame.content)
            case Synced():
                self._synced = True
            case Reset():
                self.fail(TalkwayError(DISCONNECTED, "The history has changed. Load it again."))
            case Unsubscribed():
                self.fail(TalkwayError(frame.reason, "The conversation is no longer accessible."))
        if self._synced and not self._over.is_set():
            run = self._live.state.run
            self._hears_drafts = bool(run and run.id in self._runs)
            # An append's records come one by one, and only the last leaves a state that counts.
            asyncio.get_running_loop().call_soon(self._end_if_settled)

    def _hear_record(self, record: r.Record) -> None:
        match record:
            case r.RunStarted() if record.id in self._runs or self._requests & set(record.causes):
                self._runs.add(record.id)
                self._requests -= set(record.causes)
                self._narrator.run_started(record.id)
            case r.RunEnded() if record.run in self._runs:
                self._runs.remove(record.run)
                self._ended = record
                if not self._runs and not self._requests:
                    self._end([])
            case _ if not isinstance(record, OF_A_RUN) or record.run in self._runs:
                tell(self._narrator, record, self._actor, self._live.state)

    def _end_if_settled(self) -> None:
        state = self._live.state
        if self._over.is_set() or not self._live.loaded:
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
        if questions:
            self._narrator.pause(questions)
        else:
            self._narrator.finish(self._ended)

    def fail(self, error: TalkwayError) -> None:
        if not self._over.is_set():
            self.detach()
            self._narrator.fail(error)
