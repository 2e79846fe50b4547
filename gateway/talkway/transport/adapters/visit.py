"""One request of a stock client, carried out as native commands."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from talkway.base.ids import random_id
from talkway.conversation.actor import PEOPLE, Actor
from talkway.conversation.manage import agent_for, require_existing_or_creator
from talkway.conversation.names import ending_of
from talkway.conversation.screening import outline
from talkway.files import Upload
from talkway.hub import LiveConversation, NoOutlet, Throttle, UnaryCommand
from talkway.transport.adapters.attachments import StoredFile
from talkway.transport.adapters.following import Follower, StreamPlan
from talkway.transport.adapters.narrator import Narrator
from talkway.transport.adapters.services import Services
from talkway.transport.connection import Connection
from talkway.transport.decoding import decode_command, require_small
from talkway_protocol.acks import SendAck, WriteAck
from talkway_protocol.base import ID_PATTERN, MINTED_PREFIX, JsonObject
from talkway_protocol.content import FilePart, PersonPart, TextPart, text_of
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ToolCall, UserMessage, Wait
from talkway_protocol.settings import WhenBusy

ClientPart = TextPart | Upload | StoredFile

MOST_PARTS = 256
"""Of one message, and answers in one request."""

_LONGEST_REASON = 4096
_LOOK_UP_S = 0.0005
_COMMAND_ID = re.compile(f"(?!{MINTED_PREFIX}){ID_PATTERN}")
_ANSWERED_ALREADY = ("wait_closed", "already_voted")


@dataclass(frozen=True, slots=True)
class Message:
    """A user's message, as their client has it."""

    id: str
    parts: Sequence[ClientPart]
    context: JsonObject | None = None
    when_busy: WhenBusy | None = None


