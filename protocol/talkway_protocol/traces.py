"""A span's place in a trace, and its form on the wire: W3C Trace Context's `traceparent`."""

import hashlib
import re
from typing import Annotated, Self

from pydantic import StringConstraints

from talkway_protocol.base import Classified
from talkway_protocol.privacy import Kept

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})"
    r"-(?!0{32})(?P<trace>[0-9a-f]{32})"
    r"-(?!0{16})(?P<span>[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(?P<more>-|\Z)"
)

_TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]
_SpanId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$")]


class Trace(Classified):
    """Where one span stands in an OpenTelemetry trace."""

    id: Kept[_TraceId]
    span: Kept[_SpanId]
    parent: Kept[_SpanId | None] = None
    sampled: Kept[bool]

    @classmethod
    def parse(cls, traceparent: str | None) -> Self | None:
        """None for an invalid one, which W3C says to ignore. Only a later version may have more."""
        found = _TRACEPARENT.match(traceparent or "")
        if found is None or (found["more"] and found["version"] == "00"):
            return None
        return cls(id=found["trace"], span=found["span"], sampled=int(found["flags"], 16) % 2 == 1)

    @property
    def traceparent(self) -> str:
        return f"00-{self.id}-{self.span}-{self.sampled:02x}"

    @property
    def caller(self) -> "Trace | None":
        """The place of its parent."""
        return Trace(id=self.id, span=self.parent, sampled=self.sampled) if self.parent else None

    def child(self, record_id: str) -> "Trace":
        """The span of a record under this one. Every node derives the same, at any time."""
        span = hashlib.sha256(f"{self.span}/{record_id}".encode()).hexdigest()[:16]
        return Trace(id=self.id, span=span, parent=self.span, sampled=self.sampled)
