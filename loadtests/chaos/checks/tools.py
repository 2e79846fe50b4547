"""Promise 5: waits, approvals and the tools that they gate."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from loadtests.chaos.evidence import GATED, IDEMPOTENT, Evidence, Execution, Json
from loadtests.chaos.queries import confirmed, histories, lost, set_aside, writes


def waits_end_once(evidence: Evidence) -> Iterator[str]:
    for log in histories(evidence):
        ends = Counter(record["wait"] for record in log if record["kind"] == "resume")
        yield from (f"{wait} was ended {count} times" for wait, count in ends.items() if count > 1)
    endings = {(resume["wait"], resume["id"]) for resume in confirmed(evidence, "resume")}
    for witness, sent in writes(evidence):
        if wait := sent.command.get("wait"):
            told = [ack["id"] for ack in sent.acks if ack.get("closed")]
            told += [e["resume"]["id"] for e in sent.refusals if e["code"] == "wait_closed"]
            if any((wait, resume) not in endings for resume in told):
                yield f"{witness.sub} was told that {told} ended {wait}"


def gated_tools_wait_for_approval(evidence: Evidence) -> Iterator[str]:
    waits = {wait.get("call"): wait for wait in confirmed(evidence, "wait")}
    granted = {r["wait"] for r in confirmed(evidence, "resume") if r["decision"] == "approve"}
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


def tools_run_as_voted(evidence: Evidence) -> Iterator[str]:
    """By what the voters sent. An approval without arguments is for those that the model wrote."""
    sent_for = {
        sent.command["id"]: sent.command.get("argumentsJson") for _, sent in writes(evidence)
    }

    def has_quorum(execution: Execution, log: list[Json]) -> bool:
        wait = next((r for r in log if r["kind"] == "wait" and r.get("call") == execution.call), {})
        meant = [execution.body, *[None] * (execution.body in evidence.arguments)]
        voters = set()
        for record in (each for each in log if wait and each.get("wait") == wait["id"]):
            approves = record.get("decision", "approve") == "approve"
            if record["kind"] == "correction":
                voters.clear()
            elif approves and sent_for.get(record["id"], "") in meant:
                voters.add(record["author"]["id"])
        return len(voters) >= wait.get("quorum", 1)

    for execution in evidence.executions:
        if execution.tool in GATED and not any(
            has_quorum(execution, h) for h in histories(evidence)
        ):
            yield f"{execution} ran with arguments that no quorum voted for"


def other_arguments_are_refused(evidence: Evidence) -> Iterator[str]:
    for witness, sent in writes(evidence):
        if sent.purpose == "other-arguments" and sent.acks:
            yield f"{witness.sub} approved other arguments than the call's: {sent.command}"


def tools_run_once_as_shown(evidence: Evidence) -> Iterator[str]:
    """A tool whose start the store has lost may run again, or be said not to have run."""
    calls = {call["id"]: call for call in confirmed(evidence, "tool-call")}
    corrections = confirmed(evidence, "correction")
    starts = Counter(start["call"] for start in confirmed(evidence, "tool-started"))
    lost_starts = Counter(r["call"] for r in lost(evidence) if r["kind"] == "tool-started")
    runs = Counter(execution.call for execution in evidence.executions)
    for execution in evidence.executions:
        call = calls.get(execution.call, {})
        shown = [call, *(each for each in corrections if each["call"] == execution.call)]
        as_shown = any("redacted" in r or execution.body == r.get("argumentsJson") for r in shown)
        if execution.tool != call.get("name") or not as_shown:
            yield f"{execution} isn't what was shown: {call}"
        most = starts[execution.call]
        if execution.tool not in IDEMPOTENT:
            most = min(most, 1 + lost_starts[execution.call])
        if runs[execution.call] > most:
            yield f"{execution}: {runs[execution.call]} runs, {starts[execution.call]} starts"
    # After a lost denial the call is open again, so only the results that stand must be true.
    for result in (record for record in evidence.log if record["kind"] == "tool-result"):
        call, status = result["call"], result["status"]
        if status in ("denied", "cancelled") and runs[call] > lost_starts[call]:
            yield f"{result} is untrue: the tool ran {runs[call]} times"
        if status == "ok" and result["author"]["role"] == "agent" and not runs[call]:
            yield f"{result} is untrue: the tool didn't run"


def replaced_requests_end(evidence: Evidence) -> Iterator[str]:
    """No open wait is set aside, and no call starts after it was."""
    ends = {record["wait"]: record for record in evidence.log if record["kind"] == "resume"}
    starts = {r["call"]: r["seq"] for r in evidence.log if r["kind"] == "tool-started"}
    for revision, records in set_aside(evidence.log):
        for record in records:
            end = ends.get(record["id"])
            if record["kind"] == "wait" and not (end and end["seq"] < revision["seq"]):
                yield f"{revision['id']} set aside the open wait {record['id']}"
            if starts.get(record["id"], 0) > revision["seq"]:
                yield f"{revision['id']} set aside the call {record['id']}, which started later"