class Visit:
    def __init__(
        self, services: Services, actor: Actor, live: LiveConversation, traceparent: str | None
    ) -> None:
        self.services = services
        self.actor = actor
        self.live = live
        self._session = services.hub.session(actor, NoOutlet())
        self._since = live.state.seq
        self._traceparent = traceparent

    @classmethod
    async def begin(
        cls, services: Services, actor: Actor, conversation: str, traceparent: str | None = None
    ) -> Self:
        services.hub.charge(actor)
        return cls(services, actor, await services.hub.open(actor, conversation), traceparent)

    @property
    def throttle(self) -> Throttle:
        return self.services.hub.throttle(self.actor, self.live.key.conversation)

    def follower(self, narrator: Narrator, connection: Connection) -> Follower:
        hub, conversation = self.services.hub, self.live.key.conversation
        return Follower(hub, self.actor, conversation, self._since, narrator, connection)

    # Messages

    async def stored(self, message: Message) -> UserMessage | None:
        """Its newest version. A client keeps an edited message's id, so an edit's is derived."""
        newest, record_id = None, _record_id(message.id)
        while isinstance(record := await self.live.log.find(record_id), UserMessage):
            newest, record_id = record, _id_of_edit(record.id)
            self.throttle.charge(_LOOK_UP_S)
            await self.throttle.turn()
        return newest

    async def says_the_same(self, message: Message, stored: UserMessage) -> bool:
        if stored.redacted:
            return True  # A client's old copy must not bring it back.
        parts, content = message.parts, stored.content
        if stored.outline:  # A hook changed it, and the client may have either text.
            said, kept = "".join(p.text for p in parts if isinstance(p, TextPart)), text_of(content)
            if said != kept and outline(said, kept) != stored.outline:
                return False
            parts = [part for part in parts if not isinstance(part, TextPart)]
            content = [part for part in content if not isinstance(part, TextPart)]
        if len(parts) != len(content):
            return False
        for given, part in zip(parts, content, strict=True):
            if not await self._is_same(given, part):
                return False
        return True

    async def send(self, message: Message, *, replacing: UserMessage | None) -> StreamPlan:
        self.actor.require_role(PEOPLE, "send-message")
        record_id = _id_of_edit(replacing.id) if replacing else _record_id(message.id)
        uploaded = await self._upload(message.parts)
        run = self.live.state.run
        try:
            ack = await self._command(
                "send-message",
                id=record_id,
                content=list(_content_of(message.parts, iter(uploaded))),
                context=message.context,
                supersedes=replacing and replacing.id,
                whenBusy=message.when_busy,
                causes=[run.id] if run else [],  # For the run's `Follower`, should this steer it.
            )
        except TalkwayError as error:
            # No record names these files, so no redaction could ever remove them.
            if error.code != "unavailable":
                await self.services.files.discard(self.live.key, uploaded)
            # Each try uploads under new file ids, so the hub doesn't know an overlapping resend.
            if error.code == "id_conflict" and (first := await self._sent(message, record_id)):
                return StreamPlan(after=first.seq, requests=frozenset({record_id}))
            raise
        if uploaded:
            await self._discard_if_unused(ack.seq, uploaded)
        assert isinstance(ack, SendAck)
        behind = bool(run and run.principal.id == self.actor.id and not ack.run)
        return StreamPlan(after=ack.seq, requests=frozenset({record_id}), behind=behind)

    async def regenerate(self, run: str, key: str | None = None) -> StreamPlan:
        """Sent again with the same `key`, it has no further effect."""
        again = f"again-{_digest(key)}" if key else random_id(12)
        # A resend names a later `run` than the first did, so the hub wouldn't know it for one.
        if started := key and await self.live.log.find(again):
            return StreamPlan(after=started.seq - 1, runs=frozenset({again}))
        ack = await self._command("regenerate", id=again, run=run)
        # The client has dropped only what followed the last steering message.
        behind = bool((replaced := self.live.state.last_run) and replaced.steered)
        return StreamPlan(after=ack.seq - 1, runs=frozenset({again}), behind=behind)

    def latest_run_for(self, message: UserMessage) -> str | None:
        """The conversation's latest run, if that answers `message`."""
        run = self.live.state.run or self.live.state.last_run
        if run is None:
            return None
        # To a client, an answer belongs to the message above it, even if that asked for none.
        is_before = not message.answer and run.request_seq < message.seq < run.place
        return run.id if is_before or message.id in run.requests else None

    def steering(self) -> frozenset[str]:
        """This actor's messages that the active run is yet to take."""
        requests = self.live.state.run.steering if self.live.state.run else ()
        return frozenset(each.id for each in requests if each.principal.id == self.actor.id)

    # Waits

    def open_wait(self, wait_or_call: str) -> Wait | None:
        return self.live.state.wait(wait_or_call) or self.live.state.wait_on(wait_or_call)

    async def resume(self, wait: str, decision: str, **fields: Any) -> bool:
        """False if it had been answered already."""
        is_editable = (asked := self.live.state.wait(wait)) and asked.editable
        if is_editable and decision == "approve" and fields.get("value") is not None:
            require_small(fields["value"], self.services.limits.record_bytes)
            fields["argumentsJson"] = json.dumps(fields.pop("value"))
        try:
            await self._command("resume", id=random_id(12), wait=wait, decision=decision, **fields)
        except TalkwayError as error:
            if error.code not in _ANSWERED_ALREADY:
                raise
            return False
        return True

    async def refuse(self, wait: str, error: str) -> bool:
        """The page's tool has failed."""
        return await self.resume(wait, "deny", reason=error[:_LONGEST_REASON])

    async def going_on_from(self, asked: Sequence[Wait | ToolCall]) -> StreamPlan:
        """What follows, for a client that has been told everything up to these questions."""
        late = [each for each in asked if isinstance(each, Wait) and not each.blocking]
        # The decision on a non-blocking wait is a request of its own, for a new run.
        decisions = [await self.live.log.find(ending_of(wait.id)) for wait in late]
        runs = frozenset(each.run for each in asked if each not in late)
        requests = frozenset(decision.id for decision in decisions if decision)
        # The stream of a steering message has ended too, so that the client could answer.
        requests |= self.steering() if runs else frozenset()
        return StreamPlan(after=max(each.seq for each in asked), runs=runs, requests=requests)

    async def _command(self, kind: str, **fields: Any) -> WriteAck:
        wire = {"type": kind, "conversation": self.live.key.conversation, **fields}
        limits = self.services.limits
        await self.throttle.run(lambda: require_small(wire, limits.record_bytes))
        command = await self.throttle.run(
            lambda: decode_command(json.dumps(wire).encode(), limits.json_depth)
        )
        assert isinstance(command, UnaryCommand)
        ack = await self._session.call(command, self._traceparent)
        assert isinstance(ack, WriteAck)
        return ack

    async def _sent(self, message: Message, record_id: str) -> UserMessage | None:
        """The record under this id, if it is this actor's and says the same."""
        record = await self.live.log.find(record_id)
        if isinstance(record, UserMessage) and record.author.id == self.actor.id:
            return record if await self.says_the_same(message, record) else None
        return None

    async def _discard_if_unused(self, seq: int, uploaded: Sequence[FilePart]) -> None:
        """A resend of a redacted or changed message is acked, and its new uploads stay unused."""
        live, files = self.live, self.services.files
        record = await live.log.at(seq)
        if not (isinstance(record, UserMessage) and (record.redacted or record.outline)):
            return
        # If this was the first try after all, an edit or a note may have kept its files.
        await live.sync()
        later = live.log.scan(seq, live.head.seq, self.throttle)
        kept = {file_id async for each in later for file_id in files.attached_to(each)}
        await files.discard(live.key, [part for part in uploaded if part.file_id not in kept])

    async def _is_same(self, given: ClientPart, part: PersonPart) -> bool:
        match given, part:
            case StoredFile(), FilePart():
                return given.file_id == part.file_id
            case Upload(), FilePart():
                return given.data == await self.services.files.data(self.live.key, part.file_id)
            case _:
                return given == part

    async def _upload(self, parts: Sequence[ClientPart]) -> list[FilePart]:
        hub, uploads = self.services.hub, [given for given in parts if isinstance(given, Upload)]
        require_existing_or_creator(self.live.state, self.actor, hub.rules)
        for _ in uploads:
            hub.charge(self.actor)
        files, actor = self.services.files, self.actor
        return await files.upload(
            self.live,
            actor.id,
            uploads,
            actor.role,
            self.throttle,
            agent_for(self.live.state, actor),
        )


def _content_of(parts: Sequence[ClientPart], uploaded: Iterator[FilePart]) -> Iterator[JsonObject]:
    for given in parts:
        if isinstance(given, StoredFile):
            yield {"type": "file", "fileId": given.file_id}
        else:
            yield next(uploaded).to_wire() if isinstance(given, Upload) else dict(given)


def _record_id(client_id: str) -> str:
    return client_id if _COMMAND_ID.fullmatch(client_id) else _digest(client_id)


def _id_of_edit(edited: str) -> str:
    return f"edit-{_digest(edited)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
