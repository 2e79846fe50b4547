"""Ways of reading the evidence."""

from collections import defaultdict
from collections.abc import Iterator

from loadtests.chaos.evidence import Evidence, Json, Sent, Witness, text_of


def still_open(log: list[Json]) -> list[Json]:
    opened: dict[str, Json] = {}
    for record in log:
        match record:
            case {"kind": "run-started"}:
                opened[record["id"]] = record
                for cause in record["causes"]:
                    opened.pop(cause, None)
            case {"kind": "tool-call" | "wait"} | {"kind": "user-message", "answer": True}:
                opened[record["id"]] = record
            case {"kind": "compaction-started"}:
                opened[record["compaction"]] = record
            case (
                {"kind": "run-ended", "run": name}
                | {"kind": "tool-result", "call": name}
                | {"kind": "resume", "wait": name}
                | {"kind": "compaction-completed" | "compaction-failed", "compaction": name}
            ):
                opened.pop(name, None)
    return list(opened.values())


def drafts_of(witness: Witness) -> Iterator[tuple[str, str]]:
    """Each draft's text, as far as each connection had it."""
    for connection in witness.connections:
        texts: dict[str, str] = defaultdict(str)
        for frame in connection.frames:
            if frame["type"] == "reset":
                yield from texts.items()
                texts.clear()
            elif frame["type"] in ("draft", "delta"):
                texts[frame["message"]] += frame.get("text") or text_of(frame)
        yield from texts.items()


def frames_of(witness: Witness) -> Iterator[Json]:
    return (frame for connection in witness.connections for frame in connection.frames)


def shown_to(witness: Witness) -> Iterator[Json]:
    return (frame["record"] for frame in frames_of(witness) if frame["type"] == "record")


def writes(evidence: Evidence) -> Iterator[tuple[Witness, Sent]]:
    for witness in evidence.witnesses:
        yield from ((witness, sent) for sent in witness.sent if sent.command["type"] != "history")


def records_of(evidence: Evidence, kind: str) -> Iterator[Json]:
    return (record for log in evidence.logs.values() for record in log if record["kind"] == kind)


def record_at(log: list[Json], seq: int) -> Json:
    return log[seq - 1] if 0 < seq <= len(log) else {}


def who(witness: Witness) -> str:
    return f"{witness.sub} in {witness.conversation}"
