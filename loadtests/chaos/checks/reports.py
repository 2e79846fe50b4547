"""What tools say beside their results: their progress and their sources."""

from collections.abc import Iterator

import orjson

from loadtests.chaos.evidence import PROGRESS, Evidence, Json, sources_of, text_of
from loadtests.chaos.queries import (
    Identity,
    confirmed,
    frames_of,
    histories,
    identity,
    shown_to,
    unerased,
)


def progress_is_not_kept(evidence: Evidence) -> Iterator[str]:
    places = {"a log": histories(evidence), "a model's input": evidence.prompts}
    for place, held in (places | evidence.copies.texts).items():
        if PROGRESS.encode() in orjson.dumps(held):
            yield f"{place} has a tool's progress"


def progress_follows_its_call(evidence: Evidence) -> Iterator[str]:
    """Only while the client's own records show it running, and to those who may see its result."""
    running = _running_after(evidence)
    visible = {call["id"] for call in confirmed(evidence, "tool-call") if call.get("visible")}
    for witness in evidence.witnesses:
        calls: frozenset[str] = frozenset()
        for frame in frames_of(witness):
            if frame["type"] == "record":
                calls = running.get(identity(frame["record"]), frozenset())
            elif frame["type"] == "progress":
                is_allowed = witness.role != "user" or frame["call"] in visible
                if not (is_allowed and frame["call"] in calls and frame["call"] in frame["text"]):
                    yield f"{witness.sub} got {frame}, while {sorted(calls)} ran"


def _running_after(evidence: Evidence) -> dict[Identity, frozenset[str]]:
    running = {}
    for log in histories(evidence):
        calls: frozenset[str] = frozenset()
        for record in log:
            match record["kind"]:
                case "tool-started":
                    calls |= {record["call"]}
                case "tool-result":
                    calls -= {record["call"]}
                case "run-released" | "run-ended":
                    calls = frozenset()
            running[identity(record)] = calls
    return running


def sources_are_the_tools(evidence: Evidence) -> Iterator[str]:
    """An answer has all that its run's tools have cited since the last, and nothing else."""
    # With an archive, a failover can lose a redaction and leave its erasure.
    still_erased = {record["id"] for loss in evidence.losses for record in loss.still_erased}
    for history in histories(evidence):
        log = unerased(evidence, history)
        erased = {record["record"] for record in log if record["kind"] == "redaction"}
        erased |= still_erased
        with_calls = {record["causes"][0] for record in log if record["kind"] == "tool-call"}
        cited: dict[str, list[str]] = {}
        for record in log:
            if record["kind"] == "run-started":
                cited = {}
            elif record["kind"] == "redaction":
                cited.pop(record["record"], None)
            elif record["kind"] == "tool-result" and record["status"] == "ok":
                cited[record["id"]] = urls = sources_of(record)
                if "redacted" not in record and urls not in evidence.cited.get(
                    record["call"], [[]]
                ):
                    yield f"{record} hasn't the sources that its tool cited"
            elif record["kind"] == "assistant-message":
                is_answer = record["status"] != "interrupted" and record["id"] not in with_calls
                is_answer = is_answer and ("redacted" in record or bool(text_of(record).strip()))
                due = [url for urls in cited.values() for url in urls] if is_answer else []
                if erased.isdisjoint([record["id"], *cited]) and sources_of(record) != due:
                    yield f"{record} should have the sources {due}"
                cited = {} if is_answer else cited
    for witness in (each for each in evidence.witnesses if each.role == "user"):
        for result in (r for r in shown_to(witness) if r.get("sources") and not r.get("visible")):
            yield f"{witness.sub} was shown the sources of {result}"


def sources_go_with_their_result(evidence: Evidence) -> Iterator[str]:
    erased = {record["record"] for record in evidence.log if record["kind"] == "redaction"}
    for record in filter(sources_of, evidence.log):
        if erased.intersection(_results_behind(record)):
            yield f"{record} still has sources after a redaction"


def _results_behind(record: Json) -> list[str]:
    return record["causes"][1:] if record["kind"] == "assistant-message" else [record["id"]]
