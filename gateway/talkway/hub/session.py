"""One client's dealings with the hub, over whichever transport."""

from collections.abc import Awaitable, Callable
from functools import cached_property

from talkway.base.errors import as_refusal
from talkway.conversation.actor import Actor
from talkway.conversation.names import causes_of
from talkway.conversation.traces import begins_span
from talkway.hub.channels.base import Subscription
from talkway.hub.channels.presence import Rooms
from talkway.hub.channels.subscriptions import Subscriptions
from talkway.hub.commits.committer import Committers
from talkway.hub.inbox_index import InboxIndexes
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway.hub.workers.tick import Tick
from talkway.hub.workers.worker import ClaimedWrite, Worker
from talkway_protocol import commands as c
from talkway_protocol.acks import HistoryAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack
from talkway_protocol.traces import Trace

UnaryCommand = c.WritingCommand | c.GetModelInput | c.ReportProgress | c.History
"""A command that needs nothing but its reply."""

_ENVELOPE_BYTES = 512


class Session:
    def __init__(
        self,
        node: Node,
        committers: Committers,
        tick: Tick,
        rooms: Rooms,
        indexes: InboxIndexes,
        actor: Actor,
        outlet: Outlet,
    ) -> None:
        self.actor = actor
        self._node = node
        self._committers = committers
        self._tick = tick
        self._outlet = outlet
        self._subscriptions = Subscriptions(node, rooms, indexes, outlet)
        self._unanswered = 0

    @cached_property
    def worker(self) -> Worker:
        return Worker(self._node, self._committers, self._tick, self.actor, self._outlet, lane=self)

    def submit(self, command: c.Command) -> None:
        """Takes a socket's next command without waiting. Its reply goes to the outlet."""
        if isinstance(command, c.WriteDraft):
            self._write_draft(command)
            return
        try:
            self._node.throttles.count_command(self.actor)
            if self._unanswered >= (limit := self._node.limits.unanswered_commands):
                raise TalkwayError("rate_limited", f"{limit} commands are unanswered already.")
            pending, then = self._begin(command)
        except TalkwayError as error:
            self._reply(command, error)
            return
        self._unanswered += 1
        self._node.tasks.spawn(self._answer(command, pending, then))

    async def call(self, command: UnaryCommand, traceparent: str | None = None) -> Ack:
        """The command's `ack`, without its `id`. Raises `TalkwayError` and nothing else.

        `traceparent` is that of its request's headers. The command's own comes first.
        """
        try:
            self._node.throttles.count_command(self.actor)
            return await self._unary(command, traceparent)
        except Exception as error:
            refusal = as_refusal(error)
            self._node.metrics.refusals.labels(refusal.code).inc()
            raise refusal from None

    def change_actor(self, actor: Actor) -> None:
        if (actor.tenant, actor.id) != (self.actor.tenant, self.actor.id):
            raise TalkwayError("forbidden", "A refresh needs a token for the same sub and tenant.")
        self.actor = actor
        self._subscriptions.change_actor(actor)
        if "worker" in vars(self):
            self.worker.change_actor(actor)

    def close(self) -> None:
        """Its commands and runs go on: they belong to their conversations."""
        self._subscriptions.close()
        if "worker" in vars(self):
            self._node.tasks.spawn(self.worker.close())

    def _write_draft(self, command: c.WriteDraft) -> None:
        conversation, claim = command.conversation, command.claim
        try:
            self.worker.write_draft(
                conversation, claim, command.chunk, command.part_type, command.text, command.tenant
            )
        except TalkwayError as error:
            where = {"conversation": conversation, "claim": claim}
            self._outlet.send(Frame(error.to_frame(None) | where))

    def _begin(
        self, command: UnaryCommand | c.Subscribe | c.Unsubscribe | c.Typing | c.Refresh
    ) -> tuple[Awaitable[Ack], Callable[[], None] | None]:
        """Does at once what fixes its order. Returns the rest, and what follows its `ack`."""
        match command:
            case c.Subscribe():
                subscription = self._subscriptions.add(self.actor, command)
                return self._open(subscription), subscription.start
            case c.Unsubscribe():
                self._subscriptions.remove(command.channel)
            case c.Typing():
                self._subscriptions.set_typing(self.actor, command)
            case c.Refresh():
                raise TalkwayError("invalid", "This connection's token can't be refreshed.")
            case _:
                return self._unary(command), None
        return _nothing(), None

    def _unary(self, command: UnaryCommand, traceparent: str | None = None) -> Awaitable[Ack]:
        if len(causes_of(command)) > (limit := self._node.rules.causes):
            raise TalkwayError("invalid", f"causes: a record may name {limit}.")
        if isinstance(command, c.History):
            return self._history(command)
        if isinstance(command, c.GetModelInput):
            return self.worker.model_input(command)
        if isinstance(command, c.ReportProgress):
            return self.worker.report_progress(command)
        if isinstance(command, c.ClaimRun):
            return self.worker.claim(command)
        if isinstance(command, ClaimedWrite):
            return self.worker.write(command)
        if (tracer := self._node.ports.tracer) and isinstance(command, c.TracedCommand):
            caller = Trace.parse(command.traceparent) or Trace.parse(traceparent)
            command._trace = tracer.begin(caller) if begins_span(command) else caller
        return self._committers.submit(self.actor, command, lane=self)

    async def _open(self, subscription: Subscription) -> Ack:
        try:
            await subscription.open()
        except Exception:
            self._subscriptions.discard(subscription)
            raise
        return Ack()

    async def _history(self, command: c.History) -> Ack:
        node, actor = self._node, self.actor.acting_for(command.tenant)
        throttle = node.throttles.of(actor, command.conversation)
        max_bytes = node.limits.frame_bytes - _ENVELOPE_BYTES
        async with throttle.job():
            live = await node.conversations.open(actor, command.conversation)
            page = await live.history(
                actor.audience,
                throttle,
                limit=command.limit,
                max_bytes=max_bytes,
                before=command.before,
            )
        return HistoryAck(records=page.records, more=page.more)

    async def _answer(
        self,
        command: c.BaseCommand,
        pending: Awaitable[Ack],
        then: Callable[[], None] | None,
    ) -> None:
        try:
            ack = await pending
        except Exception as error:
            self._reply(command, as_refusal(error))
        else:
            self._reply(command, ack)
            if then:
                then()
        finally:
            self._unanswered -= 1

    def _reply(self, command: c.BaseCommand, outcome: Ack | TalkwayError) -> None:
        if isinstance(outcome, TalkwayError):
            self._node.metrics.refusals.labels(outcome.code).inc()
            self._outlet.send(Frame(outcome.to_frame(command.id)))
            return
        ack = Frame(outcome.model_copy(update={"id": command.id}))
        if len(ack.data) > self._node.limits.frame_bytes:
            message = "The reply is larger than a frame. Send the same to POST /v1/commands."
            self._reply(command, TalkwayError("too_large", message))
        else:
            self._outlet.send(ack)


async def _nothing() -> Ack:
    return Ack()
