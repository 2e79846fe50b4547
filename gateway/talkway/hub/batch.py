"""Decides the commands that commit together. It does no I/O."""

import secrets
from collections.abc import Mapping
from datetime import datetime

from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import next_expiry
from talkway.conversation.decide import AnyCommand, authorize, decide
from talkway.conversation.decision import Decision, Facts
from talkway.conversation.draft import Draft
from talkway.conversation.internal import Expire, InternalCommand, Lapse
from talkway.conversation.names import causes_of, names_of
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.hub.index import Indexed
from talkway_protocol.base import MINTED_PREFIX, JsonObject
from talkway_protocol.commands import SendMessage, WritingCommand
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record
from talkway_protocol.settings import CompactionMode, ContextStrategy


class MissingCause(Exception):
    """The command must be held."""


class NeedsAdmission(Exception):
    """The message may need a synchronous compaction first."""


def mint_id() -> str:
    return MINTED_PREFIX + secrets.token_hex(8)


class Batch:
    """Each command sees the effect of those before it. No answer counts before the append does."""

    def __init__(
        self,
        state: State,
        draft: Draft,
        rules: Rules,
        now: datetime,
        indexed: Mapping[str, Indexed],
        named: Mapping[str, Record],
    ) -> None:
        self.before = state
        self.state = state
        self.records: list[Record] = []
        self.payloads: list[bytes] = []
        self.ids: dict[str, Indexed] = {}
        self.due: list[str] = []
        """The leases that must still be lapsed when it is appended."""
        self._draft = draft
        self._rules = rules
        self._now = now
        self._indexed = indexed
        self._named = dict(named)
        # First, so that no command finds open what has expired.
        if (expiry := next_expiry(state, rules)) and expiry <= now:
            self.add_internal(Expire())

    @property
    def closes_draft(self) -> bool:
        return self.state.claim != self.before.claim

    def add_internal(self, command: InternalCommand) -> JsonObject:
        decision = self._decide(command, None)
        if isinstance(command, Lapse) and decision.records:
            self.due.append(command.deadline)
        self._accept(decision)
        return decision.ack

    def add(
        self, command: WritingCommand, actor: Actor, fingerprint: str, *, admitted: bool
    ) -> JsonObject:
        """Returns the fields of the `ack`."""
        authorize(self.state, actor, command)
        if earlier := self._look_up(command.id):
            return _first_ack(earlier, command, fingerprint)
        self._require_causes(command)
        decision = self._decide(command, actor)
        if not admitted and self._needs_admission(command, decision):
            raise NeedsAdmission
        self._accept(decision)
        if decision.records:
            ack = dict(decision.ack)
            self.ids[command.id] = Indexed(ack.pop("seq"), command.id in self.ids, fingerprint, ack)
        return decision.ack

    def _look_up(self, name: str) -> Indexed | None:
        return self.ids.get(name) or self._indexed.get(name)

    def _require_causes(self, command: WritingCommand) -> None:
        for cause in causes_of(command):
            if not ((found := self._look_up(cause)) and found.is_record):
                raise MissingCause(cause)

    def _needs_admission(self, command: WritingCommand, decision: Decision) -> bool:
        if not isinstance(command, SendMessage) or "run" not in decision.ack:
            return False
        # After an interruption or an edit the input is another, and the run compacts by itself.
        if self.state.owner is None or self.state.run or command.supersedes:
            return False
        settings = decision.settings
        compacts = settings.context_strategy is ContextStrategy.COMPACTION
        return compacts and settings.compaction_config.mode is CompactionMode.SYNC

    def _decide(self, command: AnyCommand, actor: Actor | None) -> Decision:
        facts = Facts(
            rules=self._rules,
            actor=actor,
            now=self._now,
            mint_id=mint_id,
            draft=Draft() if self.closes_draft else self._draft,
            named=self._named,
        )
        return decide(self.state, command, facts)

    def _accept(self, decision: Decision) -> None:
        self.state = decision.state
        self.records += decision.records
        self.payloads += decision.payloads
        for record in decision.records:
            for name in names_of(record):
                self.ids[name] = Indexed(record.seq)
                self._named[name] = record


def _first_ack(earlier: Indexed, command: WritingCommand, fingerprint: str) -> JsonObject:
    if earlier.fingerprint not in (fingerprint, ""):
        raise TalkwayError("id_conflict", f"The id {command.id} was used for another command.")
    return {"seq": earlier.seq, **(earlier.ack or {})}
