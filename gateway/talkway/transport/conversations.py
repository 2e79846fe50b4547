"""`/v1/conversations` and `/v1/inbox`: what a token may read without a socket, and deleting."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from talkway.base.ids import random_id
from talkway.conversation.actor import APPS, Actor
from talkway.conversation.manage import may_delete
from talkway.conversation.names import ending_of
from talkway.conversation.published import state_seen_by
from talkway.hub import (
    LARGEST_PAGE,
    Hub,
    LiveConversation,
    NoOutlet,
    RecordPage,
    Throttle,
    directory,
    head_of,
)
from talkway.transport.http import Authenticate, json_reply, path_id, query_of
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import ID_PATTERN, Id, JsonObject, WireModel
from talkway_protocol.commands import Cancel
from talkway_protocol.context import Compaction
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import ConversationState, Overview
from talkway_protocol.privacy import Private
from talkway_protocol.records import CompactionRecord, Record
from talkway_protocol.transcript import Entry, Transcript
from talkway_protocol.visibility import masked
from talkway_store import Key, Store

_PAGE_BYTES = 4 * 1024 * 1024
_LONGEST_LIST = 200
_DELETE_ATTEMPTS = 20


_Next = Annotated[str, Field(pattern=rf"^[0-9]{{1,15}}\.{ID_PATTERN}$")]
_NEXT = "The `next` of the page before."
_LIST_LIMIT = f"A page has {_LONGEST_LIST} at most, whatever this asks for."
_PAGE_LIMIT = f"A page has {LARGEST_PAGE} at most, whatever this asks for."


class _ListQuery(BaseModel):
    limit: int = Field(default=50, ge=1, description=_LIST_LIMIT)
    before: _Next | None = Field(default=None, description=_NEXT)
    attention: bool = Field(default=False, description="Only those that wait for staff.")
    id: Id | None = Field(default=None, description="Only this one.")
    search: str = Field(
        default="", max_length=200, description="Text in its id, owner, title or preview."
    )


class _InboxQuery(BaseModel):
    limit: int = Field(default=50, ge=1, description=_LIST_LIMIT)
    after: _Next | None = Field(default=None, description=_NEXT)
    mine: bool = Field(default=False, description="Only those that are assigned to the caller.")


class _RecordsQuery(BaseModel):
    limit: int = Field(default=100, ge=1, description=_PAGE_LIMIT)
    before: int | None = Field(default=None, ge=1, description="The newest below this `seq`.")
    after: int | None = Field(default=None, ge=0, description="The oldest above this `seq`.")


class _TranscriptQuery(_RecordsQuery):
    limit: int = Field(default=LARGEST_PAGE, ge=1, description=_PAGE_LIMIT)


class ConversationList(WireModel):
    conversations: list[Overview]
    next: str | None = None
    """Asks for the next page. Absent on the last; a short page may have one."""


class Conversation(ConversationState):
    """A conversation's state and its metadata."""

    metadata: Private[JsonObject | None] = None


class RecordList(WireModel):
    records: list[Record]
    """Oldest first."""
    more: bool


class TranscriptPage(WireModel):
    entries: list[Entry]
    more: bool
    first_seq: int | None = None
    """The `before` of the next page."""


def routes(hub: Hub, store: Store, authenticate: Authenticate) -> list[Resource]:
    reads = _Conversations(hub, store, authenticate)
    one = "/v1/conversations/{conversation}"
    return [
        Resource(
            "/v1/conversations",
            get=Operation(
                reads.listed,
                "listConversations",
                "List conversations, the latest first",
                {200: ConversationList},
                query=_ListQuery,
            ),
        ),
        Resource(
            "/v1/inbox",
            get=Operation(
                reads.inbox,
                "listInbox",
                "List what waits for staff, the longest first",
                {200: ConversationList},
                query=_InboxQuery,
            ),
        ),
        Resource(
            one,
            get=Operation(
                reads.state,
                "getConversation",
                "Get a conversation's state",
                {200: Conversation},
                refusals=[410],
            ),
            delete=Operation(
                reads.delete,
                "deleteConversation",
                "Delete a conversation",
                {204: None},
                refusals=[409],
            ),
        ),
        Resource(
            one + "/records",
            get=Operation(
                reads.records,
                "listRecords",
                "Read a page of the log",
                {200: RecordList},
                query=_RecordsQuery,
                refusals=[410],
            ),
        ),
        Resource(
            one + "/transcript",
            get=Operation(
                reads.transcript,
                "getTranscript",
                "Read a page of the log in reading order",
                {200: TranscriptPage},
                query=_TranscriptQuery,
                refusals=[410],
            ),
        ),
        Resource(
            one + "/compactions/{compaction}",
            get=Operation(
                reads.compaction,
                "getCompaction",
                "Get a compaction",
                {200: Compaction},
                refusals=[410],
            ),
        ),
    ]


