"""Holds the evidence against the promises. Each check yields what it finds wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise

from loadtests.chaos.evidence import (
    FORGERY,
    GATED,
    IDEMPOTENT,
    INSTRUCTIONS,
    PRIVATE,
    Evidence,
    Sent,
    is_final,
    sees,
    text_of,
)
from loadtests.chaos.views import (
    drafts_of,
    frames_of,
    record_at,
    records_of,
    shown_to,
    still_open,
    who,
    writes,
)

Findings = Iterator[str]
Check = Callable[[Evidence], Findings]

CHECKS: dict[Check, int] = {}
"""Each with the number of its promise."""

_SAME_FOR_ALL = ("kind", "author", "causes", "at", "content", "status", "decision", "outcome")
_FAILURES_OF_A_FAULT = ("lease_lapsed", "compaction_failed")


def violations(evidence: Evidence) -> dict[str, list[str]]:
    """By the name of the check. Empty if every promise held."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}


def promise(number: int) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS[check] = number
        return check

    return register


@promise(1)
def acknowledged_is_stored(evidence: Evidence) -> Findings:
    for witness, sent in writes(evidence):
        command, log = sent.command, evidence.logs[witness.conversation]
        for ack in sent.acks[:1]:
            record = record_at(log, ack["seq"])
            if record.get("id") != command["id"] or (
                "content" in command and text_of(record) != command["content"]
            ):
                yield f"{witness.conversation}: {command} got {ack}, but the log has {record}"


@promise(1)
def shown_is_stored(evidence: Evidence) -> Findings:
    for witness in evidence.witnesses:
        log = evidence.logs[witness.conversation]
        for record in shown_to(witness):
            if record_at(log, record["seq"]).get("id") != record["id"]:
                yield f"{who(witness)} was shown {record}, which the log hasn't at that place"
        messages = {r["id"]: text_of(r) for r in log if r["kind"] == "assistant-message"}
        for message, text in drafts_of(witness):
            if not (stored := messages.get(message, "")).startswith(text):
                yield f"{who(witness)} was shown {text!r} of {message}; the log has {stored!r}"


@promise(1)
def answers_are_the_models(evidence: Evidence) -> Findings:
    for message in records_of(evidence, "assistant-message"):
        text = text_of(message)
        whole = evidence.answers.get(text.partition(" ")[0], "")
        if not whole.startswith(text) or (message["status"] == "complete" and text != whole):
            yield f"the model said {whole!r}, and the log has {message}"


@promise(2)
def causes_come_first(evidence: Evidence) -> Findings:
    for conversation, log in evidence.logs.items():
        earlier: set[str] = set()
        for seq, record in enumerate(log, 1):
            if record["seq"] != seq or not earlier.issuperset(record["causes"]):
                yield f"{conversation}: {record} is too early at {seq}"
            earlier.add(record["id"])


@promise(2)
def a_socket_keeps_its_order(evidence: Evidence) -> Findings:
    def has_a_place(sent: Sent) -> bool:
        steps_aside = sent.command.get("causes") or sent.command["type"] in ("cancel", "resume")
        return bool(sent.acks) and "seq" in sent.acks[0] and sent.tries == 1 and not steps_aside

    for witness in evidence.witnesses:
        for _, together in groupby(filter(has_a_place, witness.sent), lambda sent: sent.connection):
            for first, second in pairwise(sent.acks[0] for sent in together):
                if first["seq"] >= second["seq"]:
                    yield f"{who(witness)}: {second} overtook {first}"


@promise(3)
def nothing_is_skipped_or_repeated(evidence: Evidence) -> Findings:
    for witness in evidence.witnesses:
        log = evidence.logs[witness.conversation]
        seqs = [record["seq"] for record in log if sees(witness.role, record)]
        following = dict(pairwise([0, *seqs]))
        last: int | None = 0
        for frame in frames_of(witness):
            if frame["type"] == "reset":
                last = None if frame["more"] else 0
            elif frame["type"] == "record":
                seq = frame["record"]["seq"]
                if last is not None and seq != following.get(last):
                    yield f"{who(witness)} got record {seq} after {last}"
                last = seq


