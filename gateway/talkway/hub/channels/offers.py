"""The channel on which an agent's workers hear of runs."""

from talkway.conversation.actor import AGENTS, EVERY_TENANT, Actor
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.channels.topics import all_runs_topic, runs_topic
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

    def differs_from(self, before: Actor) -> bool:
        return super().differs_from(before) or before.tenants != self.actor.tenants

    def detach(self) -> None:
        for topic in (runs_topic(self.actor.tenant, self._agent), all_runs_topic(self._agent)):
            self.node.topics.unlisten(topic, self)

    async def replay(self, reason: ResetReason) -> None:
        actor, agent = self.actor, self._agent
        topic = all_runs_topic(agent) if actor.tenants else runs_topic(actor.tenant, agent)
        await self.node.topics.listen(topic, self)
        others = await self.node.store.tenants() if EVERY_TENANT in actor.tenants else actor.tenants
        for tenant in dict.fromkeys([actor.tenant, *others]):
            await self._replay_tenant(actor.acting_for(tenant))

    def on_message(self, message: bytes) -> None:
        offer = Offer.model_validate_json(message)
        node, actor = self.node, self.actor
        tenant = actor.tenant if offer.tenant is None else offer.tenant  # Release 0.1 names none.
        if actor.serves(tenant) and actor.can_access(offer.conversation, None):
            self.outlet.send(Frame(offer))
            # A worker with claims is only busy, so the run's deadline is postponed. One that has
            # none and still doesn't claim may be broken.
            if node.claims[actor.tenant, self._agent, actor.id]:
                node.tasks.spawn(node.keep_waiting(Key(tenant, offer.conversation)))

    async def _replay_tenant(self, actor: Actor) -> None:
        name, below = directory.claimable_by(self._agent), None
        while True:
            query = directory.Query(name, _OFFERS_A_PAGE, below)
            overviews, below = await directory.page(self.node, actor, query)
            for overview in overviews:
                if run := overview.run:  # It may have ended since the list was read.
                    await self.outlet.drain()
                    offer = Offer(
                        tenant=actor.tenant,
                        conversation=overview.id,
                        run=run.id,
                        agent=self._agent,
                        principal=run.principal.id,
                    )
                    self.outlet.send(Frame(offer))
            if below is None:
                return

    def on_gap(self) -> None:
        self.restart("store-changed")
