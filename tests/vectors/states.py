"""Logs, and the state that every client must hold after them.

A written one gives its final state: what differs from an empty one, with records by their ids. With
`joinsAfter`, the client gets that many records only as the state in `synced`. The generated ones
mix all of the rules, and their expected state after each frame is the Python client's.
"""

import json
from pathlib import Path

from talkway_client.replica import Replica
from talkway_client.wire import decode
from talkway_protocol.base import Author
from talkway_protocol.frames import ConversationState
from tests.vectors.transcripts import Writer, log_of

WRITTEN = json.loads(Path(__file__).with_suffix(".json").read_text())
EMPTY = ConversationState().to_wire()
ACTORS = [
    {"id": name, "role": role}
    for name in ("ann", "bob")
    for role in ("viewer", "user", "operator", "agent", "app")
]

_SETTINGS = [
    {"whenBusy": "reject", "memoryScopes": ["a"]},
    {"compactionConfig": {"thresholdTokens": 9000}},
    {"compactionConfig": {"thresholdPercent": 50, "keepRecent": 2}},
    {"windowingConfig": {"maxMessages": 7}, "memoryScopes": []},
]


def frames_of(outlines, joins_after=0):
    """What a client gets that joins there, with an empty page."""
    about = {"channel": "conversations/c", "cursor": "x"}

    def synced(state):
        return about | {"type": "synced", "state": state}

    live = [
        about
        | {"type": "record", "record": record}
        | ({"editable": outline["editable"]} if "editable" in outline else {})
        for outline, record in zip(outlines, log_of(outlines), strict=True)
    ]
    before = follow([synced(EMPTY), *live[:joins_after]])[-1]["state"]
    return [synced(before), *live[joins_after:]]


def follow(frames):
    """After each frame: the state, and what each actor may regenerate, edit and withdraw."""
    replica, steps, actors = Replica(), [], [Author(**actor) for actor in ACTORS]
    for frame in frames:
        replica.apply(decode(json.dumps(frame)))
        editable = replica.state.editable
        messages = replica.records()
        allowed = [
            [editable.allows_regenerate(actor)]
            + [message.id for message in messages if editable.allows_edit(actor, message)]
            + [message.id for message in messages if editable.allows_withdraw(actor, message)]
            for actor in actors
        ]
        steps.append({"state": replica.state.to_wire(), "allowed": allowed})
    return steps


class _StateWriter(Writer):
    """Adds more of what moves the state."""

    def claim_or_release(self):
        self.add(self.random.choice(["run-claimed", "run-released"]))

    def wait_or_resume(self):
        if self.random.random() < 0.4:
            self.add("wait", call=self.recent("tool-call"), blocking=self.random.random() < 0.7)
        else:
            self.add("resume", wait=self.recent("wait"))

    def vote_or_correct(self):
        self.add(self.random.choice(["vote", "correction"]), wait=self.recent("wait"))

    def title(self):
        new_owner = {"changed": ["owner"], "title": None, "owner": "bob"}
        changes = [{}, {"title": ""}, {"title": None}, new_owner]
        kind = self.random.choice(["conversation-updated", "conversation-titled"])
        self.add(kind, **self.random.choice([{}, *changes]))

    def compaction(self):
        kind = self.random.choice(["started", "completed", "failed"])
        self.add(f"compaction-{kind}", compaction=f"k{self.random.randrange(20)}")

    def settings(self):
        self.add("settings", settings=self.random.choice(_SETTINGS))

    def editable(self):
        first, person = self.random.randint(1, len(self.outlines) + 1), self.random.choice
        editable = {"author": person(["ann", "bob"]), "messages": [[first, first + 9]]}
        run = {"run": self.run, "principal": person(["ann", "bob"])} if self.run else {}
        waiting = {"waiting": self.unanswered[-2:]} if self.unanswered else {}
        self.add("user-message", editable=editable | run | waiting)

    def steer_at_length(self):
        """Python counts code points, where JavaScript would count halves of these."""
        self.add("user-message", steers=True, content=[{"type": "text", "text": "🚚" * 501}])


def generated_frames(seed, length=75):
    writer = _StateWriter(seed)
    weights = {
        writer.linked: 6,
        writer.claim_or_release: 4,
        writer.wait_or_resume: 4,
        writer.vote_or_correct: 2,
        writer.title: 1,
        writer.compaction: 2,
        writer.start_or_end: 1,
        writer.settings: 1,
        writer.editable: 1,
        writer.message: 3,
        writer.steer_or_withdraw: 2,
        writer.steer_at_length: 0.2,
    }
    writer.add("conversation-created")
    for step in writer.random.choices(list(weights), list(weights.values()), k=length):
        step()
    return frames_of(writer.outlines, writer.random.choice([0, writer.random.randrange(length)]))
