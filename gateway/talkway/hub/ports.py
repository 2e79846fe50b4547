"""What the hub needs of the layers above it. `Gateway` supplies them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from talkway.conversation.actor import Actor
from talkway.hub.live import LiveConversation
from talkway_protocol.commands import SendMessage
from talkway_protocol.content import Part
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import Record
from talkway_store import Key

_P = TypeVar("_P", bound=Part)


class Agent(Protocol):
    """The worker that runs in this process."""

    def serves(self, agent: str) -> bool: ...

    def offer(self, key: Key, run: str) -> None:
        """The run was claimable a moment ago. Offers repeat."""


class Inputs(Protocol):
    """Builds what a model is shown. Each call gets a conversation that is held and synced."""

    async def admit(self, live: LiveConversation, actor: Actor, message: SendMessage) -> None:
        """Compacts now if `message`, which would start a run, takes the input past its threshold.

        Called only under synchronous compaction. A `TalkwayError` refuses the message.
        """

    async def model_input(self, live: LiveConversation, claim: str) -> ModelInput:
        """The input of the next generation under `claim`, after any compaction that it needs."""

    async def carry_out(self, live: LiveConversation, compaction: str) -> None:
        """Sees the compaction that `compact` has just started to its end."""


class Files(Protocol):
    async def resolve(self, key: Key, content: Sequence[_P]) -> list[_P]:
        """Describes each file part as it was uploaded. A `TalkwayError` if one wasn't."""

    async def spill(self, key: Key, call: str, result_json: str) -> str:
        """Stores a result that is too large for a record. Returns JSON text with an excerpt."""

    def blobs_of(self, record: Record) -> list[str]:
        """The names of the blobs that go when `record` is redacted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Ports:
    agent: Agent | None
    inputs: Inputs
    files: Files
    jobs_for: Callable[[Sequence[Record]], Mapping[str, bytes]]
    """The work that these records leave for after their commit, such as webhooks."""
