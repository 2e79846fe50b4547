"""Logs, and the transcript that every client must make of them.

The written ones state their expected order. The generated ones mix all of the rules, and their
expected transcript is the Python client's. Some are also cut at every point, as pages are.
"""

import itertools
import json
import random
from pathlib import Path

from talkway_protocol.records import RECORD
from talkway_protocol.transcript import Transcript

WRITTEN = json.loads(Path(__file__).with_suffix(".json").read_text())

_TEXT = [{"type": "text", "text": "words"}]
_SOURCES = [{"type": "source", "url": "https://a.test/words", "title": "words"}]
_PRINCIPAL = {"id": "ann", "role": "user"}
_HUB = {"id": "talkway", "role": "system"}
_COMPACTION = {"compaction": "k", "mode": "COMPACTION_MODE_SYNC", "method": "summary"}
_FAILURE = {"code": "refused", "message": "words", "detail": "more words"}
_LISTS = ("state", "decisions", "actions", "evidence", "blockers")

# All that erasure removes is filled in, so that a field which one client forgets shows.
_FIELDS = {
    "conversation-created": {"owner": "ann", "agent": "default", "title": "Title"},
    "conversation-updated": {"changed": ["title"], "title": "Renamed"},
    "conversation-titled": {"title": "Made", "usage": {"promptTokens": 8, "completionTokens": 1}},
    "system-instructions": {"text": "words"},
    "settings": {"settings": {"whenBusy": "queue"}},
    "handover": {"to": "human", "reason": "words"},
    "user-message": {"content": _TEXT, "answer": True, "context": {"a": 1}, "claims": {"b": 2}}
    | {"outline": "words"},
    "message-withdrawn": {"message": "m"},
    "notice": {"content": _TEXT, "answer": False, "claims": {"b": 2}},
    "operator-message": {"content": _TEXT},
    "note": {"content": _TEXT},
    "feedback": {"record": "a", "rating": "down", "comment": "words", "visible": True},
    "run-started": {"agent": "default", "principal": _PRINCIPAL | {"claims": {"b": 2}}},
    "run-steered": {"run": "r"},
    "run-claimed": {"run": "r", "attempt": 1},
    "run-released": {"run": "r", "reason": "released", "checkpoint": {"c": 3}},
    "run-ended": {"run": "r", "outcome": "failed", "error": _FAILURE},
    "assistant-message": {
        "run": "r",
        "content": _TEXT,
        "status": "complete",
        "providerState": {"d": 4},
    },
    "model-call": {"run": "r", "carried": {"decisions": ["words"]}},
    "tool-call": {"run": "r", "name": "rollback", "argumentsJson": "{}"},
    "tool-result": {"status": "ok", "resultJson": "1", "sources": _SOURCES},
    "wait": {"run": "r", "reason": "input", "roles": ["user"], "prompt": "?", "schema": {"e": 5}}
    | {"editable": ["g"], "parameters": {"h": 8}},
    "correction": {"call": "c", "argumentsJson": '{"g": 9}'},
    "vote": {"reason": "words"},
    "resume": {"decision": "answer", "value": 6, "reason": "words"},
    "compaction-started": _COMPACTION | {"status": "COMPACTION_STATUS_PENDING"},
    "compaction-failed": _COMPACTION | {"status": "COMPACTION_STATUS_FAILED", "error": _FAILURE},
    "compaction-completed": _COMPACTION
    | {
        "status": "COMPACTION_STATUS_COMPLETED",
        "summary": {"goal": "g", "nextStep": "n"} | {name: ["words"] for name in _LISTS},
        "carried": {"identifiers": ["words"]},
    },
}


def log_of(outlines):
    """Whole wire records, from just the fields that decide their place."""
    common = {"author": _PRINCIPAL, "at": "2026-01-01T00:00:00Z", "metadata": {"f": 7}}
    seqs = {each["id"]: seq for seq, each in enumerate(outlines, 1)}

    def whole(outline):
        place = {"seq": seqs[outline["id"]], "recordSeq": seqs.get(outline.get("record"), 0)}
        return common | _FIELDS.get(outline["kind"], {}) | outline | place

    return [RECORD.validate_python(whole(each)).to_wire() for each in outlines]


def project(log):
    transcript = Transcript(map(RECORD.validate_python, log))
    return {
        "entries": [entry.to_wire() for entry in transcript.entries],
        "superseded": [entry.to_wire() for entry in transcript.superseded],
        "order": [record.id for record in transcript.records()],
    }


