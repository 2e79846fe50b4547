from dataclasses import dataclass

from talkway.auth import Authenticator
from talkway.base.tasks import Tasks
from talkway.config.limits import Limits
from talkway.files import Files
from talkway.hub import Hub
from talkway.transport.connections import Connections


@dataclass(frozen=True, slots=True)
class Services:
    """What the adapters use of the gateway."""

    hub: Hub
    tasks: Tasks
    connections: Connections
    auth: Authenticator
    files: Files
    heartbeat_s: float

    @property
    def limits(self) -> Limits:
        return self.hub.limits
