"""Limits how fast one person sends commands to this node, over all their connections."""

import time

from talkway.config.limits import Limits
from talkway.conversation.actor import Actor
from talkway_protocol.errors import TalkwayError


class Rates:
    def __init__(self, limits: Limits) -> None:
        self._per_s = limits.commands_per_s
        self._burst_s = limits.burst / limits.commands_per_s
        self._paid_until: dict[tuple[str, str], float] = {}

    def charge(self, actor: Actor) -> None:
        """Each command costs a slice of time, and a person may owe one burst's worth."""
        if actor.role in ("agent", "app"):
            return
        now, person = time.monotonic(), (actor.tenant, actor.id)
        owed_s = max(0, self._paid_until.get(person, now) - now) + 1 / self._per_s
        if owed_s > self._burst_s + 1e-6:
            raise TalkwayError("rate_limited", f"The limit is {self._per_s:g} commands a second.")
        self._paid_until[person] = now + owed_s

    def forget_the_quiet(self) -> None:
        now = time.monotonic()
        self._paid_until = {who: until for who, until in self._paid_until.items() if until > now}