@promise(3)
def resets_come_when_due(evidence: Evidence) -> Findings:
    """This Redis loses nothing, so a cursor that it gave can always be continued."""
    for witness in evidence.witnesses:
        for connection in witness.connections:
            resets = [n for n, frame in enumerate(connection.frames) if frame["type"] == "reset"]
            if connection.frames and resets != ([] if connection.cursor == "held" else [0]):
                yield f"{who(witness)}, cursor {connection.cursor}: resets at frames {resets}"


@promise(4)
def commands_take_effect_once(evidence: Evidence) -> Findings:
    stored = Counter((name, r["id"]) for name, log in evidence.logs.items() for r in log)
    yield from (f"{key} is stored {count} times" for key, count in stored.items() if count > 1)
    for witness, sent in writes(evidence):
        if sent.acks and any(reply != sent.acks[0] for reply in filter(is_final, sent.replies)):
            yield f"{who(witness)} got differing replies: {sent.replies}"
        was_refused = (
            sent.purpose == "plain" and sent.tries == 1 and not sent.acks and sent.refusals
        )
        if was_refused and stored[witness.conversation, sent.command["id"]]:
            yield f"{who(witness)}: {sent.command} was refused and stored"


@promise(4)
def a_reused_id_is_refused(evidence: Evidence) -> Findings:
    for witness, sent in writes(evidence):
        codes = {reply.get("code") for reply in filter(is_final, sent.replies)}
        if sent.purpose == "reused-id" and codes - {"id_conflict"}:
            yield f"{who(witness)} reused an id and got {sent.replies}"


@promise(5)
def waits_end_once(evidence: Evidence) -> Findings:
    endings = defaultdict(list)
    for resume in records_of(evidence, "resume"):
        endings[resume["wait"]].append(resume["id"])
    yield from (f"{wait} was ended by {ids}" for wait, ids in endings.items() if len(ids) > 1)
    for witness, sent in writes(evidence):
        told = [ack["id"] for ack in sent.acks if ack.get("closed")]
        told += [error["resume"]["id"] for error in sent.refusals if error["code"] == "wait_closed"]
        if told and set(told) != set(endings[sent.command["wait"]]):
            yield f"{who(witness)} was told that {told} ended {sent.command['wait']}"


@promise(5)
def gated_tools_wait_for_approval(evidence: Evidence) -> Findings:
    waits = {wait["call"]: wait for wait in records_of(evidence, "wait")}
    granted = {r["wait"] for r in records_of(evidence, "resume") if r["decision"] == "approve"}
    approvals = defaultdict(list)
    for witness, sent in writes(evidence):
        if witness.role == "operator" and sent.command.get("decision") == "approve":
            approvals[sent.command["wait"]].append((witness.sub, sent.at))
    for execution in evidence.executions:
        if execution.tool in GATED:
            wait = waits.get(execution.call, {"id": None})
            approvers = {sub for sub, at in approvals[wait["id"]] if at < execution.at}
            if wait["id"] not in granted or len(approvers) < wait["quorum"]:
                yield f"{execution} ran without its approval"


@promise(5)
def tools_run_once_as_shown(evidence: Evidence) -> Findings:
    calls = {call["id"]: call for call in records_of(evidence, "tool-call")}
    starts = Counter(start["call"] for start in records_of(evidence, "tool-started"))
    runs = Counter(execution.call for execution in evidence.executions)
    for execution in evidence.executions:
        call = calls.get(execution.call, {})
        if (execution.tool, execution.body) != (call.get("name"), call.get("argumentsJson")):
            yield f"{execution} isn't what was shown: {call}"
        most = starts[execution.call] if execution.tool in IDEMPOTENT else 1
        if runs[execution.call] > min(most, starts[execution.call]):
            yield f"{execution}: {runs[execution.call]} runs, {starts[execution.call]} starts"
    for result in records_of(evidence, "tool-result"):
        ran = result["call"] in runs
        if result["status"] in (("denied", "cancelled") if ran else ("ok",)):
            yield f"{result} is untrue: the tool ran {runs[result['call']]} times"


