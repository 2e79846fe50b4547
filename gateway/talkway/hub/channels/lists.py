"""The channels over a tenant's lists: a first page from the store, then each announced change."""

from functools import lru_cache, partial

from pydantic import ValidationError

from talkway.conversation.actor import AGENTS, STAFF
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.channels.topics import inbox_topic, runs_topic
from talkway.hub.outlet import Frame
from talkway_protocol.frames import InboxItem, Offer, Reset, ResetReason, Synced
from talkway_store import Key

_NEEDING_ATTENTION = 100
_RECENT = 50
_OFFERS_A_PAGE = 100


@lru_cache(maxsize=1)
def _parsed(message: bytes) -> tuple[InboxItem, Frame] | None:
    """Once for all the subscribers of a node. None if only a newer release can read it."""
    try:
        item = InboxItem.model_validate_json(message)
    except ValidationError:
        return None
    return item, Frame(item)


class Inbox(Subscription):
    """`inbox`: for staff, the conversations that need them, and the latest of the rest."""

    _changes: dict[str, InboxItem] | None = None
    """What changed while the first page was being sent."""

    def authorize(self) -> None:
        self.actor.require_role(STAFF, "The inbox")

    def detach(self) -> None:
        self.node.topics.unlisten(inbox_topic(self.actor.tenant), self)

    async def replay(self, reason: ResetReason) -> None:
        self._changes = {}
        await self.node.topics.listen(inbox_topic(self.actor.tenant), self)
        urgent = await directory.page(
            self.node, self.actor, directory.ATTENTION, _NEEDING_ATTENTION
        )
        recent = await directory.page(self.node, self.actor, directory.ALL, _RECENT)
        overviews = {overview.id: overview for overview in urgent.overviews + recent.overviews}
        more = bool(urgent.next or recent.next)
        self.outlet.send(Frame(Reset(channel=self.channel, reason=reason, more=more)))
        for overview in overviews.values():
            await self.outlet.drain()
            item = InboxItem(channel=self.channel, conversation=overview.id, overview=overview)
            await self.node.budgets.of(self.actor).run(partial(self.outlet.send, Frame(item)))
        self.outlet.send(Frame(Synced(channel=self.channel)))
        changes, self._changes = self._changes, None
        for item in changes.values():
            sent = overviews.get(item.conversation)
            if not (sent and item.overview and item.overview.seq <= sent.seq):
                self.outlet.send(Frame(item))

    def on_message(self, message: bytes) -> None:
        if not (parsed := _parsed(message)):
            return
        item, frame = parsed
        if not self.actor.can_access(
            item.conversation, item.overview.owner if item.overview else None
        ):
            return
        if self._changes is None:
            self.outlet.send(frame)
        else:
            self._changes[item.conversation] = item

    def on_gap(self) -> None:
        self.restart("store-changed")


class Offers(Subscription):
    """`runs/{agent}`: an offer for each claimable run of that agent, at least once."""

    @property
    def _agent(self) -> str:
        return self.channel.removeprefix("runs/")

    def authorize(self) -> None:
        self.actor.require_role(AGENTS, "Taking offers")

    def detach(self) -> None:
        self.node.topics.unlisten(runs_topic(self.actor.tenant, self._agent), self)

    async def replay(self, reason: ResetReason) -> None:
        await self.node.topics.listen(runs_topic(self.actor.tenant, self._agent), self)
        name, below = directory.claimable_by(self._agent), None
        while True:
            overviews, below = await directory.page(
                self.node, self.actor, name, _OFFERS_A_PAGE, below
            )
            for overview in overviews:
                assert overview.run
                await self.outlet.drain()
                run, person = overview.run.id, overview.run.principal.id
                offer = Offer(
                    conversation=overview.id, run=run, agent=self._agent, principal=person
                )
                self.outlet.send(Frame(offer))
            if below is None:
                return

    def on_message(self, message: bytes) -> None:
        offer = Offer.model_validate_json(message)
        node, actor = self.node, self.actor
        if actor.can_access(offer.conversation, None):
            self.outlet.send(Frame(offer))
            # A worker that is busy will come to it. One that claims nothing may be broken.
            if node.claims[actor.tenant, self._agent, actor.id]:
                node.tasks.spawn(node.keep_waiting(Key(actor.tenant, offer.conversation)))

    def on_gap(self) -> None:
        self.restart("store-changed")
