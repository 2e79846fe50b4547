"""The commands of one conversation.

Each takes an optional `id`: give your own to make a command safe to repeat after a restart.
A run joins the trace of `traceparent`, or else that of OpenTelemetry's current span.
"""

import asyncio
import mimetypes
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from talkway_client.arguments import with_changes
from talkway_client.channels import Compactions, Presence
from talkway_client.http import path_of
from talkway_client.session import Session
from talkway_client.wire import AckT, build, decode_history
from talkway_protocol import commands
from talkway_protocol.acks import ACKS, CompactAck, HistoryAck, NoticeAck, RegenerateAck, SendAck
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, PersonPart, TextPart
from talkway_protocol.current_span import current_traceparent
from talkway_protocol.frames import Ack
from talkway_protocol.records import Rating, Record, ToolCall, Wait
from talkway_protocol.settings import ConversationSettings, WhenBusy

Content = str | Sequence[str | PersonPart]


@dataclass(frozen=True, slots=True)
class Stored:
    """A command that took effect."""

    id: str
    """The command's, which is also its record's."""
    seq: int | None
    run: str | None = None
    """The run that it started. A message that has to wait gets its run later."""
    steers: str | None = None
    """The active run, if the message may join it. `LiveConversation.taken` says when it has."""


@dataclass(frozen=True, slots=True)
class Page:
    records: list[Record]
    """Oldest first."""
    more: bool


