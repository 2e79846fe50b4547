"""Cuts a stream of bytes into server-sent events, at the cost of one call for each read."""

from talkway.agent.providers.failures import broken

MAX_EVENT_BYTES = 16 * 1024 * 1024


class EventParser:
    """Only the `data` of an event is kept, since each API repeats its type in there."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        """The pieces of the line that has not ended yet."""
        self._data: list[bytes] = []
        self._after_cr = False
        self._bytes_since_event = 0

    def feed(self, chunk: bytes) -> list[str]:
        """The data of the events that `chunk` completes."""
        self._bytes_since_event += len(chunk)
        if self._bytes_since_event > MAX_EVENT_BYTES:
            raise broken("it is too large")
        events = []
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                if data := b"\n".join(self._data):
                    events.append(data.decode(errors="replace"))
                self._data, self._bytes_since_event = [], 0
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:  # A CRLF may be split between two reads.
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        unended = lines.pop() if chunk and chunk[-1] not in b"\r\n" else b""
        if lines and self._line:
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
        if unended:
            self._line.append(unended)
        return lines
