"""Promises 8 and 9: everything comes to an end, whatever the others do."""

from collections import Counter
from collections.abc import Iterator

from loadtests.chaos.evidence import VETO, VISITOR, Evidence, Sent, Witness, is_final, sees
from loadtests.chaos.queries import (
    Identity,
    confirmed,
    displacement,
    frames_of,
    identity,
    still_open,
    writes,
)

_FAILURES_OF_A_FAULT = ("lease_lapsed", "compaction_failed")
_CHECKED_ELSEWHERE = ("too_many_handovers", "budget_exceeded")


def loose_ends(evidence: Evidence) -> Iterator[str]:
    for witness in evidence.witnesses:
        for sent in witness.sent:
            if not any(map(is_final, sent.replies)):
                yield f"{witness.sub}: {sent.command} has no reply"
        if witness.sub == VISITOR and displacement(confirmed(evidence), VISITOR):
            frames = witness.connections[-1].frames if witness.connections else []
            is_subscribed = frames and frames[-1]["type"] != "unsubscribed"
            if is_subscribed and displacement(evidence.log, VISITOR):
                yield f"{VISITOR} is still subscribed, and no longer the owner"
            continue
        newest = next((identity(r) for r in reversed(evidence.log) if sees(witness.role, r)), None)
        if witness.subscribes and (held := _newest_held(witness)) != newest:
            yield f"{witness.sub} is left at record {held}, and the log ends in {newest}"
    yield from (f"{record} is still open" for record in still_open(evidence.log))


def _newest_held(witness: Witness) -> Identity | None:
    for frame in reversed(frames_of(witness)):
        if frame["type"] in ("record", "reset"):
            return identity(frame["record"]) if "record" in frame else None
    return None


def failures_have_a_fault(evidence: Evidence) -> Iterator[str]:
    """A fault or the script may fail a run. In the end, a message must be answered."""
    yield from evidence.errors
    ends = confirmed(evidence, "run-ended")
    # A failure that a failover lost is stored again if its worker resends it.
    failures = {(end["run"], end["error"]["code"]) for end in ends if end["outcome"] == "failed"}
    for code in Counter(sorted(code for _, code in failures)) - evidence.planned_failures:
        if code not in _FAILURES_OF_A_FAULT + _CHECKED_ELSEWHERE:
            yield f"{[end for end in ends if end.get('error', {}).get('code') == code]}"
    for witness, sent in writes(evidence):
        refused = {error["code"] for error in sent.refusals}
        if "internal" in refused or ("invalid" in refused and not _may_be_invalid(evidence, sent)):
            yield f"{witness.sub}: {sent.command} got {sent.refusals}"
        if "refused" in refused and VETO not in str(sent.command):
            yield f"{witness.sub}: a hook refused {sent.command}: {sent.refusals}"
    last = [sent for _, sent in writes(evidence) if sent.purpose == "last"]
    if last and not is_answered(evidence, last[-1]):
        yield f"the last message wasn't answered: {last[-1].replies}"


def _may_be_invalid(evidence: Evidence, sent: Sent) -> bool:
    """A failover may have taken the message to edit, or the settings that allow compacting."""
    edited = sent.command.get("supersedes") or sent.command.get("message")
    rests_on_a_record = sent.command["type"] == "compact" or bool(edited)
    # Its author may not have waited to hear that the message was refused, or must be resent.
    originals = (each for _, each in writes(evidence) if each.command["id"] == edited)
    if any(each.refusals or each.tries > 1 for each in originals):
        return True
    return sent.purpose == "other-arguments" or (rests_on_a_record and bool(evidence.losses))


def is_answered(evidence: Evidence, sent: Sent) -> bool:
    runs = {record["id"] for record in evidence.log if sent.command["id"] in record["causes"]}
    return any(r.get("outcome") == "completed" and r["run"] in runs for r in evidence.log)


def nuisances_hurt_only_themselves(evidence: Evidence) -> Iterator[str]:
    if not (nuisance := evidence.nuisance):
        return
    if nuisance.read_by_neighbour < nuisance.written:
        yield f"a client that behaved was held up: {nuisance}"
    if nuisance.read_by_sleeper >= nuisance.written:
        yield f"everything was kept for a client that didn't read: {nuisance}"
    replies = nuisance.flood_replies
    if replies.total() != nuisance.flooded or set(replies) != {"rate_limited", "missing_cause"}:
        yield f"a flood wasn't cut off and answered: {nuisance}"
