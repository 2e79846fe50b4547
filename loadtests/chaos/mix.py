"""What the people in one conversation do: every command that isn't a worker's, by the dice."""

import json
from collections.abc import Callable

from loadtests.chaos.clients import Client
from loadtests.chaos.evidence import (
    FORGERY,
    PRIVATE,
    SECRET,
    VETO,
    VISITOR,
    Json,
    Sent,
    files_of,
    hooked_words_in,
    text_of,
)
from loadtests.chaos.interjections import Interjections
from loadtests.chaos.roster import agents_of
from loadtests.chaos.script import Script, arguments

_MOST_UNANSWERED = 40
_LONGEST_BURST = 10
_MOST_WAITING = 2
"""Messages that wait for a run. With more, a conversation would take long to come to rest."""
_WITH_TEXT = ("content", "title", "text", "argumentsJson", "resultJson", "prompt", "value", "error")
_WITH_REMARKS = ("comment", "metadata")
_DERIVED = ("checkpoint", "summary")
_WITH_COPIES = ("user-message", "file", "cited", "resume", "tool-call", "run-ended")
"""Their text is the likeliest to be repeated or overlooked."""
_RECALL_TOKENS = (80, 300, 2000)
"""From a quote or two to all that matches."""
_FIRST_AGENTS = ("own", "default", "default", "own", "billing", "desk", "desk", "default", "own")


