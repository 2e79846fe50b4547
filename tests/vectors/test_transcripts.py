import json

import pytest

from harness import node
from tests.vectors.transcripts import WRITTEN, all_logs, log_of, project


def outline(entries):
    """Such as `a(c1 ~c2)`: two records under `a`, of which the second is redacted."""
    return " ".join(
        "~" * entry["record"].get("redacted", False)
        + entry["record"]["id"]
        + (f"({outline(entry['children'])})" if entry["children"] else "")
        for entry in entries
    )


def flat(entries):
    for entry in entries:
        yield entry["record"]["id"], entry["record"]
        yield from flat(entry["children"])


@pytest.mark.parametrize("vector", WRITTEN, ids=lambda vector: vector["name"])
def test_the_python_transcript_is_the_written_one(vector):
    transcript = project(log_of(vector["log"]))

    assert outline(transcript["entries"]) == vector["entries"]
    assert outline(transcript["superseded"]) == vector["superseded"]
    held = dict(flat(transcript["entries"] + transcript["superseded"]))
    for place, value in vector.get("fields", {}).items():
        record, field = place.split(".")
        assert held[record].get(field) == value, place


async def test_the_javascript_transcript_equals_the_python_one_however_it_was_paged():
    logs = all_logs()

    output = await node.run("node", node.ROOT / "tests/web/js/project.mjs", stdin=json.dumps(logs))

    for log, (at_once, paged) in zip(logs, json.loads(output), strict=True):
        assert at_once == paged == project(log)
