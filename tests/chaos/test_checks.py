"""Each check passes sound evidence, and fails once the evidence is corrupted."""

from dataclasses import replace

import pytest

from loadtests.chaos.checks import CHECKS, violations
from loadtests.chaos.evidence import FORGERY, INSTRUCTIONS, PRIVATE
from loadtests.chaos.report import report
from tests.chaos.story import OLGA, says, story


class Tampering:
    def __init__(self):
        self.evidence = story()
        self.log = self.evidence.logs["c"]
        self.ada, self.olga = self.evidence.witnesses
        self.before, self.after = (connection.frames for connection in self.ada.connections)
        self.executions = self.evidence.executions

    def change(self, name, /, **fields):
        next(record for record in self.log if record["id"] == name).update(fields)

    def add(self, kind, **fields):
        self.log.append({"id": "new", "seq": 13, "kind": kind, "causes": []} | fields)

    def reply(self, sent, **fields):
        kind = "error" if "code" in fields else "ack"
        sent.replies = [{"type": kind, "id": sent.command["id"], **fields}]

    def execute(self, **fields):
        self.executions[0] = replace(self.executions[0], **fields)

    def rerun_idempotent(self):
        self.change("call", name="look")
        self.execute(tool="look")
        self.executions *= 2

    def prompt(self, role, text):
        self.evidence.prompts.append([(role, text)])

    def nuisance(self, **fields):
        self.evidence.nuisance = replace(self.evidence.nuisance, **fields)


CORRUPTIONS = {
    "acknowledged_is_stored": {
        "lost": lambda t: t.change("hello", id="other"),
        "altered": lambda t: t.change("ask", content=says("Pay twice")),
        "past the end": lambda t: t.reply(t.olga.sent[0], seq=99),
    },
    "shown_is_stored": {
        "a record": lambda t: t.log.pop(),
        "a token": lambda t: t.change("answer", content=says("0.0 "), status="interrupted"),
        "a token twice": lambda t: t.after.insert(1, t.before[-1]),
        "a token skipped": lambda t: t.after.pop(0),
    },
    "answers_are_the_models": {
        "cut and complete": lambda t: t.change("answer", content=says("0.0 ")),
        "garbled": lambda t: t.change("answer", content=says("0.0 0.0 "), status="cancelled"),
    },
    "causes_come_first": {
        "a later cause": lambda t: t.change("hello", causes=["ask"]),
        "a wrong number": lambda t: t.change("note", seq=4),
    },
    "a_socket_keeps_its_order": {"swapped": lambda t: t.ada.sent.reverse()},
    "nothing_is_skipped_or_repeated": {
        "a gap": lambda t: t.after.pop(2),
        "no beginning": lambda t: t.before.pop(1),
        "a repeat": lambda t: t.after.insert(0, t.before[-2]),
        "a hidden record": lambda t: t.before.append({"type": "record", "record": t.log[4]}),
    },
    "resets_come_when_due": {
        "none for a forged cursor": lambda t: setattr(t.ada.connections[1], "cursor", "forged"),
        "one for no reason": lambda t: t.after.append(t.before[0]),
    },
    "commands_take_effect_once": {
        "stored twice": lambda t: t.add("note", id="note"),
        "another ack": lambda t: t.ada.sent[0].replies[1].update(seq=3),
        "refused and stored": lambda t: t.reply(t.olga.sent[0], code="busy"),
    },
    "a_reused_id_is_refused": {"acknowledged": lambda t: t.reply(t.ada.sent[2], seq=2)},
    "waits_end_once": {
        "two endings": lambda t: t.add("resume", wait="wait", decision="deny"),
        "two winners": lambda t: t.reply(t.olga.sent[2], seq=9, closed=True),
        "the wrong winner": lambda t: t.olga.sent[2].replies[0].update(resume={"id": "no"}),
    },
    "gated_tools_wait_for_approval": {
        "denied": lambda t: t.change("yes", decision="deny"),
        "early": lambda t: t.execute(at=0),
        "no quorum": lambda t: t.change("wait", quorum=2),
        "no wait": lambda t: t.change("wait", call="other"),
    },
    "tools_run_once_as_shown": {
        "twice": lambda t: (t.executions.extend(t.executions), t.add("tool-started", call="call")),
        "other digits": lambda t: t.execute(body='{"euros": 1}'),
        "unrecorded": lambda t: t.change("start", call="other"),
        "idempotent, unrecorded": Tampering.rerun_idempotent,
        "said not to have run": lambda t: t.change("result", status="cancelled"),
        "said to have run": lambda t: t.executions.clear(),
    },
    "authority_comes_from_the_token": {
        "another author": lambda t: t.change("hello", author=OLGA),
        "a user's approval": lambda t: t.reply(t.ada.sent[3], seq=2),
    },
    "text_keeps_its_role": {
        "as instructions": lambda t: t.prompt("system", INSTRUCTIONS + FORGERY),
        "as an answer": lambda t: t.prompt("assistant", FORGERY),
        "no instructions": lambda t: t.prompt("system", ""),
        "a note": lambda t: t.prompt("user", PRIVATE),
    },
    "history_stays": {
        "rewritten": lambda t: t.change("note", content=says("")),
        "a page": lambda t: t.ada.sent[4].replies[0]["records"][1].update(content=says("")),
    },
    "loose_ends": {
        "a command": lambda t: t.reply(t.olga.sent[0], code="unavailable"),
        "a client": lambda t: t.after.pop(),
        "a message": lambda t: t.change("hello", answer=True),
        "a run": lambda t: t.change("end", run="other"),
        "a call": lambda t: t.change("result", call="other"),
        "a wait": lambda t: t.change("yes", wait="other"),
        "a compaction": lambda t: t.change("note", kind="compaction-started", compaction="k"),
    },
    "failures_have_a_fault": {
        "a logged error": lambda t: t.evidence.errors.append("task_failed"),
        "a crashed run": lambda t: t.add(
            "run-ended", run="r", outcome="failed", error={"code": "internal"}
        ),
        "a crashed command": lambda t: t.reply(t.olga.sent[2], code="internal"),
        "the last run": lambda t: t.change("end", outcome="failed", error={"code": "lease_lapsed"}),
    },
    "nuisances_hurt_only_themselves": {
        "a neighbour waits": lambda t: t.nuisance(read_by_neighbour=8),
        "no bound on a backlog": lambda t: t.nuisance(read_by_sleeper=9),
        "no bound on a queue": lambda t: t.evidence.nuisance.flood_replies.update(ack=1),
        "no bound on a hold": lambda t: t.nuisance(flooded=6),
    },
}


def test_sound_evidence_passes():
    assert violations(story()) == {}


def test_every_promise_has_a_check_and_every_check_a_corruption():
    assert set(CHECKS.values()) == set(range(1, 10))
    assert {check.__name__ for check in CHECKS} == set(CORRUPTIONS)


@pytest.mark.parametrize(
    ("check", "corruption"), [(check, name) for check in CORRUPTIONS for name in CORRUPTIONS[check]]
)
def test_a_check_fails_on_corrupted_evidence(check, corruption):
    tampering = Tampering()
    CORRUPTIONS[check][corruption](tampering)
    assert check in violations(tampering.evidence)


def test_the_report_names_a_violation_and_ends_with_the_counts():
    evidence = story()
    evidence.executions[0].at = 0
    lines = [" ".join(line.split()) for line in report(evidence, violations(evidence))]
    assert "promise 5 gated_tools_wait_for_approval 1" in lines
    assert "acknowledged commands 4 append-message 1, send-message 1, add-note 1, resume 1" in lines
    assert lines[-1] == "violations 1"
