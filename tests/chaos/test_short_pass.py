import pytest

from loadtests.chaos.checks import violations
from loadtests.chaos.faults import FAULTS
from loadtests.chaos.report import counts, report
from loadtests.chaos.running import run


@pytest.mark.timeout(400)
async def test_the_promises_hold_through_each_kind_of_fault(tmp_path):
    evidence = await run(tmp_path, seed=1, faults=len(FAULTS), every_s=1, conversations=3)
    found = violations(evidence)
    assert not found, "\n".join(report(evidence, found))
    tallies = counts(evidence)
    assert len(tallies["faults"]) == len(FAULTS)
    assert tallies["acknowledged commands"]["append-message"]
    assert tallies["runs"]["completed"] >= 3
