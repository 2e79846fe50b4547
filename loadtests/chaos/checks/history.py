"""Promise 7: nothing is lost by accident, and what is erased on purpose is gone."""

from collections import defaultdict
from collections.abc import Iterator

import orjson

from loadtests.chaos.evidence import MARKER, Evidence, Json, files_of, text_of
from loadtests.chaos.queries import (
    confirmed,
    identity,
    lost,
    record_at,
    set_aside,
    shown_to,
    still_open,
)

_SAME_FOR_ALL = ("kind", "author", "causes", "status", "decision", "outcome")
_MESSAGES = ("user-message", "notice", "operator-message", "assistant-message")


def history_stays(evidence: Evidence) -> Iterator[str]:
    stored = {identity(record): record for record in confirmed(evidence)}
    targets = {redaction["record"] for redaction in confirmed(evidence, "redaction")}

    def may_be_erased(record: Json) -> bool:
        quotes = record["kind"] == "tool-result" and record["author"]["role"] == "system"
        if record["kind"] in ("correction", "handover") and record.get("call") in targets:
            return True
        return record["id"] in targets or (quotes and not targets.isdisjoint(record["causes"]))

    for record in evidence.log:
        if "redacted" in record and not may_be_erased(record):
            yield f"{record} is erased, and nobody asked for that"
    for witness in evidence.witnesses:
        pages = [reply.get("records", ()) for sent in witness.sent for reply in sent.replies]
        for record in [*shown_to(witness), *(record for page in pages for record in page)]:
            now = stored.get(identity(record), {})
            if witness.role == "user" and "content" in now:
                now = _without("reasoning", now)
            if record == now:
                continue
            erased = ("redacted" in record or "redacted" in now) and may_be_erased(record)
            is_answer = record["kind"] == "assistant-message"
            if is_answer and now and not targets.isdisjoint(record["causes"][1:]):
                record, now = _without("source", record), _without("source", now)
            names = _SAME_FOR_ALL if erased else (*_SAME_FOR_ALL, "content")
            if any(record.get(name) != now.get(name) for name in names):
                yield f"{witness.sub} read {record}, which has become {now}"


def _without(kind: str, answer: Json) -> Json:
    return answer | {"content": [part for part in answer["content"] if part["type"] != kind]}


def regenerating_keeps_messages(evidence: Evidence) -> Iterator[str]:
    for revision, records in set_aside(evidence.log):
        for record in records if revision["kind"] == "run-started" else ():
            if record["kind"] in ("user-message", "notice", "operator-message"):
                yield f"regenerating as {revision['id']} set aside the message {record['id']}"


def files_stay(evidence: Evidence) -> Iterator[str]:
    lost_blobs = " ".join(name for loss in evidence.losses for name in loss.blobs)
    for record in evidence.log[: evidence.copies.seq]:
        for part in files_of(record):
            status = evidence.copies.downloads.get(part["fileId"])
            if status != 200 and part["fileId"] not in lost_blobs:
                yield f"{part['fileId']} of the message {record['id']} gives {status}"


def previews_stay(evidence: Evidence) -> Iterator[str]:
    """A list shows the start of the newest message, unless that one is redacted or withdrawn."""
    for sample in evidence.samples:
        seq = sample.newest["seq"]
        if record_at(evidence.log, seq).get("at") != sample.newest["at"]:
            continue  # The store lost it later.
        log = evidence.log[:seq]
        replaced = {r["supersedes"] for r in log if "supersedes" in r}
        messages = (r for r in log[::-1] if r["kind"] in _MESSAGES and r.get("run") not in replaced)
        shown = (r for r in messages if not _leaves_a_message_waiting(r, log))
        newest = next((r for r in shown if "redacted" in r or text_of(r)), None)
        if not (newest and (text := text_of(newest))) or _may_give_way(newest, log):
            continue
        is_withdrawn = any(record.get("message") == newest["id"] for record in log)
        if (text[:40] == sample.preview[:40]) == is_withdrawn:
            yield f"at record {seq} the preview is {sample.preview!r}, and the message {text!r}"


def _may_give_way(record: Json, log: list[Json]) -> bool:
    """A notice doesn't cover a message that waits for a person."""
    handovers = [each["to"] for each in log[: record["seq"]] if each["kind"] == "handover"]
    return record["kind"] == "notice" and handovers[-1:] == ["human"]