class People:
    """They act on what `olga` has been shown, which may be out of date."""

    def __init__(self, clients: dict[str, Client], script: Script) -> None:
        self.uploads: list[Json] = []
        """File parts that no message has taken yet."""
        self._clients = clients
        self._ada, self._olga, self._shop = clients["ada"], clients["olga"], clients["shop"]
        self._operators = [self._olga, clients["omar"]]
        self._visitor = clients.get(VISITOR)
        self._agents = list(agents_of(script.evidence.tenant))
        self._script = script
        self._rng = rng = script.rng
        self._said: list[str] = []
        """The ids that anyone has sent. They may not have arrived."""
        self._decided: set[str] = set()
        # A cancel would free a stuck run and hide it, so half of the conversations have none.
        self._cancels = rng.random() < 0.5
        self._reconsiders = rng.random() < 0.6
        self._reconsidered: set[str] = set()
        self._compacts = rng.random() < 0.4
        interjections = Interjections(clients, script, self._typed)
        habits: dict[Callable[[], object], float] = {
            self._ask: 12,
            interjections.steer: 10,
            interjections.change_a_waiting_message: 4,
            interjections.post_notice: 3,
            self._append: 10,
            self._follow_up: 3,
            self._edit: 9,
            self._regenerate: 10,
            self._cancel: 4 * self._cancels,
            self._write_note: 11,
            self._hand_over: 3,
            self._reassign: 2,
            self._update: 3,
            self._change_owner: 3 if self._visitor else 0.3,
            self._visit: 8 if self._visitor else 0,
            self._give_feedback: 3,
            self._reply: 25,
            self._configure: 4,
            self._instruct: 5,
            self._compact: 4 * self._compacts,
            self.redact: 6,
            self._repeat: 2,
            self._reuse_id: 1,
            self._read_history: 1,
            self._reconnect: 2,
        }
        self._habits, self._weights = list(habits), list(habits.values())

    def begin(self) -> None:
        # By turns, so that a short run has each agent in both tenants.
        agent = _FIRST_AGENTS[self._script.number % len(_FIRST_AGENTS)]
        if self._visitor or agent != "default" or self._rng.random() < 0.7:
            owner = (self._visitor or self._ada).witness.sub
            title = {"title": self._words()} if self._rng.random() < 0.5 else {}
            self._shop.send("create-conversation", owner=owner, agent=agent, **title)
        if self._compacts:
            mode = self._rng.choice(["COMPACTION_MODE_SYNC", "COMPACTION_MODE_ASYNC"])
            settings = {
                "contextStrategy": "CONTEXT_STRATEGY_COMPACTION",
                "compactionConfig": {"mode": mode, "keepRecent": 2},
            }
            self._shop.send("configure", settings=settings)
        if self._script.recalls:
            window = {"windowingConfig": {"maxMessages": self._rng.randint(2, 4)}}
            recall = {"recallTokens": self._rng.choice(_RECALL_TOKENS), "recallTool": True}
            self._shop.send("configure", settings=window | recall)

    def act(self) -> None:
        if sum(len(client.unanswered) for client in self._clients.values()) >= _MOST_UNANSWERED:
            return
        message = self._newest("user-message") or {}
        waits = [w for w in self._open("wait") if w["run"] not in self._reconsidered]
        # Chance alone seldom has an edit meet a file, or an approval that outlives its run.
        if self._reconsiders and waits and not any(wait["blocking"] for wait in waits):
            if waits[0]["run"] not in self._olga.open:
                self._change_mind(waits[0])
        elif files_of(message) and not message["causes"] and self._rng.random() < 0.6:
            self._replace(message)
        else:
            self.decide(0.3)
            self._rng.choices(self._habits, self._weights)[0]()

    def decide(self, probability: float) -> None:
        for wait in self._open("wait"):
            if wait["id"] not in self._decided and self._rng.random() < probability:
                self._decided.add(wait["id"])
                (self._judge if wait["reason"] == "approval" else self._answer)(wait)
        for correction in self._olga.records[-30:]:
            is_new = correction["kind"] == "correction" and correction["id"] not in self._decided
            if is_new and correction["wait"] in self._olga.open:
                self._decided.add(correction["id"])
                self._judge_again(correction)

    def hand_back(self) -> None:
        if self.has_a_human_handler() and not self._olga.unanswered:
            self._olga.send("hand-over", to="agent")

    def has_a_human_handler(self) -> bool:
        handover = self._newest("handover")
        # A message that waits with no run shows a handover that is older than what she holds.
        waiting = self._open("user-message") + self._open("notice")
        stands = bool(waiting) and not self._open("run-started")
        return handover["to"] == "human" if handover else stands

    def has_an_open_approval(self) -> bool:
        return any(wait["reason"] == "approval" for wait in self._open("wait"))

    def content(self) -> list[Json]:
        forgery = f" {FORGERY}" if self._rng.random() < 0.05 else ""
        return _text(f"Order {self._script.marker()}{forgery}")

    def _typed(self) -> list[Json]:
        """A message in which a hook may have something to replace or to refuse."""
        content, dice = self.content(), self._rng.random()
        if dice < 0.1:
            return [*content, *_text(SECRET[0]), *_text(SECRET[1])]
        return [*content, *_text(VETO)] if dice < 0.13 else content

    def _remark(self) -> str:
        """Likewise, for a user's other texts."""
        return self._words() + self._rng.choices(["", "".join(SECRET), VETO], [14, 5, 1])[0]

    def _judge(self, wait: Json) -> None:
        """Operators race each other, and leave some waits to expire. Users have no say."""
        rng, approve = self._rng, {"wait": wait["id"], "decision": "approve"}
        if rng.random() < 0.1:
            self._ada.send("resume", "unauthorized", **approve)
        if rng.random() < 0.1:
            self._olga.send("resume", "other-arguments", value={"euros": 0}, **approve)
        call = self._olga.open.get(wait["call"], {})
        order = json.loads(call.get("argumentsJson", "{}")).get("order")
        if order and rng.random() < 0.1:
            other = arguments(1, "another" if "editable" in wait else order)
            self._olga.send("resume", "other-arguments", argumentsJson=other, **approve)
        for operator in self._operators:
            if order and "editable" in wait and rng.random() < 0.35:
                corrected = arguments(rng.choice(["600.25", "700.25"]), order)
                operator.send("resume", argumentsJson=corrected, reason=self._words(), **approve)
            elif decision := rng.choices(["approve", "deny", None], [7, 1.5, 1.5])[0]:
                operator.send("resume", wait=wait["id"], decision=decision, reason=self._words())

    def _judge_again(self, correction: Json) -> None:
        """Most approve what they are shown now. Some approve as if they hadn't seen it."""
        for operator in self._operators:
            seen = self._rng.random() < 0.7 and correction.get("argumentsJson")
            shown = {"argumentsJson": seen} if seen else {}
            operator.send("resume", wait=correction["wait"], decision="approve", **shown)

    def _answer(self, wait: Json) -> None:
        """A question of the agent's, or a call of a client tool."""
        words = self._remark if wait["reason"] == "input" else self._words  # No hook sees a page's.
        if self._rng.random() < 0.8:
            self._ada.send("resume", wait=wait["id"], decision="answer", value=words())
        elif self._rng.random() < 0.5:
            self._ada.send("resume", wait=wait["id"], decision="deny", reason=words())

    def _ask(self) -> None:
        if len(self._open("user-message")) < _MOST_WAITING:
            content, self.uploads = self._typed() + self.uploads, []
            context = {"context": {"page": self._words()}} if self._rng.random() < 0.2 else {}
            self._speaker().send("send-message", content=content, **context)

    def _append(self) -> None:
        speaker = self._speaker()
        for _ in self._burst():
            sent = speaker.send("append-message", content=self._typed())
            self._said.append(sent.command["id"])

    def _follow_up(self) -> None:
        self._speaker().send("append-message", content=self.content(), causes=self._said[-2:])

    def _edit(self) -> None:
        """Mostly a recent question, since others soon build on it."""
        recent = [r for r in self._olga.records[-60:] if r["kind"] == "user-message"]
        if questions := [message for message in recent if message["answer"]]:
            self._replace(questions[-1] if self._rng.random() < 0.6 else self._rng.choice(recent))

    def _change_mind(self, wait: Json) -> None:
        """Replaces the request of a run that has ended, and whose approval is still open."""
        self._reconsidered.add(wait["run"])
        by_id = {record["id"]: record for record in self._olga.records}
        asked = [by_id.get(cause, {}) for cause in by_id.get(wait["run"], {}).get("causes", ())]
        is_latest = (self._newest("run-started") or {}).get("id") == wait["run"]
        if is_latest and self._rng.random() < 0.5:
            self._regenerate()
        elif asked and asked[0].get("kind") == "user-message":
            self._replace(asked[0])

    def _replace(self, message: Json) -> None:
        if self._may_interrupt():
            content = self._typed() + files_of(message)
            by_sub = {client.witness.sub: client for client in self._clients.values()}
            author = by_sub[message["author"]["id"]]
            author.send("send-message", content=content, supersedes=message["id"])

    def _regenerate(self) -> None:
        """Seldom while a message waits, since that is refused."""
        is_free = not self._open("user-message") or self._rng.random() < 0.2
        if (run := self._newest("run-started")) and is_free and self._may_interrupt():
            self._rng.choice([self._ada, self._olga]).send("regenerate", run=run["id"])

    def _cancel(self) -> None:
        for run in self._open("run-started"):
            self._rng.choice([self._ada, self._olga]).send("cancel", run=run["id"])

    def _write_note(self) -> None:
        if self._rng.random() < 0.1:
            self._ada.send("add-note", "unauthorized", content=_text(PRIVATE))
        operator = self._rng.choice(self._operators)
        for _ in self._burst():
            operator.send("add-note", content=_text(f"{self._words()}, {PRIVATE}"))

    def _hand_over(self) -> None:
        to = "agent" if self.has_a_human_handler() else "human"
        self._rng.choice(self._operators).send("hand-over", to=to, reason=self._words())

    def _reassign(self) -> None:
        staff, agent = self._rng.choice([self._olga, self._shop]), self._rng.choice(self._agents)
        staff.send("hand-over", to="agent", agent=agent, reason=self._words())

    def _update(self) -> None:
        rng, metadata = self._rng, {"metadata": {"about": self._words()}}
        if rng.random() < 0.1:
            taken = {"owner": self._ada.witness.sub}
            self._ada.send("update-conversation", "unauthorized", **rng.choice([metadata, taken]))
        elif rng.random() < 0.4:
            self._ada.send("update-conversation", title=self._remark())
        else:
            change = rng.choice([metadata, {"title": self._words()}, {"title": ""}])
            self._olga.send("update-conversation", **change)

    def _change_owner(self) -> None:
        """Never back to the visitor."""
        self._shop.send("update-conversation", owner=self._speaker().witness.sub)

    def _visit(self) -> None:
        """The visitor goes on trying after the conversation has become another's."""
        assert self._visitor
        match self._rng.randrange(4):
            case 0:
                self._visitor.send("append-message", content=self._typed())
            case 1:
                self._visitor.send("update-conversation", title=self._remark())
            case 2:
                self._visitor.send("history", limit=20)
            case 3:
                self._visitor.reconnect()

    def _give_feedback(self) -> None:
        if message := self._newest(self._rng.choice(["assistant-message", "operator-message"])):
            author = self._rng.choice([self._ada, self._olga])
            comment = self._remark() if author is self._ada else f"{self._words()}, {PRIVATE}"
            rating = self._rng.choice(["up", "down"])
            author.send("give-feedback", record=message["id"], rating=rating, comment=comment)

    def _reply(self) -> None:
        if self.has_a_human_handler():
            operator = self._rng.choice(self._operators)
            seen = self._rng.choice([{}, {"seenSeq": max(0, len(operator.records) - 1)}])
            for _ in self._burst():
                operator.send("reply", content=_text(self._words()), **seen)
            if self._rng.random() < 0.6:
                operator.send("hand-over", to="agent")

    def _configure(self) -> None:
        rng = self._rng
        when_busy = ["queue", "queue", "steer", "reject", *["interrupt"] * self._cancels]
        choices = [
            {"whenBusy": rng.choice(when_busy)},
            {"windowingConfig": {"maxMessages": rng.randint(2, 12)}},
            {"selectiveExclusionConfig": {"excludeToolResults": rng.random() < 0.3}},
        ]
        if self._script.recalls:
            tokens = rng.choice([0, *_RECALL_TOKENS])
            choices.append({"recallTokens": tokens, "recallTool": rng.random() < 0.8})
        self._olga.send("configure", settings=rng.choice(choices))

    def _instruct(self) -> None:
        for _ in self._burst():
            self._shop.send("set-instructions", text=self._words())

    def _compact(self) -> None:
        settings = (r["settings"] for r in self._olga.records if r["kind"] == "settings")
        if any("contextStrategy" in each for each in settings):
            self._olga.send("compact")

    def redact(self) -> None:
        """A kind first, so that the rare ones get their turn."""
        by_kind: dict[str, list[str]] = {}
        for record in self._olga.records[-100:]:
            has_reason = record["kind"] in ("vote", "resume", "handover") and "reason" in record
            if has_reason or not record.keys().isdisjoint(_WITH_TEXT + _WITH_REMARKS + _DERIVED):
                kind = "file" if files_of(record) else record["kind"]
                kind = "cited" if record.get("sources") else kind
                by_kind.setdefault(kind, []).append(record["id"])
        if by_kind:
            weights = [4 if kind in _WITH_COPIES else 1 for kind in by_kind]
            record = self._rng.choice(self._rng.choices(list(by_kind.values()), weights)[0])
            self._rng.choice([*self._operators, self._shop]).send("redact", record=record)

    def _repeat(self) -> None:
        client = self._anyone()
        if acknowledged := self._acknowledged(client):
            client.repeat(self._rng.choice(acknowledged))

    def _reuse_id(self) -> None:
        """Not that of a message which a hook has changed: any text passes for its resend."""
        for sent in self._acknowledged(self._ada):
            is_appended = sent.command["type"] == "append-message"
            if is_appended and not hooked_words_in(text_of(sent.command)):
                name = sent.command["id"]
                self._ada.send("append-message", "reused-id", id=name, content=self.content())
                return

    def _read_history(self) -> None:
        before = self._rng.randint(1, len(self._olga.records) + 1)
        self._anyone().send("history", before=before, limit=20)

    def _reconnect(self) -> None:
        client = self._anyone()
        self._rng.choices([client.reconnect, client.reload, client.forge_cursor], [8, 1, 1])[0]()

    def _burst(self) -> range:
        """Commands that are sent together also commit together."""
        return range(self._rng.randint(1, _LONGEST_BURST))

    def _words(self) -> str:
        return f"About {self._script.marker()}"

    def _anyone(self) -> Client:
        return self._rng.choice(list(self._clients.values()))

    def _speaker(self) -> Client:
        """Mostly `ada`, since nobody can edit what another person has followed up."""
        return self._clients.get("bob", self._ada) if self._rng.random() < 0.3 else self._ada

    def _may_interrupt(self) -> bool:
        return self._cancels or not self._open("run-started")

    def _open(self, kind: str) -> list[Json]:
        return [record for record in self._olga.open.values() if record["kind"] == kind]

    def _newest(self, kind: str) -> Json | None:
        return next((r for r in reversed(self._olga.records) if r["kind"] == kind), None)

    def _acknowledged(self, client: Client) -> list[Sent]:
        return [
            sent
            for sent in client.witness.sent[-20:]
            if sent.acks and sent.command["type"] != "history" and client.is_done_with(sent)
        ]


def _text(words: str) -> list[Json]:
    return [{"type": "text", "text": words}]