class _Conversations:
    def __init__(self, hub: Hub, store: Store, authenticate: Authenticate) -> None:
        self._hub = hub
        self._store = store
        self._authenticate = authenticate

    async def listed(self, request: Request) -> Response:
        actor, query = await self._actor(request), query_of(request, _ListQuery)
        name = directory.ATTENTION if query.attention else directory.ALL
        limit, below = min(query.limit, _LONGEST_LIST), _place(query.before)
        wanted = directory.Query(name, limit, below, _PAGE_BYTES, query.id, query.search)
        return await self._list(actor, lambda: self._hub.listed(actor, wanted))

    async def inbox(self, request: Request) -> Response:
        actor, query = await self._actor(request), query_of(request, _InboxQuery)
        limit, after = min(query.limit, _LONGEST_LIST), _place(query.after)
        return await self._list(
            actor, lambda: self._hub.waiting(actor, limit, after, _PAGE_BYTES, mine=query.mine)
        )

    async def state(self, request: Request) -> Response:
        async with self._reading(request) as (actor, throttle, live):
            state = live.state
            record = await live.log.at(state.metadata_seq)
            metadata = masked(actor.audience, record).metadata if record else None
            more = {} if metadata is None else {"metadata": metadata}
            return await throttle.run(
                lambda: json_reply(
                    state_seen_by(actor.audience, state, live.rules).to_wire() | more
                )
            )

    async def records(self, request: Request) -> Response:
        return await self._page(request, _RecordsQuery, _as_records)

    async def transcript(self, request: Request) -> Response:
        return await self._page(request, _TranscriptQuery, _as_transcript)

    async def compaction(self, request: Request) -> Response:
        async with self._reading(request) as (actor, throttle, live):
            name = path_id(request, "compaction")
            record = await live.log.find(ending_of(name)) or await live.log.find(name)
            if not isinstance(record, CompactionRecord):
                raise TalkwayError("not_found", f"There is no compaction {name}.")
            return await throttle.run(
                lambda: json_reply(masked(actor.audience, record.as_compaction()))
            )

    async def delete(self, request: Request) -> Response:
        actor, conversation = await self._actor(request), path_id(request, "conversation")
        if not may_delete(actor, self._hub.rules):
            actor.require_role(APPS, "Deleting a conversation")
        # No record is read, so that none can stand in the way. An app's access needs no owner.
        actor.require_access(conversation, owner=None)
        key = Key(actor.tenant, conversation)
        head = await head_of(self._store, key)
        if head.is_unwritten:
            raise _not_found(conversation)
        if not head.deleted:
            await (
                self._hub.delete(key, by=actor.author)
                if actor.role in APPS
                else self._delete_own(actor, key)
            )
        return Response(status_code=204)

    async def _delete_own(self, actor: Actor, key: Key) -> None:
        """Only at a head where it is theirs, and where an answer has been charged so far."""
        session = self._hub.session(actor, NoOutlet())
        for _ in range(_DELETE_ATTEMPTS):
            try:
                live = await self._hub.open(actor, key.conversation)
                if live.state.owner != actor.id:
                    raise TalkwayError("forbidden", "Only its owner may delete a conversation.")
                if (run := live.state.run) and live.state.claim:
                    await session.call(
                        Cancel(id=random_id(), conversation=key.conversation, run=run.id)
                    )
                if await self._hub.delete(key, live.head, actor.author):
                    return
            except TalkwayError as error:
                if error.code == "deleted":
                    return
                if error.code != "run_ended":
                    raise
        raise TalkwayError("busy", "The conversation kept changing. Try again.")

    async def _actor(self, request: Request) -> Actor:
        actor = await self._authenticate(request)
        self._hub.charge(actor)
        return actor

    async def _list(
        self, actor: Actor, read: Callable[[], Awaitable[directory.ListPage]]
    ) -> Response:
        throttle = self._hub.throttle(actor)
        async with throttle.job():
            page = await read()
            place = "{}.{}".format(*page.next) if page.next else None
            listed = ConversationList(conversations=page.overviews, next=place)
            return await throttle.run(lambda: json_reply(listed))

    @asynccontextmanager
    async def _reading(
        self, request: Request
    ) -> AsyncIterator[tuple[Actor, Throttle, LiveConversation]]:
        actor, conversation = await self._actor(request), path_id(request, "conversation")
        throttle = self._hub.throttle(actor, conversation)
        async with throttle.job():
            live = await self._hub.open(actor, conversation)
            if live.state.owner is None:
                raise _not_found(conversation)
            yield actor, throttle, live

    async def _page(
        self, request: Request, kind: type[_RecordsQuery], shape: Callable[[RecordPage], object]
    ) -> Response:
        async with self._reading(request) as (actor, throttle, live):
            query = query_of(request, kind).model_dump()
            page = await live.history(actor.audience, throttle, max_bytes=_PAGE_BYTES, **query)
            body = await throttle.run(lambda: shape(page))
            return await throttle.run(lambda: json_reply(body))


def _place(text: str | None) -> directory.Place | None:
    if text is None:
        return None
    score, _, conversation = text.partition(".")
    return int(score), conversation


def _as_records(page: RecordPage) -> RecordList:
    return RecordList(records=page.records, more=page.more)


def _as_transcript(page: RecordPage) -> TranscriptPage:
    first_seq = page.records[0].seq if page.records else None
    entries = Transcript(page.records).entries
    return TranscriptPage(entries=entries, more=page.more, first_seq=first_seq)


def _not_found(conversation: str) -> TalkwayError:
    return TalkwayError("not_found", f"There is no conversation {conversation}.")
