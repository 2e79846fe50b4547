import pytest

from loadtests.chaos.faults import ARCHIVE_FAULTS, FAULTS
from loadtests.chaos.running import run

KINDS_OF_FAULT = len(FAULTS + ARCHIVE_FAULTS) + 1  # The workload adds the death of a worker.


@pytest.mark.timeout(400)
async def test_the_promises_hold_through_each_kind_of_fault(tmp_path):
    report = await run(tmp_path, seed=1, faults=KINDS_OF_FAULT, every_s=1, conversations=3)
    assert not report.violations, "\n".join(report.lines())
    assert len(report.counts["faults"]) == KINDS_OF_FAULT
    assert report.counts["acknowledged commands"]["append-message"]
    assert report.counts["runs"]["completed"] >= 3
    assert report.counts["states compared"].total() >= 3
    assert report.counts["evictions"]
    assert report.counts["returns"]
    assert report.counts["archives compared"].total() >= 3
    assert report.counts["search results"]
    assert report.counts["recalls"]
    assert report.counts["turns with no archive"].total() == 4
