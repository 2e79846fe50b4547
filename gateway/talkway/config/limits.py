from pydantic import Field, PositiveInt
from pydantic.alias_generators import to_camel

from talkway.config.section import Seconds, Section
from talkway_protocol.base import JsonObject

KIB = 1024
MIB = 1024 * KIB


class Limits(Section):
    """`[limits]`. docs/protocol.md says what happens past each."""

    frame_bytes: int = Field(default=MIB, ge=4 * KIB)
    body_bytes: PositiveInt = 32 * MIB
    record_bytes: int = Field(default=256 * KIB, ge=2 * KIB)
    file_bytes: PositiveInt = 20 * MIB
    conversation_file_bytes: PositiveInt = 512 * MIB
    user_file_bytes: PositiveInt | None = None
    """256 MiB if left out, or four times `file_bytes` if that is more."""
    json_depth: int = Field(default=64, ge=8, le=128)
    causes: PositiveInt = 16
    commands_per_s: float = Field(default=50, gt=0)
    commands_burst: PositiveInt | None = None
    """Four seconds' worth, if left out."""
    cpu_share: float = Field(default=0.1, gt=0, le=1)
    """Of a node's time, for one client's requests."""
    subscriptions: PositiveInt = 100
    unanswered_commands: PositiveInt = 256
    waiting_messages: PositiveInt = 100
    open_waits: PositiveInt = 64
    open_wait_bytes: PositiveInt = 512 * KIB
    hold_s: Seconds = 5
    backlog_bytes: PositiveInt = 4 * MIB
    stall_s: Seconds = 30
    hello_s: Seconds = 10

    @property
    def burst(self) -> float:
        return self.commands_burst or max(1, 4 * self.commands_per_s)

    @property
    def user_quota(self) -> int:
        return self.user_file_bytes or max(256 * MIB, 4 * self.file_bytes)

    def to_wire(self) -> JsonObject:
        derived = {"commands_burst": self.burst, "user_file_bytes": self.user_quota}
        limits = self.model_dump() | derived
        return {to_camel(name): limit for name, limit in limits.items()}
