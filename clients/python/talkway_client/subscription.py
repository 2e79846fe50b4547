"""What all channels share: resuming after a reconnect, events, and bounded waits."""

import asyncio
import contextlib
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Generic, Self, TypeVar, cast

from talkway_client.outbox import Outgoing
from talkway_client.session import Session
from talkway_client.wire import build
from talkway_protocol.commands import Subscribe, Unsubscribe
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, Reset, ServerFrame, Synced, Unsubscribed

EventT = TypeVar("EventT")
T = TypeVar("T")

DEFAULT_WAIT_S = 120.0
UNREAD_EVENTS = 10_000


class Subscription(Generic[EventT]):
    """Keeps a channel's content up to date until it is closed."""

    def __init__(self, session: Session, channel: str) -> None:
        self.channel = channel
        self._session = session
        self._cursor: str | None = None
        self._subscribing: Outgoing | None = None
        self._replaying = True
        self._error: TalkwayError | None = None
        self._changed = asyncio.Event()
        self._readers: weakref.WeakSet[_Reader[EventT]] = weakref.WeakSet()

    def events(self) -> AsyncIterator[EventT]:
        """The channel's frames from this call on, each after it has been applied."""
        reader = _Reader(self)
        self._readers.add(reader)
        return reader

    async def until(
        self, condition: Callable[[], T | None], *, timeout: float | None = DEFAULT_WAIT_S
    ) -> T:
        """Waits until `condition` gives something true, and returns that, or raises TimeoutError.

        It is asked after each change, but never half-way through a replay.
        """
        async with asyncio.timeout(timeout):
            while self._replaying or not (outcome := condition()):
                if self._error:
                    raise self._error
                await self._changed.wait()
        return outcome

    async def close(self) -> None:
        self._leave()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _apply(self, frame: ServerFrame) -> None:
        raise NotImplementedError

    def _clear(self) -> None:
        """Drops the channel's content, because its conversation was deleted."""

    def _is_event(self, frame: ServerFrame) -> bool:
        return True

    def _subscribed(self) -> None:
        """The gateway has accepted the subscription, and its replay comes next."""

    async def _open(self) -> Self:
        """Subscribes, or joins the subscription that this client has already."""
        receivers = self._session.receivers
        if self.channel not in receivers:
            self._subscribe(retry_on=("unavailable",))
            receivers[self.channel] = self
        current = cast(Self, receivers[self.channel])
        try:
            await current.until(lambda: True, timeout=self._session.outbox.timeout)
        except TimeoutError:
            self._leave()
            raise TalkwayError("unavailable", f"{self.channel} did not sync in time") from None
        return current

    def _leave(self) -> None:
        if self._session.receivers.get(self.channel) is self:
            self._end(TalkwayError("closed", f"the subscription to {self.channel} is closed"))
            self._session.outbox.post(build(Unsubscribe, channel=self.channel), lambda _: None)

    def _subscribe(self, retry_on: tuple[str, ...]) -> None:
        self._stop_subscribing()
        command = build(Subscribe, channel=self.channel, after=self._cursor)
        self._subscribing = self._session.outbox.post(command, self._answered, retry_on)

    def _stop_subscribing(self) -> None:
        if self._subscribing:
            self._session.outbox.withdraw(self._subscribing)
            self._subscribing = None

    def _answered(self, reply: Ack | TalkwayError) -> None:
        self._subscribing = None
        if isinstance(reply, TalkwayError):
            self._end(reply)
        else:
            self._replaying = True
            self._subscribed()
            self._notify()

    def _reconnected(self) -> None:
        # All of a client's subscriptions come back at once, which may pass its rate limit.
        self._subscribe(retry_on=("unavailable", "rate_limited"))

    def _receive(self, frame: ServerFrame) -> None:
        if self._subscribing:
            return  # It belongs to an earlier subscription to the same channel.
        if isinstance(frame, Unsubscribed):
            self._end(TalkwayError(frame.reason, f"the gateway ended {self.channel}"))
            return
        if isinstance(frame, Reset | Synced):
            self._replaying = isinstance(frame, Reset)
        self._cursor = None if isinstance(frame, Reset) else getattr(frame, "cursor", self._cursor)
        self._apply(frame)
        for reader in self._readers if self._is_event(frame) else ():
            reader.put(cast(EventT, frame))
        self._notify()

    def _end(self, error: TalkwayError) -> None:
        self._error = error
        if error.code == "deleted":
            self._clear()
        self._stop_subscribing()
        self._session.receivers.pop(self.channel, None)
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _catch_up(self, condition: Callable[[], bool], timeout: float) -> None:
        """Like `until`, for a caller that has its result whether or not this comes true."""
        with contextlib.suppress(TimeoutError, TalkwayError):
            await self.until(condition, timeout=timeout)


class _Reader(Generic[EventT]):
    """Collects events from its creation until nothing refers to it."""

    def __init__(self, subscription: Subscription[EventT]) -> None:
        self._subscription = subscription
        self._unread: deque[EventT] = deque()
        self._overflowed = False

    def put(self, event: EventT) -> None:
        self._overflowed = self._overflowed or len(self._unread) >= UNREAD_EVENTS
        if not self._overflowed:
            self._unread.append(event)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EventT:
        while not self._unread:
            if self._overflowed:
                raise TalkwayError("too_slow", f"over {UNREAD_EVENTS} events were left unread")
            if error := self._subscription._error:
                raise StopAsyncIteration if error.code == "closed" else error
            await self._subscription._changed.wait()
        return self._unread.popleft()