_BOUNDS = {"redaction": "sparesSeq"} | {
    f"compaction-{stage}": "seenSeq" for stage in ("started", "completed", "failed")
}


class Writer:
    """Writes a random log whose links are plausible, though not always what a gateway allows."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.outlines = []
        self.run = None
        self.unanswered = []

    def add(self, kind, **fields):
        record_id = f"{kind}-{len(self.outlines)}"
        if name := _BOUNDS.get(kind):
            fields[name] = self.random.choice([None, self.random.randint(0, len(self.outlines))])
        self.outlines.append({"kind": kind, "id": record_id, **fields})
        return record_id

    def recent(self, *kinds):
        ids = [each["id"] for each in self.outlines if not kinds or each["kind"] in kinds]
        return self.random.choice(ids[-4:] or ["older"])

    def sometimes(self, value):
        return value if self.random.random() < 0.15 else None

    def message(self):
        answer, edited = self.random.random() < 0.8, self.sometimes(self.recent("user-message"))
        seqs = {each["id"]: seq for seq, each in enumerate(self.outlines, 1)}
        edit = {"supersedes": edited, "supersedesSeq": seqs.get(edited)}
        steers = self.random.choice([True, None]) if self.run and not edited else None
        message = self.add("user-message", answer=answer, during=self.run, steers=steers, **edit)
        self.unanswered += [message] * answer

    def notice(self):
        answer = self.random.random() < 0.5
        self.unanswered += [self.add("notice", answer=answer, during=self.run)] * answer

    def steer_or_withdraw(self):
        if not (self.run and self.unanswered):
            return
        place = self.random.randrange(len(self.unanswered))
        message = self.unanswered.pop(place)
        if (choice := self.random.random()) < 0.4:
            self.add("run-steered", run=self.run, causes=[message])
        elif choice < 0.7:
            self.add("message-withdrawn", message=message)
        else:
            self.unanswered.insert(place, edit := self.add("user-message", during=self.run))
            self.add("message-withdrawn", message=message, replacement=edit)

    def cite(self):
        result = self.add("tool-result", call=self.recent("tool-call"))
        self.add("assistant-message", causes=["r", result], content=_TEXT + _SOURCES)

    def start_or_end(self):
        if self.run:
            self.add("run-ended", run=self.run)
            self.run = None
            return
        count = self.random.randint(1, 2)
        causes, self.unanswered = self.unanswered[:count], self.unanswered[count:]
        again = self.sometimes(self.recent("run-started"))
        self.run = self.add("run-started", causes=causes, supersedes=again)

    def linked(self):
        call, wait = self.recent("tool-call"), self.recent("wait")
        seen = self.random.randint(0, len(self.outlines))
        links = {
            "operator-message": {"during": self.run, "seenSeq": self.random.choice([None, seen])},
            "note": {"causes": [self.recent("user-message", "note")]},
            "redaction": {"record": self.random.choice([self.recent(), self.recent(), call])},
            "tool-call": {"causes": [self.recent("assistant-message")]},
            "tool-started": {"call": call},
            "tool-result": {
                "call": call,
                "causes": [call, *self.random.choice([[], [self.recent("resume")]])],
                **self.random.choice([{}, {"author": _HUB, "status": "error"}]),
            },
            "wait": {"call": self.random.choice([call, None])},
            "correction": {"wait": wait, "call": call},
            "vote": {"wait": wait},
            "handover": self.random.choice([{}, {"to": "agent", "agent": "billing", "call": call}]),
            "feedback": {"record": self.recent("assistant-message")},
            "resume": {"wait": wait},
        }
        others = sorted(_FIELDS.keys() - {"user-message", "run-started", "run-ended"})
        kind = self.random.choice([*others, *links, "redaction", "note"])
        self.add(kind, **links.get(kind, {}))


def generated_log(seed, length=40):
    writer = Writer(seed)
    weights = {
        writer.message: 6,
        writer.start_or_end: 4,
        writer.linked: 10,
        writer.steer_or_withdraw: 3,
        writer.notice: 1,
        writer.cite: 1,
    }
    for step in writer.random.choices(list(weights), list(weights.values()), k=length):
        step()
    return log_of(writer.outlines)


def all_logs():
    written = [log_of(vector["log"]) for vector in WRITTEN]
    generated = [generated_log(seed) for seed in range(200)]
    cut = (log[start:] for log in written + generated[:10] for start in range(1, len(log)))
    return list(itertools.chain(written, generated, cut))