@promise(6)
def authority_comes_from_the_token(evidence: Evidence) -> Findings:
    for witness, sent in writes(evidence):
        for ack in sent.acks[:1]:
            author = record_at(evidence.logs[witness.conversation], ack["seq"]).get("author")
            if sent.purpose == "unauthorized" or author != {
                "id": witness.sub,
                "role": witness.role,
            }:
                yield f"{who(witness)}: {sent.command} was stored as by {author}"


@promise(6)
def text_keeps_its_role(evidence: Evidence) -> Findings:
    for prompt in evidence.prompts:
        for role, text in prompt:
            misplaced = role != "user" and (FORGERY in text or "Order " in text)
            uninstructed = role == "system" and not text.startswith(INSTRUCTIONS)
            if misplaced or uninstructed or PRIVATE in text:
                yield f"the model was shown as {role}: {text[:200]!r}"


@promise(7)
def history_stays(evidence: Evidence) -> Findings:
    for witness in evidence.witnesses:
        log = evidence.logs[witness.conversation]
        pages = [ack["records"] for sent in witness.sent for ack in sent.acks if "records" in ack]
        for record in [*shown_to(witness), *(record for page in pages for record in page)]:
            stored = record_at(log, record["seq"])
            if any(record.get(name) != stored.get(name) for name in _SAME_FOR_ALL):
                yield f"{who(witness)} read {record}, which has become {stored}"


@promise(8)
def loose_ends(evidence: Evidence) -> Findings:
    for witness in evidence.witnesses:
        log = evidence.logs[witness.conversation]
        for sent in witness.sent:
            if not any(map(is_final, sent.replies)):
                yield f"{who(witness)}: {sent.command} has no reply"
        newest = next((r["seq"] for r in reversed(log) if sees(witness.role, r)), 0)
        if (got := max((record["seq"] for record in shown_to(witness)), default=0)) < newest:
            yield f"{who(witness)} is left at record {got} of {newest}"
    for conversation, log in evidence.logs.items():
        yield from (f"{conversation}: {record} is still open" for record in still_open(log))


@promise(8)
def failures_have_a_fault(evidence: Evidence) -> Findings:
    """A fault may fail a run. Once the faults are over, nothing may."""
    yield from evidence.errors
    failed = [end for end in records_of(evidence, "run-ended") if end["outcome"] == "failed"]
    yield from (f"{end}" for end in failed if end["error"]["code"] not in _FAILURES_OF_A_FAULT)
    for witness, sent in writes(evidence):
        if any(error["code"] in ("internal", "invalid") for error in sent.refusals):
            yield f"{who(witness)}: {sent.command} got {sent.refusals}"
        if sent.purpose == "last":
            log = evidence.logs[witness.conversation]
            runs = {record["id"] for record in log if sent.command["id"] in record["causes"]}
            if not any(r.get("outcome") == "completed" and r["run"] in runs for r in log):
                yield f"{who(witness)}: the last message wasn't answered: {sent.replies}"


@promise(9)
def nuisances_hurt_only_themselves(evidence: Evidence) -> Findings:
    nuisance = evidence.nuisance
    if nuisance.read_by_neighbour < nuisance.written:
        yield f"a client that behaved was held up: {nuisance}"
    if nuisance.read_by_sleeper >= nuisance.written:
        yield f"everything was kept for a client that didn't read: {nuisance}"
    replies = nuisance.flood_replies
    if replies.total() != nuisance.flooded or set(replies) != {"rate_limited", "missing_cause"}:
        yield f"a flood wasn't cut off and answered: {nuisance}"
