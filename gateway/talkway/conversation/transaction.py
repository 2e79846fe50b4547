"""What the rules work with: the facts that come in, and the records that go out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypedDict, TypeVar

from talkway.conversation.actor import HUB, Actor
from talkway.conversation.draft import Draft
from talkway.conversation.fold import fold
from talkway.conversation.lookups import Lookups
from talkway.conversation.rules import Agent, Rules
from talkway.conversation.schemas import Check, Finding
from talkway.conversation.spending import CounterName, Spending
from talkway.conversation.state import State
from talkway_protocol.base import Author
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack
from talkway_protocol.records import Record
from talkway_protocol.settings import ConversationSettings

_R = TypeVar("_R", bound=Record)
_NOTHING_STORED = Ack()


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """All that a rule takes from outside the state and the command."""

    rules: Rules
    conversation: str = ""
    actor: Actor | None
    """None for an internal command."""
    now: datetime
    """The store's time."""
    mint_id: Callable[[], str]
    draft: Draft = field(default_factory=Draft)
    named: Mapping[str, Record] = field(default_factory=dict)
    """Those of `named_records(command)` that exist."""
    findings: Mapping[Check, Finding] = field(default_factory=dict)
    """Of the schema checks that were made beforehand."""
    lookups: Lookups = field(default_factory=dict)
    """What the command's calls of `search_history` have found."""
    spent: Mapping[CounterName, int] = field(default_factory=dict)
    """The tokens so far, of each budget that bears on the command."""


class Stamp(TypedDict):
    id: str
    seq: int
    author: Author
    causes: list[str]
    at: datetime


class Transaction:
    """One command's records. It folds each at once, so that the next rule sees its effect."""

    def __init__(self, state: State, facts: Facts) -> None:
        self.state = state
        self.facts = facts
        self._first_claim = state.claim
        self.rules = facts.rules
        self.records: list[Record] = []
        self.payloads: list[bytes] = []
        self.states: list[State] = []
        """After each record."""
        self.spending: list[Spending] = []
        self.ack = _NOTHING_STORED

    @property
    def actor(self) -> Actor:
        assert self.facts.actor
        return self.facts.actor

    @property
    def draft(self) -> Draft:
        """Empty once a record has closed it."""
        return self.facts.draft if self.state.claim == self._first_claim else Draft()

    @property
    def agent(self) -> Agent:
        return self.rules.agent(self.state.answering)

    @property
    def settings(self) -> ConversationSettings:
        return self.agent.settings_with(self.state.settings)

    def finding(self, check: Check | None) -> Finding:
        return (self.facts.findings.get(check) or check.run()) if check else Finding()

    def stamp(
        self, record_id: str | None = None, *, causes: Sequence[str] = (), by: Author | None = None
    ) -> Stamp:
        """The common fields of the next record, which the actor signs unless `by` is given."""
        return Stamp(
            id=record_id or self.facts.mint_id(),
            seq=self.state.seq + 1,
            author=by or (self.facts.actor.author if self.facts.actor else HUB),
            causes=list(dict.fromkeys(causes)),
            at=self.facts.now,
        )

    def add(self, record: _R) -> _R:
        payload = record.to_json()
        if len(payload) > self.rules.record_bytes:
            raise TalkwayError(
                "too_large",
                f"This {record.kind} record would take {len(payload)} bytes. "
                f"The limit is {self.rules.record_bytes}.",
            )
        self.records.append(record)
        self.payloads.append(payload)
        self.state = fold(self.state, record)
        self.states.append(self.state)
        return record
