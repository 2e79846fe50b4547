"""The channel on which an agent's workers hear of runs."""

from talkway.conversation.actor import AGENTS
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.channels.topics import runs_topic
from talkway.hub.outlet import Frame
from talkway_protocol.frames import Offer, ResetReason
from talkway_store import Key

_OFFERS_A_PAGE = 100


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
            query = directory.Query(name, _OFFERS_A_PAGE, below)
            overviews, below = await directory.page(self.node, self.actor, query)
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
