"""Decides the commands that commit together. It does no I/O."""

import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from pydantic import ValidationError
from pydantic_core import from_json

from talkway.base.ids import mint_id
from talkway.base.json_text import Steps, windows
from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import next_expiry
from talkway.conversation.decide import AnyCommand, authorize, decide
from talkway.conversation.draft import Draft
from talkway.conversation.internal import Expire, InternalCommand, Lapse
from talkway.conversation.lookups import Lookups
from talkway.conversation.names import causes_of, names_of
from talkway.conversation.rules import Rules
from talkway.conversation.schemas import Check, Finding
from talkway.conversation.spending import CounterName, amounts_of
from talkway.conversation.state import State
from talkway.conversation.transaction import Facts, Transaction
from talkway.hub.live.log import Indexed
from talkway_protocol.acks import ACKS
from talkway_protocol.commands import Configure, ReportResult, WritingCommand
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack
from talkway_protocol.records import Record, RunReleased

_ALWAYS_READABLE = 128


class MissingCause(Exception):
    """The command must be held."""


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
        conversation: str = "",
        spent: Mapping[CounterName, int] | None = None,
    ) -> None:
        self.before = state
        self.state = state
        self.records: list[Record] = []
        self.payloads: list[bytes] = []
        self.states: list[State] = []
        self.ids: dict[str, Indexed] = {}
        self.amounts: dict[CounterName, int] = {}
        """What it adds to the tenant's counters."""
        self.due: list[str] = []
        """The leases that must still be lapsed when it is appended."""
        self._draft = draft
        self._rules = rules
        self._now = now
        self._conversation = conversation
        self._spent = dict(spent or {})
        self._indexed = indexed
        self._named = dict(named)
        # First, so that no command finds open what has expired.
        if (expiry := next_expiry(state, rules)) and expiry <= now:
            self.add_internal(Expire())

    @property
    def closes_draft(self) -> bool:
        return self.state.claim != self.before.claim

    @property
    def frees_run(self) -> bool:
        """Whether it leaves a run claimable that wasn't."""
        if self.state.run_status != "claimable":
            return False
        was_claimed = any(isinstance(record, RunReleased) for record in self.records)
        has_passed = self.state.answering != self.before.answering
        return was_claimed or has_passed or self.state.shared.run != self.before.shared.run

    def add_internal(self, command: InternalCommand) -> Ack:
        tx = self._decide(command, None, {}, {})
        if isinstance(command, Lapse) and tx.records:
            self.due.append(command.deadline)
        return tx.ack

    def screen(self, command: WritingCommand, actor: Actor, fingerprint: str) -> Ack | None:
        """Comes before `add`. Returns the first `ack` of a command that is a resend."""
        authorize(self.state, self._rules, actor, command)
        if earlier := self._look_up(command.id):
            return _first_ack(earlier, command, (fingerprint, loose_fingerprint(actor, command)))
        for cause in causes_of(command):
            if not ((found := self._look_up(cause)) and found.is_record):
                raise MissingCause(cause)
        return None

    def add(
        self,
        command: WritingCommand,
        actor: Actor,
        fingerprint: str,
        findings: Mapping[Check, Finding] | None = None,
        lookups: Lookups | None = None,
    ) -> Ack:
        tx = self._decide(command, actor, findings or {}, lookups or {})
        if tx.records:
            fields = tx.ack.model_dump(mode="json", exclude_none=True, exclude={"type"})
            is_record = command.id in self.ids
            self.ids[command.id] = Indexed(fields.pop("seq"), is_record, fingerprint, fields)
        return tx.ack

    def _look_up(self, name: str) -> Indexed | None:
        return self.ids.get(name) or self._indexed.get(name)

    def _decide(
        self,
        command: AnyCommand,
        actor: Actor | None,
        findings: Mapping[Check, Finding],
        lookups: Lookups,
    ) -> Transaction:
        facts = Facts(
            rules=self._rules,
            actor=actor,
            now=self._now,
            mint_id=mint_id,
            draft=Draft() if self.closes_draft else self._draft,
            named=self._named,
            findings=findings,
            lookups=lookups,
            conversation=self._conversation,
            spent=self._spent,
        )
        tx = decide(self.state, command, facts)
        for payload in tx.payloads:
            _require_readable(payload)
        self.state = tx.state
        self.records += tx.records
        self.payloads += tx.payloads
        self.states += tx.states
        for counter, amount in amounts_of(
            tx.spending, self._rules.budgets, self._conversation
        ).items():
            self.amounts[counter] = self.amounts.get(counter, 0) + amount
            self._spent[counter] = self._spent.get(counter, 0) + amount
        for record in tx.records:
            for name in names_of(record):
                self.ids[name] = Indexed(record.seq)
                self._named[name] = record
        return tx


def _require_readable(payload: bytes) -> None:
    """Records can be written deeper than they can be read, and not all come through a decoder."""
    if payload.count(b"[") + payload.count(b"{") > _ALWAYS_READABLE:
        try:
            from_json(b"[%b]" % payload)  # As an export has it, one level down.
        except ValueError as error:
            raise TalkwayError("invalid", f"This record couldn't be read again: {error}") from None


def fingerprint_of(actor: Actor, command: WritingCommand) -> str:
    """Equal for the same actor and content, in any key order and under any later release."""
    return _shortened(hashlib.sha256(_canonical(actor, command)).digest())


def loose_fingerprint(actor: Actor, command: WritingCommand) -> str:
    """For a command that a hook has changed. Its own would let someone test a guess of the text."""
    return _shortened(hashlib.sha256(json.dumps([actor.id, command.type]).encode()).digest())


def fingerprint_in_steps(actor: Actor, command: ReportResult) -> Steps[str]:
    """The same, for a result of many megabytes."""
    empty = _canonical(actor, command.model_copy(update={"result_json": ""}))
    before, field, after = empty.rpartition(b'"resultJson": "')
    digest = hashlib.sha256(before + field)
    for piece in windows(command.result_json):
        digest.update(json.dumps(piece)[1:-1].encode())
        yield
    digest.update(after)
    return _shortened(digest.digest())


def _canonical(actor: Actor, command: WritingCommand) -> bytes:
    # Defaults are left out, so that a field added later doesn't change an old command's print.
    content = command.model_dump(
        mode="json", exclude_defaults=True, exclude={"tenant", "traceparent"}
    )
    if isinstance(command, Configure):  # To give a setting its default is a change too.
        content["settings"] = command.to_wire()["settings"]
    return json.dumps([actor.id, command.type, content], sort_keys=True).encode()


def _shortened(digest: bytes) -> str:
    return urlsafe_b64encode(digest[:15]).decode()


def _first_ack(earlier: Indexed, command: WritingCommand, fingerprints: tuple[str, ...]) -> Ack:
    if earlier.fingerprint in (*fingerprints, ""):
        # Once a redaction has erased the fingerprint, another kind of command may get this far.
        with suppress(ValidationError):
            return ACKS[type(command)].model_validate({"seq": earlier.seq, **(earlier.ack or {})})
    raise TalkwayError("id_conflict", f"The id {command.id} was used for another command.")
