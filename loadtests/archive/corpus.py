"""Made-up conversations as the lines of an export, and where each of their words is."""

import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from loadtests.archive import texts
from loadtests.archive.templates import ANSWER_WORDS, QUESTION_WORDS, Fields, Template, Templates
from talkway.data import lines
from talkway_protocol.commands import LONGEST_TITLE

_MEAN_WORDS = {"user-message": QUESTION_WORDS, "assistant-message": ANSWER_WORDS}
_CONVERSATIONS_AN_OWNER = 4
_DAYS = 180
_CHINESE, _APPROVALS, _TITLED, _LONG_TITLES = 0.05, 0.02, 0.5, 0.05
"""Shares of all conversations."""


class Chat(NamedTuple):
    id: str
    owner: str
    records: int


class Place(NamedTuple):
    """Of a text."""

    at: datetime
    conversation: str
    seq: int
    owner: str


class Corpus:
    """The same in each run, but for its dates."""

    def __init__(self, templates: Templates) -> None:
        self.chats: list[Chat] = []
        self.places = defaultdict[str, list[Place]](list)
        """By word."""
        self._templates = templates
        self._rng = random.Random(1)

    def deployment(self, records: int, conversations: int) -> Iterator[lines.Line]:
        """Months of them, of which a few are long, and the newest is some days old."""
        rng, (chat, approval) = self._rng, self._templates
        owners = [self._owner() for _ in range(conversations // _CONVERSATIONS_AN_OWNER + 1)]
        for left in range(conversations, 0, -1):
            mean = (records / left - 1) / chat.records_a_turn
            turns = max(1, round(mean * rng.expovariate(1) if left > 1 else mean + 0.5))
            template = approval if left > 1 and rng.random() < _APPROVALS else chat
            turns = approval.turns if template is approval else turns
            age = timedelta(days=rng.uniform(3, _DAYS))
            owner, chinese = rng.choice(owners), rng.random() < _CHINESE
            yield from self._conversation(template, turns, age, owner, chinese, has_details=True)
            records -= self.chats[-1].records

    def plain(self, turns: int, age: timedelta) -> Iterator[lines.Line]:
        """One with no order numbers, which a real `model-call` would carry past its window."""
        chat, owner = self._templates.chat, self._owner()
        return self._conversation(chat, turns, age, owner, chinese=False, has_details=False)

    def _conversation(
        self,
        template: Template,
        turns: int,
        age: timedelta,
        owner: tuple[str, str],
        chinese: bool,
        has_details: bool,
    ) -> Iterator[lines.Line]:
        rng, name = self._rng, self._uuid()
        made = [template.turn(number, rng, *owner) for number in range(turns)]
        records = [record for turn in made for record in turn.records]
        at = datetime.now(UTC) - age - timedelta(seconds=10 * len(records))
        tag = f"{rng.getrandbits(32):08x}"
        self.chats.append(Chat(name, owner[0], len(records)))
        yield lines.Conversation(tenant="", id=name, seq=len(records), tag=tag)
        for turn in made:
            for command in turn.commands:
                del command["crc"]
                yield lines.Command.model_validate(command)
        for record in records:
            at += timedelta(seconds=1 + 9 * rng.random())
            record["at"] = at.isoformat(timespec="milliseconds").replace("+00:00", "000Z")
            if words := self._write(record, chinese, has_details):
                place = Place(at, name, record["seq"], owner[0])
                for word in set(words):
                    self.places[word].append(place)
            yield lines.RecordLine(record=record)

    def _write(self, record: Fields, chinese: bool, has_details: bool) -> list[str]:
        """Gives a record a new text, if it takes one. Returns its words."""
        rng = self._rng
        if record["kind"] == "conversation-created" and (share := rng.random()) < _TITLED:
            count = LONGEST_TITLE if share < _LONG_TITLES else 5
            while len((text := texts.prose(rng, count, chinese=chinese)).written) > LONGEST_TITLE:
                count = count * 9 // 10
            record["title"] = text.written
        elif (mean := _MEAN_WORDS.get(record["kind"])) and record["content"]:
            text = texts.prose(rng, 1 + int(rng.gammavariate(2, mean / 2)), chinese=chinese)
            text = texts.with_details(rng, text) if has_details else text
            record["content"][0]["text"] = text.written
        else:
            return []
        return text.words

    def _owner(self) -> tuple[str, str]:
        return self._uuid(), texts.person(self._rng)

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128), version=4))