class Conversation:
    def __init__(self, session: Session, conversation: str, tenant: str | None = None) -> None:
        self.id = conversation
        self._session = session
        self._tenant = tenant
        """Only for a worker that acts outside its token's own tenant."""

    # Messages

    async def send(
        self,
        content: Content,
        *,
        context: JsonObject | None = None,
        causes: Sequence[str] = (),
        supersedes: str | None = None,
        when_busy: WhenBusy | None = None,
        if_waiting: bool = False,
        traceparent: str | None = None,
        id: str | None = None,
    ) -> Stored:
        """Stores a message and has it answered. With `supersedes`, it edits an earlier one.

        `when_busy` says what it does to an active run, in place of the conversation's setting.
        With `if_waiting`, an edit raises `too_late` if a run has taken the message.
        """
        fields = {"context": context, "causes": causes, "supersedes": supersedes}
        busy = {"when_busy": when_busy, "if_waiting": if_waiting or None}
        return await self._write(
            commands.SendMessage,
            id,
            content=_parts(content),
            traceparent=traceparent,
            **fields,
            **busy,
        )

    async def withdraw(self, message: Stored | Record | str, *, id: str | None = None) -> Stored:
        """Takes back your own message while it waits behind a run. After that, `too_late`."""
        return await self._write(commands.WithdrawMessage, id, message=_id_of(message))

    async def post_notice(
        self,
        content: Content,
        *,
        answer: bool = False,
        causes: Sequence[str] = (),
        traceparent: str | None = None,
        id: str | None = None,
    ) -> Stored:
        """For apps and agents: tells everyone, as neither the user nor the assistant.

        With `answer`, it starts a run on your own authority.
        """
        fields = {"answer": answer, "causes": causes, "traceparent": traceparent}
        return await self._write(commands.PostNotice, id, content=_parts(content), **fields)

    async def append(
        self,
        content: Content,
        *,
        context: JsonObject | None = None,
        causes: Sequence[str] = (),
        id: str | None = None,
    ) -> Stored:
        """Stores a message and starts nothing."""
        fields = {"context": context, "causes": causes}
        return await self._write(commands.AppendMessage, id, content=_parts(content), **fields)

    async def note(
        self, content: Content, *, causes: Sequence[str] = (), id: str | None = None
    ) -> Stored:
        """For operators' eyes. It never reaches a model."""
        return await self._write(commands.AddNote, id, content=_parts(content), causes=causes)

    async def reply(
        self,
        content: Content,
        *,
        causes: Sequence[str] = (),
        seen_seq: int | None = None,
        id: str | None = None,
    ) -> Stored:
        """An operator's words to the customer, after `take_over`.

        With `seen_seq`, messages and an escalation after that record stay unanswered.
        """
        fields = {"causes": causes, "seen_seq": seen_seq}
        return await self._write(commands.Reply, id, content=_parts(content), **fields)

    async def give_feedback(
        self,
        record: Record | str,
        rating: Rating,
        *,
        comment: str | None = None,
        id: str | None = None,
    ) -> Stored:
        """Rates an agent's or an operator's message. Your newest rating of it counts."""
        fields = {"record": _id_of(record), "rating": rating, "comment": comment}
        return await self._write(commands.GiveFeedback, id, **fields)

    async def redact(self, record: str, *, id: str | None = None) -> Stored:
        return await self._write(commands.Redact, id, record=record)

    # Runs and waits

    async def cancel(self, run: str, *, id: str | None = None) -> Stored:
        return await self._write(commands.Cancel, id, run=run)

    async def regenerate(
        self, run: str, *, traceparent: str | None = None, id: str | None = None
    ) -> Stored:
        return await self._write(commands.Regenerate, id, run=run, traceparent=traceparent)

    async def approve(
        self,
        wait: Wait | str,
        *,
        arguments: JsonObject | str | None = None,
        reason: str | None = None,
        id: str | None = None,
    ) -> Stored:
        """Approves the model's arguments, with the fields of a dict changed, or those of JSON text.

        Someone else's correction is never taken over unseen: to approve it, pass its text.
        Whoever comes second gets `wait_closed`, with the winner in `details["resume"]`.
        """
        if arguments is not None and not isinstance(arguments, str):
            arguments = with_changes(await self._models_arguments(wait), arguments)
        fields = {"reason": reason, "arguments_json": arguments}
        return await self._resume(wait, id, decision="approve", **fields)

    async def deny(
        self, wait: Wait | str, *, reason: str | None = None, id: str | None = None
    ) -> Stored:
        return await self._resume(wait, id, decision="deny", reason=reason)

    async def respond(self, wait: Wait | str, value: Any, *, id: str | None = None) -> Stored:
        """Answers an `input` wait, or gives a client tool's result."""
        return await self._resume(wait, id, decision="answer", value=value)

    async def take_over(
        self, *, assignee: str | None = None, reason: str | None = None, id: str | None = None
    ) -> Stored:
        """No run starts until `hand_back`."""
        return await self._write(
            commands.HandOver, id, to="human", assignee=assignee, reason=reason
        )

    async def hand_back(self, *, id: str | None = None) -> Stored:
        return await self._write(commands.HandOver, id, to="agent")

    async def hand_over(
        self, agent: str, *, reason: str | None = None, id: str | None = None
    ) -> Stored:
        """Gives the conversation to this agent, from a person or from another agent."""
        return await self._write(commands.HandOver, id, to="agent", agent=agent, reason=reason)

    # The conversation itself

    async def create(
        self,
        *,
        owner: str | None = None,
        agent: str | None = None,
        title: str | None = None,
        metadata: JsonObject | None = None,
        id: str | None = None,
    ) -> Stored:
        fields = {"owner": owner, "agent": agent, "title": title, "metadata": metadata}
        return await self._write(commands.CreateConversation, id, **fields)

    async def update(
        self,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        owner: str | None = None,
        id: str | None = None,
    ) -> Stored:
        """Changes what is given. An empty `title` removes it, and `metadata` is replaced whole."""
        fields = {"title": title, "metadata": metadata, "owner": owner}
        return await self._write(commands.UpdateConversation, id, **fields)

    async def metadata(self) -> JsonObject:
        """Empty if it has none, and for users."""
        return (await self._http("GET")).json().get("metadata") or {}

    async def configure(
        self, settings: ConversationSettings | JsonObject, *, id: str | None = None
    ) -> Stored:
        """Changes the fields that are given, and no other."""
        return await self._write(commands.Configure, id, settings=settings)

    async def set_instructions(self, text: str, *, id: str | None = None) -> Stored:
        return await self._write(commands.SetInstructions, id, text=text)

    async def compact(self, *, id: str | None = None) -> str:
        """Starts a compaction now, and returns its id."""
        command = self._build(commands.Compact, id=id)
        return (await self._request(command, CompactAck)).compaction

    async def delete(self) -> None:
        await self._http("DELETE")

    async def history(self, *, before: int | None = None, limit: int = 100) -> Page:
        """The newest records whose `seq` is below `before`."""
        page, _ = await self._history(before, limit)
        return Page(page.records, page.more)

    # Its other channels

    async def compactions(self) -> Compactions:
        return await Compactions(self._session, self.id)._open()

    async def presence(self) -> Presence:
        return await Presence(self._session, self.id)._open()

    # Files

    async def upload(
        self, file: Path | bytes, *, name: str | None = None, media_type: str | None = None
    ) -> FilePart:
        """Returns the part that attaches it. Its `notice` says what the model won't get."""
        name = name or (file.name if isinstance(file, Path) else "file")
        response = await self._http(
            "POST",
            "files",
            media_type=media_type or mimetypes.guess_type(name)[0] or "application/octet-stream",
            params={"name": name},
            content=await asyncio.to_thread(file.read_bytes) if isinstance(file, Path) else file,
        )
        return FilePart.model_validate_json(response.content)

    async def download(self, file: FilePart | str) -> bytes:
        file_id = file.file_id if isinstance(file, FilePart) else file
        return (await self._http("GET", "files", file_id)).content

    async def _http(self, method: str, *segments: str, **options: Any) -> httpx.Response:
        path = path_of("conversations", self.id, *segments)
        return await self._session.http.request(method, path, tenant=self._tenant, **options)

    async def _find(self, ids: Collection[str]) -> list[Record]:
        """Reads the history backwards until it has these records."""
        found: list[Record] = []
        before, limit = None, 16
        while len(found) < len(ids):
            page, before = await self._history(before, limit)
            found[:0] = [record for record in page.records if record.id in ids]
            if not (page.more and before):
                break
            limit = 100
        return found

    async def _models_arguments(self, wait: Wait | str) -> str:
        """From the log and not the state, so a repeat after the wait's end is the same command."""
        found = [wait] if isinstance(wait, Wait) else await self._find([wait])
        calls = await self._find([w.call for w in found if isinstance(w, Wait) and w.call])
        written = calls[0].arguments_json if calls and isinstance(calls[0], ToolCall) else None
        return written or "{}"  # The gateway will say why there is nothing to correct.

    async def _history(self, before: int | None, limit: int) -> tuple[HistoryAck, int | None]:
        command = self._build(commands.History, before=before, limit=limit)
        return decode_history(await self._request(command, Ack))

    async def _resume(self, wait: Wait | str, id: str | None, **fields: Any) -> Stored:
        return await self._write(commands.ResumeWait, id, wait=_id_of(wait), **fields)

    async def _write(
        self, kind: type[commands.ConversationCommand], id: str | None, **fields: Any
    ) -> Stored:
        command = self._build(kind, id=id, **fields)
        ack = await self._request(command, ACKS[kind])
        run = ack.run if isinstance(ack, SendAck | NoticeAck | RegenerateAck) else None
        return Stored(command.id, ack.seq, run, ack.steers if isinstance(ack, SendAck) else None)

    def _build(
        self, kind: type[commands.ConversationCommand], **fields: Any
    ) -> commands.ConversationCommand:
        if issubclass(kind, commands.TracedCommand):
            fields["traceparent"] = fields.get("traceparent") or current_traceparent()
        return build(kind, conversation=self.id, tenant=self._tenant, **fields)

    async def _request(self, command: commands.ConversationCommand, ack: type[AckT]) -> AckT:
        return await self._session.outbox.request(command, ack)


def _id_of(record: Stored | Record | str) -> str:
    return record if isinstance(record, str) else record.id


def _parts(content: Content) -> list[PersonPart]:
    parts = [content] if isinstance(content, str) else content
    return [TextPart.model_construct(text=p) if isinstance(p, str) else p for p in parts]
