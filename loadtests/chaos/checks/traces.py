"""What a collector gets. Only the simulation has one. A lost reply of the store may cost a span."""

from collections import Counter
from collections.abc import Iterator

import orjson

from loadtests.chaos.evidence import MARKER, Evidence, Json, traceparent_of
from loadtests.chaos.queries import frames_of
from talkway_protocol.traces import Trace


def spans_follow_the_log(evidence: Evidence) -> Iterator[str]:
    """After a failover, a span may have been ended twice, and in two ways."""
    if evidence.losses:
        return
    for span, times in Counter(each["span"] for each in evidence.spans).items():
        if times > 1:
            yield f"the span {span} was sent {times} times"
    by_id = {record["id"]: record for record in evidence.log}
    ends = {record["run"]: record for record in evidence.log if record["kind"] == "run-ended"}
    runs = {s["talkway.run.id"]: s for s in evidence.spans if s["name"].startswith("invoke_agent")}
    for run in runs.keys() & ends.keys():
        span, caller = runs[run], _caller_of(by_id[run], by_id)
        if span["talkway.outcome"] != ends[run]["outcome"]:
            yield f"{span} stands for {ends[run]}"
        if caller and (span["trace"], span["parent"]) != (caller.id, caller.span):
            yield f"{span} was asked for under {caller.traceparent}"
    for span in evidence.spans:
        wait = by_id.get(span.get("talkway.wait.id"))
        run = wait and runs.get(wait["run"])
        if run and (span["trace"], span["parent"]) != (run["trace"], run["span"]):
            yield f"{span} isn't under {run}"


def traces_keep_to_themselves(evidence: Evidence) -> Iterator[str]:
    """No text gets into a span, and no trace to a user."""
    if found := MARKER.search(orjson.dumps(evidence.spans).decode()):
        yield f"a span has {found[0]}"
    for witness in evidence.witnesses:
        if witness.role == "user" and b'"trace":' in orjson.dumps(frames_of(witness)):
            yield f"{witness.sub} was shown a trace"


def _caller_of(run: Json, by_id: dict[str, Json]) -> Trace | None:
    """Of the command that asked for it. The workers' own commands have none."""
    request = run if "supersedes" in run else by_id[run["causes"][0]]
    is_clients = request["kind"] != "resume" and request["author"]["role"] != "agent"
    return Trace.parse(traceparent_of(request["id"])) if is_clients else None
