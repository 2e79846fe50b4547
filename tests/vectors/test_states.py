import json
from itertools import pairwise

import pytest

from harness import node
from talkway_protocol.state import RUN_LIFECYCLE
from tests.vectors.states import ACTORS, EMPTY, WRITTEN, follow, frames_of, generated_frames


def outline(state):
    """As the written vectors give it."""
    brief = {name: value for name, value in state.items() if value != EMPTY.get(name)}
    for name in brief.keys() & {"waits", "calls", "votes", "corrections"}:
        brief[name] = [record["id"] for record in brief[name]]
    if settings := brief.get("settings"):
        brief["settings"] = {k: v for k, v in settings.items() if v != EMPTY["settings"].get(k)}
    return brief


def written_frames(vector):
    return frames_of(vector["log"], vector.get("joinsAfter", 0))


async def follow_in_javascript(streams):
    given = json.dumps({"streams": streams, "actors": ACTORS})
    return json.loads(await node.run("node", node.ROOT / "tests/web/js/fold.mjs", stdin=given))


@pytest.mark.parametrize("vector", WRITTEN, ids=lambda vector: vector["name"])
def test_the_python_state_is_the_written_one(vector):
    assert outline(follow(written_frames(vector))[-1]["state"]) == vector["state"]


async def test_the_javascript_states_are_the_written_ones():
    followed = await follow_in_javascript([written_frames(vector) for vector in WRITTEN])

    for vector, steps in zip(WRITTEN, followed, strict=True):
        assert outline(steps[-1]["state"]) == vector["state"], vector["name"]


async def test_the_javascript_state_equals_the_python_one_after_each_frame():
    streams = [generated_frames(seed) for seed in range(80)]

    followed = await follow_in_javascript(streams)

    moves = set()
    for seed, (frames, steps) in enumerate(zip(streams, followed, strict=True)):
        for frame, step, expected in zip(frames, steps, follow(frames), strict=True):
            assert step == expected, (seed, frame)
        moves |= set(pairwise((step["state"]["run"] or {}).get("status") for step in steps))
    assert moves >= {(old, new) for old, row in RUN_LIFECYCLE.items() for new in row.values()}
