"""What `GET /v1/search` answers."""

from talkway_protocol.base import WireModel


class SearchResult(WireModel):
    conversation: str
    record: str
    """Its id. For a match of the owner's name or id, that of the conversation's first record."""
    seq: int
    excerpt: str
    """Plain text around the match."""


class SearchPage(WireModel):
    results: list[SearchResult]
    """The newest first."""
    next: str | None = None
    """The `before` of the next page. Absent on the last; a short page may have one."""
