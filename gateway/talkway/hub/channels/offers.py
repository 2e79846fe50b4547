"""`runs/{agent}`: an offer for each claimable run of that agent, at least once."""

from talkway.conversation.actor import AGENTS
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.outlet import Frame
from talkway.hub.topics import runs_topic
from talkway_protocol.frames import Offer, ResetReason

_PAGE = 100


class Offers(Subscription):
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
            overviews, below = await directory.page(self.node.store, self.actor, name, _PAGE, below)
            for overview in overviews:
                assert overview.run
                await self.outlet.drain()
                offer = Offer(conversation=overview.id, run=overview.run.id, agent=self._agent)
                self.outlet.send(Frame(offer))
            if below is None:
                return

    def on_message(self, message: bytes) -> None:
        offer = Offer.model_validate_json(message)
        if self.actor.reaches(offer.conversation, None):
            self.outlet.send(Frame(offer))

    def on_gap(self) -> None:
        self.restart("store-changed")
