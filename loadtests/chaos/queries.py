"""Ways of reading the evidence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pydantic import TypeAdapter

from loadtests.chaos.evidence import Evidence, Json, Sent, Witness, sees, text_of
from talkway_protocol import Record, Transcript
from talkway_protocol.visibility import seen_by

Identity = tuple[int, str, str]

_RECORDS = TypeAdapter(list[Record])


def identity(record: Json) -> Identity:
    """After a lost tail, a resent command can get its old `seq` again, but not its old time."""
    return record["seq"], record["id"], record["at"]


def histories(evidence: Evidence) -> list[list[Json]]:
    """The log, and each log that a failover cut short."""
    return [evidence.log, *(loss.log for loss in evidence.losses)]


def lost(evidence: Evidence) -> list[Json]:
    return [record for loss in evidence.losses for record in loss.log[loss.kept :]]


def confirmed(evidence: Evidence, kind: str | None = None) -> list[Json]:
    """Each record that the store ever confirmed, also if it lost it later."""
    return [record for record in evidence.log + lost(evidence) if kind in (None, record["kind"])]


def unerased(evidence: Evidence, log: list[Json]) -> list[Json]:
    """With each redacted record as it was before, where staff were shown that."""
    staff = (witness for witness in evidence.witnesses if witness.role != "user")
    shown = {identity(r): r for each in staff for r in shown_to(each) if "redacted" not in r}
    return [shown.get(identity(r), r) if "redacted" in r else r for r in log]


def seen_by_users(record: Json) -> Json:
    """Empty if they see nothing of it."""
    seen = seen_by("user", _RECORDS.validate_python([record])[0])
    return seen.to_wire() if seen and sees("user", record) else {}


def lasting_acks(evidence: Evidence) -> Iterator[tuple[Sent, float]]:
    """The commands that no failover undid, each with the time of its first `ack`."""
    lost_ids = {record["id"] for record in lost(evidence)}
    for _, sent in writes(evidence):
        if sent.acked_at is not None and sent.command["id"] not in lost_ids:
            yield sent, sent.acked_at


def displaced_since(evidence: Evidence, sub: str) -> float | None:
    """When a change that gave the conversation to another than `sub` was first acknowledged."""
    times = (at for sent, at in lasting_acks(evidence) if sent.command.get("owner", sub) != sub)
    return min(times, default=None)


def displacement(log: list[Json], sub: str) -> Json | None:
    """The first record that gives the conversation to another than `sub`."""
    return next((record for record in log if record.get("owner", sub) != sub), None)


def acknowledged_records(evidence: Evidence, ack: Json) -> list[Json]:
    """What an `ack` may point to: more than one record only after a lost tail."""
    found = (record_at(log, ack["seq"]) for log in histories(evidence))
    return [record for record in found if record.get("id") == ack["id"]]


def still_open(log: Iterable[Json]) -> list[Json]:
    opened: dict[str, Json] = {}
    for record in log:
        track_open(opened, record)
    return list(opened.values())


def track_open(opened: dict[str, Json], record: Json) -> None:
    """Updates the waiting requests and the runs, calls, waits and compactions that need an end."""
    _track_requests(opened, record)
    _track_taken(opened, record)
    match record["kind"]:
        case "run-started" | "tool-call" | "wait" | "compaction-started":
            opened[record["id"]] = record
        case kind if kind in _ENDS:
            opened.pop(record[_ENDS[kind]], None)


_ENDS = {
    "run-ended": "run",
    "tool-result": "call",
    "resume": "wait",
    "compaction-completed": "compaction",
    "compaction-failed": "compaction",
}


def _track_requests(opened: dict[str, Json], record: Json) -> None:
    ended: list[Json] = []
    match record["kind"]:
        case "user-message" | "notice":
            if first := record.get("supersedesSeq"):
                waiting = _of(opened, "user-message")
                ended = [each for each in waiting if each["place"] > first or each["seq"] == first]
            if record["answer"]:
                opened[record["id"]] = record | {"place": record["seq"]}
        case "message-withdrawn" if old := opened.pop(record["message"], None):
            opened.get(record.get("replacement"), {})["place"] = old["place"]
        case "operator-message":
            seen = record.get("seenSeq", record["seq"])
            ended = [each for each in _of(opened, "user-message", "notice") if each["seq"] <= seen]
        case "run-started":
            ended = [opened[cause] for cause in record["causes"] if cause in opened]
    for each in ended:
        del opened[each["id"]]


def _track_taken(opened: dict[str, Json], record: Json) -> None:
    """A message that steers is `taken` until its run writes something, and waits again if not."""
    match record["kind"]:
        case "run-steered":
            for cause in filter(opened.__contains__, record["causes"]):
                opened[cause]["kind"] = "taken"
        case "run-ended" if record["outcome"] == "completed":
            for message in _of(opened, "taken"):
                message["kind"] = "user-message"
        case "run-ended" | "wait" | "assistant-message" if record.get("status") != "interrupted":
            for message in _of(opened, "taken"):
                del opened[message["id"]]


def _of(opened: dict[str, Json], *kinds: str) -> list[Json]:
    return [record for record in opened.values() if record["kind"] in kinds]


def set_aside(log: list[Json]) -> Iterator[tuple[Json, list[Json]]]:
    """Each edit and regeneration, with the records that the transcript set aside for it."""
    revisions = [number for number, record in enumerate(log, 1) if record.get("supersedes")]
    read = log[: max(revisions, default=0)]
    transcript, by_id = Transcript(), {record["id"]: record for record in read}
    for record, parsed in zip(read, _RECORDS.validate_python(read), strict=True):
        before = len(transcript.superseded)
        transcript.add(parsed)
        if entries := transcript.superseded[before:]:
            yield record, [by_id[each.id] for entry in entries for each in entry.walk()]


def drafts_of(witness: Witness) -> Iterator[tuple[str, str, str]]:
    """Each draft's claim, id and text, as far as each connection had it."""
    claim = ""
    for connection in witness.connections:
        texts: dict[tuple[str, str], str] = defaultdict(str)
        for frame in connection.frames:
            if frame["type"] == "record":
                if frame["record"]["kind"] == "run-claimed":
                    claim = frame["record"]["id"]
            elif frame["type"] in ("draft", "delta") and frame.get("partType") != "reasoning":
                texts[claim, frame["message"]] += frame.get("text") or text_of(frame)
            elif frame["type"] == "reset":
                yield from ((*key, text) for key, text in texts.items())
                texts.clear()
        yield from ((*key, text) for key, text in texts.items())


def frames_of(witness: Witness) -> list[Json]:
    return [frame for connection in witness.connections for frame in connection.frames]


def shown_to(witness: Witness) -> list[Json]:
    return [frame["record"] for frame in frames_of(witness) if frame["type"] == "record"]


def writes(evidence: Evidence) -> list[tuple[Witness, Sent]]:
    return [
        (witness, sent)
        for witness in evidence.witnesses
        for sent in witness.sent
        if sent.command["type"] != "history"
    ]


def record_at(log: list[Json], seq: int) -> Json:
    return log[seq - 1] if 0 < seq <= len(log) else {}
