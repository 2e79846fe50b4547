"""Promises 1 to 4: what is stored, in which order, and how it gets to the clients."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from loadtests.chaos.evidence import (
    MARKER,
    VISITOR,
    Evidence,
    Sent,
    Witness,
    is_final,
    masked,
    sees,
    text_of,
)
from loadtests.chaos.queries import (
    Identity,
    acknowledged_records,
    confirmed,
    displacement,
    drafts_of,
    frames_of,
    histories,
    identity,
    lost,
    shown_to,
    writes,
)

_START: Identity = (0, "", "")


def acknowledged_is_stored(evidence: Evidence) -> Iterator[str]:
    for _, sent in writes(evidence):
        command = sent.command
        for ack in sent.acks[:1]:
            records = acknowledged_records(evidence, ack)
            if not any(
                "content" not in command
                or "redacted" in r
                or text_of(r) == masked(text_of(command))
                for r in records
            ):
                yield f"{command} got {ack}, but the log has {records} there"


def shown_is_stored(evidence: Evidence) -> Iterator[str]:
    stored = set(map(identity, confirmed(evidence)))
    messages = confirmed(evidence, "assistant-message")
    cut_short = {claim for loss in evidence.losses for claim in loss.claims}
    for witness in evidence.witnesses:
        for record in shown_to(witness):
            if identity(record) not in stored:
                yield f"{witness.sub} was shown {record}, which the log hasn't at that place"
        for claim, message, text in drafts_of(witness):
            wholes = [each for each in messages if each["id"] == message]
            if any("redacted" in each or text_of(each).startswith(text) for each in wholes):
                continue
            if not (claim in cut_short and _answer_of(evidence, text).startswith(text)):
                yield f"{witness.sub} was shown {text!r} of {message}; the log has {wholes}"


def answers_are_the_models(evidence: Evidence) -> Iterator[str]:
    for message in confirmed(evidence, "assistant-message"):
        text = text_of(message)
        whole = _answer_of(evidence, text)
        if not whole.startswith(text) or (message["status"] == "complete" and text != whole):
            yield f"the model said {whole!r}, and the log has {message}"


def _answer_of(evidence: Evidence, text: str) -> str:
    return evidence.answers.get(text.partition(" ")[0], "")


def causes_come_first(evidence: Evidence) -> Iterator[str]:
    for log in histories(evidence):
        earlier: set[str] = set()
        for seq, record in enumerate(log, 1):
            if record["seq"] != seq or not earlier.issuperset(record["causes"]):
                yield f"{record} is too early at {seq}"
            earlier.add(record["id"])


def a_socket_keeps_its_order(evidence: Evidence) -> Iterator[str]:
    lost_ids = {record["id"] for record in lost(evidence)}

    def has_a_place(sent: Sent) -> bool:
        command = sent.command
        steps_aside = command.get("causes") or command["type"] in ("cancel", "resume", "history")
        sent_once = sent.tries == 1 and sent.purpose != "reused-id"
        return sent_once and not steps_aside and command["id"] not in lost_ids and bool(sent.acks)

    for witness in evidence.witnesses:
        for _, together in groupby(filter(has_a_place, witness.sent), lambda sent: sent.connection):
            for first, second in pairwise(sent.acks[0] for sent in together):
                if first["seq"] >= second["seq"]:
                    yield f"{witness.sub}: {second} overtook {first}"


def clients_have_the_gateways_state(evidence: Evidence) -> Iterator[str]:
    """A failover can lose a redaction and leave its erasure, of which a client is never told."""
    untold = _markers_in([loss.still_erased for loss in evidence.losses])
    for sample in evidence.samples:
        ours, theirs = sample.in_client, sample.at_gateway
        for name in ours | theirs:
            if ours.get(name) == theirs.get(name):
                continue
            words = _markers_in(ours.get(name)) ^ _markers_in(theirs.get(name))
            if not (words and words <= untold):
                yield (
                    f"at record {sample.newest['seq']}, {name} is {ours.get(name)} in the client "
                    f"and {theirs.get(name)} at the gateway"
                )


def _markers_in(value: object) -> set[str]:
    return set(MARKER.findall(repr(value)))


def nothing_is_skipped_or_repeated(evidence: Evidence) -> Iterator[str]:
    """It also fails if a client that holds a lost record goes on without a reset."""
    for witness in evidence.witnesses:
        if not witness.subscribes:
            continue
        previous: dict[Identity, Identity] = {}
        for log in histories(evidence):
            seen = [identity(record) for record in log if sees(witness.role, record)]
            previous.update(zip(seen, [_START, *seen], strict=False))
        last: Identity | None = _START
        for frame in frames_of(witness):
            if frame["type"] == "reset":
                last = None if frame["more"] else _START
            elif frame["type"] == "record":
                this = identity(frame["record"])
                if last is not None and previous.get(this) != last:
                    yield f"{witness.sub} got record {this} after {last}"
                last = this


def resets_come_when_due(evidence: Evidence) -> Iterator[str]:
    """A cursor that the store gave can be continued, unless the store has lost what it covers."""
    for witness in evidence.witnesses:
        fewest = _fewest_seq_to_reset(evidence, witness)
        seq, synced = 0, False
        for connection in witness.connections:
            for number, frame in enumerate(connection.frames):
                if frame["type"] == "unsubscribed":
                    break
                is_reset, due = frame["type"] == "reset", not number and connection.cursor != "held"
                may_be_lost = fewest is not None and (seq >= fewest or not synced)
                if is_reset != due and not (is_reset and may_be_lost):
                    yield f"{witness.sub}, cursor {connection.cursor}: frame {number} is {frame}"
                if is_reset:
                    seq, synced = 0, False
                elif frame["type"] == "record":
                    seq = frame["record"]["seq"]
                synced = synced or frame["type"] == "synced"


def _fewest_seq_to_reset(evidence: Evidence, witness: Witness) -> int | None:
    """A client at the last record that was kept may have seen a lost token or a lost cursor."""
    kept = (
        max((r["seq"] for r in loss.log[: loss.kept] if sees(witness.role, r)), default=0)
        for loss in evidence.losses
    )
    return min(kept, default=None)


def commands_take_effect_once(evidence: Evidence) -> Iterator[str]:
    stored = Counter(record["id"] for record in evidence.log)
    yield from (f"{name} is stored {count} times" for name, count in stored.items() if count > 1)
    freed = {record["id"] for record in lost(evidence)}
    for witness, sent in writes(evidence):
        if sent.command["id"] in freed:
            continue
        if acks := sent.acks:
            replies = filter(is_final, sent.replies)
            # A former owner isn't told even of what they did before.
            is_barred = witness.sub == VISITOR and displacement(confirmed(evidence), VISITOR)
            if any(
                r != acks[0] and not (is_barred and r.get("code") == "forbidden") for r in replies
            ):
                yield f"{witness.sub} got differing replies: {sent.replies}"
        elif sent.purpose != "reused-id" and sent.tries == 1 and stored[sent.command["id"]]:
            yield f"{witness.sub}: {sent.command} was refused and stored"


def a_reused_id_is_refused(evidence: Evidence) -> Iterator[str]:
    """A lost command's id is free again, and a redacted one has no fingerprint to differ from."""
    excused = {record["id"] for record in lost(evidence)}
    excused.update(redaction["record"] for redaction in confirmed(evidence, "redaction"))
    for witness, sent in writes(evidence):
        if sent.purpose == "reused-id" and sent.command["id"] not in excused:
            codes = {reply.get("code") for reply in filter(is_final, sent.replies)}
            if codes - {"id_conflict"}:
                yield f"{witness.sub} reused an id and got {sent.replies}"
