"""What people and the app put in while a run works: steering, second thoughts and notices."""

from collections.abc import Callable

from loadtests.chaos.clients import Client
from loadtests.chaos.evidence import NOTICE, SECRET, VETO, Json
from loadtests.chaos.script import Script

_OTHERS = ("ada", "olga")
_MOST_WAITING = 3
"""With more, a conversation would take long to come to rest."""


class Interjections:
    def __init__(
        self, clients: dict[str, Client], script: Script, typed: Callable[[], list[Json]]
    ) -> None:
        self._clients = clients
        self._by_sub = {client.witness.sub: client for client in clients.values()}
        self._script = script
        self._rng = script.rng
        self._typed = typed

    def steer(self) -> None:
        """Mostly the run's principal. Anyone else's message must wait."""
        runs = self._open("run-started")
        if not runs or self._is_crowded():
            return
        sender = self._by_sub.get(runs[0]["principal"]["id"])
        if not sender or self._rng.random() < 0.2:
            # Olga's budget must last for other conversations.
            sender = self._clients["ada" if self._script.lavish else self._rng.choice(_OTHERS)]
        sender.send("send-message", content=self._typed(), whenBusy="steer")
        if self._rng.random() < 0.15:
            self._change(sender, sender.witness.sent[-1].command["id"])

    def change_a_waiting_message(self) -> None:
        if waiting := self._open("user-message"):
            message = self._rng.choice(waiting)
            self._change(self._by_sub[message["author"]["id"]], message["id"])

    def post_notice(self) -> None:
        rng, text = self._rng, f"{NOTICE} {self._script.marker()}"
        if self._script.hooks_answers:
            text += rng.choices(["", "".join(SECRET), VETO], [14, 5, 1])[0]
        content = [{"type": "text", "text": text}]
        if rng.random() < 0.1:
            self._clients["ada"].send("post-notice", "unauthorized", content=content)
        answer = self._script.wants_notice_answered() and not self._is_crowded()
        self._clients["shop"].send("post-notice", content=content, answer=answer)

    def _change(self, author: Client, message: str) -> None:
        """It may have been taken by now, or not have been stored at all."""
        if self._rng.random() < 0.5:
            author.send("withdraw-message", message=message)
        else:
            mode = self._rng.choice([{}, {"whenBusy": "steer"}, {"whenBusy": "queue"}])
            edit = {"content": self._typed(), "supersedes": message, "ifWaiting": True}
            author.send("send-message", **edit, **mode)

    def _is_crowded(self) -> bool:
        return len(self._open("user-message") + self._open("notice")) >= _MOST_WAITING

    def _open(self, kind: str) -> list[Json]:
        return [record for record in self._clients["olga"].open.values() if record["kind"] == kind]
