"""What a run found, and then how much it did, so that a quiet run can't pass for a good one."""

from collections import Counter
from collections.abc import Iterable, Iterator

from loadtests.chaos.checks import CHECKS
from loadtests.chaos.evidence import Evidence

_EXAMPLES = 3


def report(evidence: Evidence, found: dict[str, list[str]]) -> Iterator[str]:
    for check, promise in CHECKS.items():
        findings = found.get(check.__name__, [])
        yield f"promise {promise}  {check.__name__:<34}{len(findings) or 'ok'}"
        yield from (f"    {finding[:2000]}" for finding in findings[:_EXAMPLES])
    yield ""
    for name, tally in counts(evidence).items():
        parts = ", ".join(f"{part} {count:,}" for part, count in tally.most_common())
        yield f"{name:<22}{tally.total():>9,}  {parts}"
    yield f"{'seconds to rest':<22}{evidence.seconds_to_rest:>9,.0f}"
    yield f"{'violations':<22}{sum(map(len, found.values())):>9,}"


def counts(evidence: Evidence) -> dict[str, Counter[str]]:
    sent = [each for witness in evidence.witnesses for each in witness.sent]
    writes = [each for each in sent if each.command["type"] != "history"]
    connections = [each for witness in evidence.witnesses for each in witness.connections]
    records = [record for log in evidence.logs.values() for record in log]

    def of(kind: str, field: str) -> Iterable[str]:
        return (record[field] for record in records if record["kind"] == kind)

    tallies = {
        "faults": evidence.faults,
        "acknowledged commands": (each.command["type"] for each in writes if each.acks),
        "resent commands": (
            "unanswered" if each.tries > 1 else "acknowledged"
            for each in writes
            if each.tries > 1 or len(each.replies) > 1
        ),
        "errors": (reply["code"] for each in sent for reply in each.replies if "code" in reply),
        "subscriptions": (f"cursor {each.cursor}" for each in connections if each.frames),
        "frames": (frame["type"] for each in connections for frame in each.frames),
        "runs": of("run-ended", "outcome"),
        "released claims": of("run-released", "reason"),
        "answers": of("assistant-message", "status"),
        "waits": of("resume", "decision"),
        "tool executions": (execution.tool for execution in evidence.executions),
        "tool results": of("tool-result", "status"),
        "compactions": (*of("compaction-completed", "status"), *of("compaction-failed", "status")),
    }
    return {name: Counter(items) for name, items in tallies.items()}