def _leaves_a_message_waiting(record: Json, log: list[Json]) -> bool:
    """The list goes on showing that message, and not the reply that crossed it."""
    if "seenSeq" not in record:
        return False
    log = log[: record["seq"]]
    return _is_escalated(log) or any(r["kind"] in _MESSAGES for r in still_open(log))


def _is_escalated(log: list[Json]) -> bool:
    since = 0
    for r in log:
        if r["kind"] == "handover":
            asks = r["to"] == "human" and r.get("assignee") != r["author"]["id"]
            since = (since or r["seq"]) if asks else 0
        elif r["kind"] == "operator-message" and r.get("seenSeq", r["seq"]) >= since:
            since = 0
    return since > 0


def erased_text_is_nowhere(evidence: Evidence) -> Iterator[str]:
    if not (erased_at := erased_markers(evidence)):
        return
    holders = _holders(evidence)
    for place, text in evidence.copies.texts.items():
        for marker in sorted(erased_at.keys() & MARKER.findall(text)):
            if erased_at[marker] <= evidence.copies.seq:
                yield f"{place} still has {marker}, which record {erased_at[marker]} erased"
    # An input is later than a redaction if it has a text that was first stored after that.
    rewritten = set(MARKER.findall(orjson.dumps(lost(evidence)).decode()))
    written_at = {marker: seqs[0] for marker, seqs in holders.items() if marker not in rewritten}
    for prompt in evidence.prompts:
        markers = MARKER.findall(" ".join([text for _, text in prompt]))
        for marker in sorted(erased_at.keys() & markers):
            if erased_at[marker] < max(written_at.get(each, 0) for each in markers):
                yield f"a model was shown {marker} after record {erased_at[marker]} erased it"


def _holders(evidence: Evidence) -> dict[str, list[int]]:
    """For each marker, the records of the log that have it or were shown with it, in order."""
    versions = {identity(record): [record] for record in evidence.log}
    for witness in evidence.witnesses:
        for record in shown_to(witness) if witness.role != "user" else ():
            if (known := versions.get(identity(record))) and record not in known:
                known.append(record)
    holders = defaultdict(list)
    for (seq, _, _), known in versions.items():
        for marker in dict.fromkeys(MARKER.findall(orjson.dumps(known).decode())):
            holders[marker].append(seq)
    return holders


def _edits_one_of(record: Json, messages: list[Json]) -> bool:
    is_message = record["kind"] == "user-message" and "supersedes" not in record
    return is_message and any(each["id"] in record["causes"] for each in messages)


def erased_markers(evidence: Evidence) -> dict[str, int]:
    """For each erased marker, the `seq` of the redaction after which no copy may be left."""
    log = evidence.log
    if not (redacted_at := {r["record"]: r["seq"] for r in log[::-1] if r["kind"] == "redaction"}):
        return {}
    started_at = {record["id"]: record["seq"] for record in log if record["kind"] == "run-started"}
    erased_at = {}
    for marker, seqs in _holders(evidence).items():
        records = [log[seq - 1] for seq in seqs]
        # A title only repeats, though a failover can put it before the answer that it quotes.
        first = [r for r in records if r["kind"] != "conversation-titled"][:1]
        # A text belongs to the first record that has it, and a file to each message that names it.
        owners = [r for r in records if "content" in r] if marker[0] == "f" else first
        # So does a `context`, which the edit of a waiting message keeps.
        owners += (r for r in records if _edits_one_of(r, owners))
        if not owners or any(owner["id"] not in redacted_at for owner in owners):
            continue
        seq = max(redacted_at[owner["id"]] for owner in owners)
        # A checkpoint or an error that was under way during the redaction may repeat the text.
        if not any(
            r["kind"] in ("run-released", "run-ended") and started_at[r["run"]] < seq < r["seq"]
            for r in records
        ):
            erased_at[marker] = seq
    return erased_at


def deleted_is_gone(evidence: Evidence) -> Iterator[str]:
    if deletion := evidence.deletion:
        yield from (f"{place} still has {text}" for place, text in deletion.texts.items() if text)
        yield from (f"{sub} wasn't told of the deletion" for sub in deletion.untold)
        if deletion.late_reply.get("code") != "deleted":
            yield f"a command after the deletion got {deletion.late_reply}"
