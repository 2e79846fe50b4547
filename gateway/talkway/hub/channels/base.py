"""The life of any subscription: opened, started, restarted when it may have missed something."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from talkway.base.errors import UnknownRecord
from talkway.base.tasks import through_outages
from talkway.conversation.actor import Actor
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway_protocol.errors import CloseCode, TalkwayError
from talkway_protocol.frames import ResetReason, Unsubscribed

_LONGEST_PAUSE_S = 0.5


class Subscription(ABC):
    def __init__(self, node: Node, channel: str, actor: Actor, outlet: Outlet) -> None:
        self.node = node
        self.channel = channel
        self.actor = actor
        self.outlet = outlet
        self.closed = False
        self.on_end: Callable[[Subscription], object] | None = None
        self._started = False
        self._replay: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Raises `TalkwayError` to refuse. Sends nothing, since the `ack` comes first."""
        self.authorize()

    @abstractmethod
    def authorize(self) -> None:
        """Raises `TalkwayError` unless the actor may be subscribed."""

    @abstractmethod
    async def replay(self, reason: ResetReason) -> None:
        """Brings the client up to date, and from then on sends it what happens."""

    @abstractmethod
    def detach(self) -> None:
        """Stops sending what happens."""

    def start(self) -> None:
        self._started = True
        self._begin_replay("new")

    def restart(self, reason: ResetReason) -> None:
        if self._started:
            self._stop()
            self._begin_replay(reason)

    def change_actor(self, actor: Actor) -> None:
        before, self.actor = self.actor, actor
        if self._started and self.recheck() and self.differs_from(before):
            self.restart("rights-changed")

    def differs_from(self, before: Actor) -> bool:
        """Whether the actor sees anything else here than `before` did."""
        return (before.role, before.conversations) != (self.actor.role, self.actor.conversations)

    def recheck(self) -> bool:
        try:
            self.authorize()
        except TalkwayError as error:
            self.end(error.code)
        return not self.closed

    def end(self, reason: str) -> None:
        if not self.closed:
            self.close()
            self.outlet.send(Frame(Unsubscribed(channel=self.channel, reason=reason)))
            if self.on_end:
                self.on_end(self)

    def send_away(self, unknown: UnknownRecord) -> None:
        """Clients take `unsubscribed` as final, and come back by themselves after a close."""
        self.close()
        self.outlet.close(CloseCode.TRY_AGAIN, unknown.message)

    def close(self) -> None:
        self.closed = True
        self._stop()

    def _stop(self) -> None:
        if self._replay:
            self._replay.cancel()
            self._replay = None
        self.detach()

    def _begin_replay(self, reason: ResetReason) -> None:
        if not self.closed:
            self._replay = self.node.tasks.spawn(self._replay_until_done(reason))

    async def _replay_until_done(self, reason: ResetReason) -> None:
        try:
            await through_outages(lambda: self.replay(reason), _LONGEST_PAUSE_S)
        except UnknownRecord as unknown:
            self.send_away(unknown)
        except TalkwayError as error:
            self.end(error.code)
        self._replay = None
