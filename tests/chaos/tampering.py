"""Ways to change the story's evidence."""

from dataclasses import replace

from loadtests.chaos.evidence import Loss
from tests.chaos.story import ADA, HUB, log, record, says, story


class Tampering:
    def __init__(self):
        self.evidence = story()
        self.log = self.evidence.log
        self.ada, self.olga = self.evidence.witnesses
        self.before, self.after = (connection.frames for connection in self.ada.connections)
        self.executions = self.evidence.executions
        self.copies, self.deletion = self.evidence.copies, self.evidence.deletion
        [self.sample] = self.evidence.samples

    def change(self, name, /, **fields):
        next(each for each in self.log if each["id"] == name).update(fields)

    def add(self, kind, **fields):
        self.log.append(record(len(self.log) + 1, "new", kind, HUB) | fields)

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

    def edit_after(self, seq):
        """The log ends there, in an edit of the question."""
        del self.log[seq:]
        self.add("user-message", content=says("Pay less"), answer=True, supersedes="ask")

    def regenerate_over_a_message(self):
        self.add("operator-message", id="reply", content=says("On its way"))
        self.add("run-started", agent="default", principal=ADA, supersedes="run")

    def lose(self, name, kind, kept, **fields):
        """A failover took one record after the first `kept`. Returns its frame."""
        gone = record(kept + 1, name, kind, ADA, **fields) | {"at": "2029-01-01T00:00:00Z"}
        self.evidence.losses.append(Loss([*log()[:kept], gone], kept))
        return {"type": "record", "record": gone}

    def show_a_lost_record(self):
        self.after.insert(-1, self.lose("gone", "handover", 15))

    def reset_after_the_lost_record(self):
        self.show_a_lost_record()
        self.after.insert(-1, {"type": "reset", "more": True})

    def lose_a_token(self, claim):
        self.evidence.losses.append(Loss(log()[:6], 6, claims=[claim]))
        self.change("answer", content=says("0.0 "), status="interrupted")

    def redact_leaving(self, name, text):
        self.add("redaction", record=name)
        self.copies.seq, self.copies.texts = len(self.log), {"the store": text}

    def repeat_in_a_checkpoint(self, marker, run_started_at):
        self.log[run_started_at - 1] |= {"kind": "run-started", "id": "other"}
        self.add("run-released", run="other", checkpoint=marker)
        self.copies.texts["the store"] += marker
