"""Ways to change the story's evidence."""

from dataclasses import replace

from loadtests.chaos.evidence import (
    BUDGET,
    PROGRESS,
    STRANGER,
    VISITOR,
    Connection,
    Loss,
    Search,
    Witness,
)
from tests.chaos.story import (
    ADA,
    CORRECTED,
    HUB,
    OLGA,
    PAGE,
    STEERING,
    WORKER,
    found,
    log,
    record,
    says,
    sent,
    story,
)

OMAR = {"id": "omar", "role": "operator"}


class Tampering:
    def __init__(self):
        self.evidence = story()
        self.log = self.evidence.log
        self.ada, self.olga = self.evidence.witnesses
        self.before, self.after = (connection.frames for connection in self.ada.connections)
        self.executions = self.evidence.executions
        self.copies, self.deletion = self.evidence.copies, self.evidence.deletion
        self.archived, self.searches = self.evidence.archived, self.evidence.searches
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
        self.after.insert(-1, self.lose("gone", "handover", 15, to="agent"))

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
        self.log[run_started_at - 1] |= {
            "kind": "run-started",
            "id": "other",
            "agent": "default",
            "principal": ADA,
        }
        self.add("run-released", run="other", checkpoint=marker)
        self.copies.texts["the store"] += marker

    def insert(self, before, kind, author, **fields):
        place = next(n for n, each in enumerate(self.log) if each["id"] == before)
        self.log.insert(place, record(0, "new", kind, author) | fields)
        for seq, each in enumerate(self.log, 1):
            each["seq"] = seq

    def correct(self, *, approved=CORRECTED):
        """The tool runs with a correction, and `olga` has approved these arguments."""
        self.insert("yes", "correction", OLGA, wait="wait", call="call", argumentsJson=CORRECTED)
        self.olga.sent[1].command["argumentsJson"] = approved
        self.execute(body=CORRECTED)

    def correct_with_a_vote(self, before, approved):
        """It takes two, and `omar` votes before the correction or before the last approval."""
        self.correct()
        self.change("wait", quorum=2)
        self.insert(before, "vote", OMAR, id="vote", wait="wait")
        vote = sent("resume", "vote", wait="wait", decision="approve", argumentsJson=approved)
        self.evidence.witnesses.append(Witness("omar", "operator", False, sent=[vote]))

    def steer(self, before, author=ADA):
        fields = {"content": says(STEERING), "answer": True, "during": "run", "steers": True}
        self.insert(before, "user-message", author, id="steer", **fields)
        self.ada.sent.append(sent("send-message", "steer", content=says(STEERING)))

    def take(self, before, *, read=True):
        self.steer(before)
        self.insert(before, "run-steered", HUB, id="taking", run="run", causes=["steer"])
        self.evidence.read_for["0.0"] += [("user", STEERING)] * read

    def withdraw(self, before):
        self.steer(before)
        self.insert(before, "message-withdrawn", ADA, message="steer")

    def run_again(self, cause="steer"):
        self.add("run-started", agent="default", principal=ADA, causes=[cause])

    def ungate(self):
        self.change("yes", kind="note")

    def show_progress(self, witness, after, call="call"):
        frames = witness.connections[1].frames
        place = next(n for n, f in enumerate(frames) if f.get("record", {}).get("id") == after)
        frames.insert(place + 1, {"type": "progress", "call": "call", "text": f"{call} {PROGRESS}"})

    def cite(self, *, by_tool=PAGE, in_answer=PAGE):
        def sources(url):
            return [{"type": "source", "url": url}] if url else []

        self.evidence.cited["call"] = [[by_tool]]
        self.change("result", sources=sources(PAGE))
        answer = {"content": says("Done.") + sources(in_answer), "status": "complete"}
        self.insert("end", "assistant-message", WORKER, causes=["run", "result"], **answer)

    def erase_the_cited_result(self, *, in_answer):
        self.cite(in_answer=in_answer)
        self.change("result", sources=[], redacted=True)
        self.add("redaction", record="result")

    def hand_over(self, times, to="billing"):
        for _ in range(times):
            self.insert("end", "handover", WORKER, to="agent", agent=to)

    def reassign(self, before):
        """Staff give it to an agent that lacks the tool."""
        self.insert(before, "handover", OLGA, to="agent", agent="own")

    def fail(self, code):
        self.change("end", outcome="failed", error={"code": code})

    def spend(self, tokens):
        self.change("answer", usage={"promptTokens": 1, "completionTokens": tokens - 1})

    def ask_the_model(self, model="mock"):
        self.insert("end", "model-call", WORKER, model=model, estimate={"tokens": 9})

    def exhaust_and_stop(self):
        self.spend(BUDGET)
        self.fail("budget_exceeded")
        self.reply(self.ada.sent[1], code="budget_exceeded")

    def displace(self):
        """A visitor owned it, until `ada` did at the time 5. Returns the visitor."""
        self.change("created", owner=VISITOR)
        self.add("conversation-updated", id="given", owner="ada")
        self.add("note", id="later")
        change = sent("update-conversation", "given", {"seq": 17}, owner="ada")
        self.olga.sent.append(replace(change, acked_at=5))
        frames = [{"type": "record", "record": self.log[15]}, {"type": "unsubscribed"}]
        visitor = Witness(VISITOR, "user", True, [Connection("none", frames, at=1)])
        self.evidence.witnesses.append(visitor)
        return visitor

    def show_the_former_owner(self, place, frame):
        self.displace().connections[0].frames.insert(place, frame())

    def keep_the_former_owner_subscribed(self):
        visitor = self.displace()
        visitor.connections[0].frames.pop()
        self.evidence.witnesses = [visitor]  # The others haven't seen the new records.

    def find(self, sub, words, name, *, excerpt=None, at=6, **changes):
        role = "user" if sub in ("ada", VISITOR, STRANGER) else "operator"
        result = found(name, excerpt or words) | changes
        self.searches.append(Search(sub, role, words, at, [result]))

    def lose_a_redaction(self, name):
        """The archive has erased `hello`, and a failover took the redaction of this record."""
        erased = {"content": [], "redacted": True}
        self.archived.log[1] |= erased
        self.lose("gone", "redaction", 16, record=name)
        [loss] = self.evidence.losses
        [target] = (each for each in loss.log if each["id"] == name)
        loss.still_erased.append(dict(target))
        target |= erased

    def keep_in_the_client(self, title):
        self.lose_a_redaction("more")
        self.sample.in_client.update(title=title)
