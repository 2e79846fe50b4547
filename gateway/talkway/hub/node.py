"""What all parts of one node's hub share."""

from dataclasses import dataclass, field

from talkway.config.limits import Limits
from talkway.conversation.rules import Rules
from talkway.hub.leases import Leases
from talkway.hub.ports import Ports
from talkway.hub.registry import Registry
from talkway.hub.tasks import Tasks
from talkway.hub.topics import Topics
from talkway.metrics import Metrics
from talkway_store import Store


@dataclass(slots=True)
class Node:
    store: Store
    rules: Rules
    limits: Limits
    tasks: Tasks = field(default_factory=Tasks)
    metrics: Metrics = field(default_factory=Metrics)
    conversations: Registry = field(init=False)
    topics: Topics = field(init=False)
    leases: Leases = field(init=False)
    ports: Ports = field(init=False)
    """Set by `Hub.start`, since what stands behind them uses the hub in turn."""

    def __post_init__(self) -> None:
        self.conversations = Registry(self.store, self.tasks)
        self.topics = Topics(self.store, self.tasks)
        self.leases = Leases(self.store, self.rules.lease)
