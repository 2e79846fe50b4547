"""What a run found, and then how much it did, so that a quiet run can't pass for a good one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import orjson

from loadtests.chaos.checks import CHECKS, violations
from loadtests.chaos.evidence import BUILT_IN, MASK, VISITOR, Evidence, Json, sources_of
from loadtests.chaos.queries import (
    confirmed,
    displacement,
    frames_of,
    lost,
    record_at,
    still_open,
    writes,
)
from loadtests.chaos.quotes import lookups_in, seqs_in

_EXAMPLES = 3
_OVERTAKEN = "sent a new message"
"""In the result of a call that a steering message cancelled."""
_INDEX_DOWN = "can't be searched"
_WORKERS_COMMANDS = {
    "run-claimed": "claim-run",
    "assistant-message": "finish-message",
    "tool-started": "start-tool",
    "tool-result": "report-result",
    "wait": "open-wait",
    "notice": "post-notice",
    "handover": "hand-over",
    "run-released": "release-run",
    "run-ended": "end-run",
}
"""By the kind of record that each stores."""
_RETURNS = {"user-message": "a message", "redaction": "a redaction", "resume": "a decision"}


class Report:
    """It keeps sums and a few examples, so a long run needs no more memory than a short one."""

    def __init__(self) -> None:
        self.violations = Counter[str]()
        """By the name of the check."""
        self.examples: defaultdict[str, list[str]] = defaultdict(list)
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.digest = ""
        """Of all that was stored, sent, shown, run and asked of the model."""

    def add(self, evidence: Evidence) -> None:
        for check, findings in violations(evidence).items():
            self.violations[check] += len(findings)
            self._keep(check, [f"{evidence.name}: {findings[0][:2000]}"])
        for name, items in _counted(evidence).items():
            self.counts[name].update(items)
        self._chain(
            orjson.dumps([evidence.log, evidence.witnesses, evidence.executions, evidence.prompts])
            + orjson.dumps([evidence.evictions, evidence.searches, evidence.outages])
        )

    def merge(self, other: "Report") -> None:
        self.violations += other.violations
        for check, examples in other.examples.items():
            self._keep(check, examples)
        for name, tally in other.counts.items():
            self.counts[name] += tally
        self._chain(other.digest.encode())

    def lines(self) -> Iterator[str]:
        for check, promise in CHECKS.items():
            name = check.__name__
            yield f"promise {promise}  {name:<34}{self.violations[name] or 'ok'}"
            yield from (f"    {example}" for example in self.examples.get(name, ()))
        yield ""
        for name, tally in self.counts.items():
            parts = ", ".join(f"{part} {count:,}" for part, count in tally.most_common())
            yield f"{name:<22}{tally.total():>9,}  {parts}"
        yield f"{'violations':<22}{self.violations.total():>9,}"

    def _keep(self, check: str, examples: list[str]) -> None:
        self.examples[check] = (self.examples[check] + examples)[:_EXAMPLES]

    def _chain(self, data: bytes) -> None:
        self.digest = hashlib.sha256(self.digest.encode() + data).hexdigest()[:32]


def _counted(evidence: Evidence) -> dict[str, Iterable[str]]:
    sent = [each for _, each in writes(evidence)]
    connections = [each for witness in evidence.witnesses for each in witness.connections]
    by_kind = defaultdict(list)
    for record in evidence.log:
        by_kind[record["kind"]].append(record)
    replacements = {record.get("replacement") for record in by_kind["message-withdrawn"]}
    by_workers = list(filter(None, map(_workers_command, confirmed(evidence))))

    def of(kind: str, field: str) -> Iterable[str]:
        return (record[field] for record in by_kind[kind])

    return {
        "commands": [each.command["type"] for each in sent] + by_workers,
        "acknowledged commands": [each.command["type"] for each in sent if each.acks] + by_workers,
        "resent commands": (
            "acknowledged" if len(each.acks) > 1 else "unanswered"
            for each in sent
            if each.tries > 1 or len(each.replies) > 1
        ),
        "spans": (span["name"].partition(" ")[0] for span in evidence.spans),
        "errors": (reply["code"] for each in sent for reply in each.replies if "code" in reply),
        "deleted conversations": of("conversation-created", "agent") if evidence.deletion else (),
        "subscriptions": (f"cursor {each.cursor}" for each in connections if each.frames),
        "frames": (frame["type"] for each in evidence.witnesses for frame in frames_of(each)),
        "runs": of("run-ended", "outcome"),
        "failed runs": (end["error"]["code"] for end in by_kind["run-ended"] if "error" in end),
        "models": of("model-call", "model"),
        "workers": (
            f"{claim['author']['id']} for {evidence.tenant}" for claim in by_kind["run-claimed"]
        ),
        "handovers": map(_kind_of_handover, by_kind["handover"]),
        "released claims": of("run-released", "reason"),
        "answers": of("assistant-message", "status"),
        "edits": (
            "with a file" if len(record["content"]) > 1 else "without"
            for record in by_kind["user-message"]
            if "supersedes" in record or record["id"] in replacements
        ),
        "steering": _fates_of_steering(evidence),
        "withdrawals": (
            "edited" if "replacement" in record else "withdrawn"
            for record in by_kind["message-withdrawn"]
        ),
        "notices": (
            f"{notice['author']['role']}{', for an answer' * notice['answer']}"
            for notice in by_kind["notice"]
        ),
        "progress": (
            f"to {witness.role}"
            for witness in evidence.witnesses
            for frame in frames_of(witness)
            if frame["type"] == "progress"
        ),
        "answers with sources": (
            "kept" if sources_of(answer) else "erased"
            for answer in by_kind["assistant-message"]
            if answer["causes"][1:]
        ),
        "waits": map(_kind_of_wait, by_kind["wait"]),
        "decisions": of("resume", "decision"),
        "tool executions": (execution.tool for execution in evidence.executions),
        "corrected executions": (
            each.tool for each in evidence.executions if each.body not in evidence.arguments
        ),
        "hooked records": (
            record["kind"] for record in evidence.log if MASK.encode() in orjson.dumps(record)
        ),
        "visitors": (
            "displaced" if displacement(evidence.log, VISITOR) else "still the owner"
            for witness in evidence.witnesses
            if witness.sub == VISITOR
        ),
        "counters compared": (
            *(
                name.partition("/")[0]
                for name in (evidence.spent.counters if evidence.spent else ())
            ),
            *("usage" for _ in (evidence.usage.counted if evidence.usage else ())),
        ),
        "tool results": (
            "overtaken" if _OVERTAKEN in result.get("resultJson", "") else result["status"]
            for result in by_kind["tool-result"]
        ),
        "compactions": [*of("compaction-completed", "kind"), *of("compaction-failed", "kind")],
        "erased records": (record["kind"] for record in evidence.log if "redacted" in record),
        "lost records": (record["kind"] for record in lost(evidence)),
        "evictions": (_state_at(evidence.log, newest) for newest in evidence.evictions),
        "returns": _returns(evidence),
        "undone by failovers": (move for loss in evidence.losses for move in loss.moves),
        "searches": (search.occasion for search in evidence.searches),
        "search results": (f"for {s.role}" for s in evidence.searches for _ in s.results),
        "recalls": (
            worker for record, worker in _with_workers(evidence.log) if "recalled" in record
        ),
        "recalled records": (
            record_at(evidence.log, seq)["kind"]
            for call in by_kind["model-call"]
            for seq in seqs_in(call.get("recalled", []))
        ),
        "lookups": _fates_of_lookups(evidence.log),
        "turns with no archive": (f"{each.kind} for {each.agent}" for each in evidence.outages),
        "archives compared": ("logs" for _ in filter(None, [evidence.archived])),
        "states compared": (
            "with a run" if s.at_gateway["run"] else "idle" for s in evidence.samples
        ),
    }


def _fates_of_steering(evidence: Evidence) -> Iterator[str]:
    """Of each message that was stored with `steers`, or sent for that."""
    asked = {s.command["id"] for _, s in writes(evidence) if s.command.get("whenBusy") == "steer"}
    fates = {}
    for record, worker in _with_workers(evidence.log):
        match record["kind"]:
            case "user-message" if record.get("steers"):
                fates[record["id"]] = "left for the next run"
            case "user-message" if record["id"] in asked and "during" in record:
                yield "only queued"
            case "message-withdrawn" if record["message"] in fates:
                fates[record["message"]] = "withdrawn or edited"
            case "run-steered":
                fates |= dict.fromkeys(record["causes"], f"taken by {worker}")
    yield from fates.values()


def _fates_of_lookups(log: list[Json]) -> Iterator[str]:
    workers = {record["id"]: worker for record, worker in _with_workers(log)}
    redacted = {record["record"] for record in log if record["kind"] == "redaction"}
    for result in lookups_in(log):
        quoted = result["causes"][1:]
        if result["status"] != "ok":
            yield "index down" if _INDEX_DOWN in result.get("resultJson", "") else "not run"
        elif not redacted.isdisjoint(quoted):
            yield "erased with a source"
        else:
            yield f"found for {workers[result['id']]}" if quoted else "found nothing"


def _with_workers(log: list[Json]) -> Iterator[tuple[Json, str]]:
    """Each record, with the kind of worker that claimed a run last."""
    worker = ""
    for record in log:
        if record["kind"] == "run-claimed":
            worker = "built-in" if record["author"]["id"] == BUILT_IN else "own"
        yield record, worker


def _state_at(log: list[Json], newest: Json) -> str:
    opened = still_open(log[: newest["seq"]])
    if any(record.get("reason") == "approval" for record in opened):
        return "with an open approval"
    return "with something else open" if opened else "idle"


def _returns(evidence: Evidence) -> Iterator[str]:
    """The first write after each eviction."""
    for newest in evidence.evictions:
        if record := record_at(evidence.log, newest["seq"] + 1):
            is_expiry = record.get("decision") == "expired"
            yield "an expiry" if is_expiry else _RETURNS.get(record["kind"], "another write")
        elif evidence.deletion:
            yield "the deletion"


def _workers_command(record: Json) -> str | None:
    """The hub signs the rest of a draft with its worker's name, but no command stored that."""
    is_rest = record["kind"] == "assistant-message" and record["status"] != "complete"
    by_worker = record["author"]["role"] == "agent" and not is_rest
    if record["kind"] == "handover" and "call" in record:  # It came with a `finish-message`.
        return None
    return _WORKERS_COMMANDS.get(record["kind"]) if by_worker else None


def _kind_of_handover(handover: Json) -> str:
    is_workers = handover["author"]["role"] == "agent"
    by = "a model" if "call" in handover else "a worker" if is_workers else "staff"
    to = "an agent" if "agent" in handover else "a person" if handover["to"] == "human" else "back"
    return f"{by}: {to}"


def _kind_of_wait(wait: Json) -> str:
    return (
        "quorum" if wait["quorum"] > 1 else wait["reason"] if wait["blocking"] else "non-blocking"
    )
