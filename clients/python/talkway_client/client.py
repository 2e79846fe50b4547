"""The way in."""

from collections.abc import Iterable
from datetime import date
from typing import Self

from talkway_client.agent.tools import Tool
from talkway_client.agent.worker import Turn, Worker
from talkway_client.channels import Inbox
from talkway_client.conversation import Conversation
from talkway_client.http import path_of
from talkway_client.live import LiveConversation
from talkway_client.session import Session
from talkway_client.tenant import AgentSummary, DailyUsage
from talkway_client.tokens import TokenSource
from talkway_protocol.base import Author, JsonObject
from talkway_protocol.search import SearchPage


class Client:
    """One person's or one agent's connection to a gateway. It reconnects until it is closed.

    `token` is a JWT, or a function (async or not) that gives a fresh one. `timeout` bounds the wait
    for a command's reply, reconnects included.
    """

    def __init__(self, url: str, token: TokenSource, *, timeout: float = 120.0) -> None:
        self._session = Session(url, token, timeout)

    async def connect(self) -> Self:
        """Raises at once if the gateway is unreachable or refuses the token."""
        await self._session.connection.open()
        return self

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def actor(self) -> Author:
        """Who the token says this is."""
        return self._session.connection.welcome.actor

    @property
    def connected(self) -> bool:
        return self._session.connection.connected

    def reconnect(self) -> None:
        """Drops the socket and opens another, as you may want to after a change of network."""
        self._session.connection.drop()

    def conversation(self, conversation: str) -> Conversation:
        """Its commands alone, without subscribing."""
        return Conversation(self._session, conversation)

    async def join(self, conversation: str) -> LiveConversation:
        """Subscribes, and returns once the newest records and the state are here."""
        return await LiveConversation(self._session, conversation)._open()

    async def inbox(self) -> Inbox:
        return await Inbox(self._session)._open()

    async def search(
        self,
        text: str,
        *,
        conversation: str | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> SearchPage:
        """The records that have all of these words and that this token may read, the newest first.

        A page may be short or empty and still have a `next`, which is the next page's `before`.
        """
        query = {"q": text, "conversation": conversation, "limit": limit, "before": before}
        given = {name: value for name, value in query.items() if value is not None}
        reply = await self._session.http.request("GET", path_of("search"), params=given)
        return SearchPage.model_validate_json(reply.content)

    def worker(
        self,
        agent: str,
        turn: Turn,
        *,
        tools: Iterable[Tool] | None = None,
        concurrency: int = 32,
        tool_timeout: float = 60.0,
    ) -> Worker:
        """A worker for the conversations whose agent is `agent`. The token's role must be `agent`.

        `turn` writes one message, and is called again as long as it calls tools or asks people.
        `tools` are run for it, by their names. Without them, it runs `run.calls` itself.
        """
        return Worker(self._session, agent, turn, tools, concurrency, tool_timeout)

    # The tenant. All but `agents` need an `app` token.

    async def agents(self) -> list[AgentSummary]:
        """Those of the gateway's settings, and the tenant's own."""
        reply = await self._session.http.request("GET", path_of("agents"))
        return [AgentSummary.model_validate(each) for each in reply.json()["agents"]]

    async def put_agent(self, name: str, definition: JsonObject) -> JsonObject:
        """Stores the tenant's own agent, or its changes to a configured one, in place of any."""
        reply = await self._session.http.request("PUT", path_of("agents", name), json=definition)
        return dict(reply.json())

    async def get_agent(self, name: str) -> JsonObject:
        """What `put_agent` stored. If nothing, it raises `not_found`."""
        return dict((await self._session.http.request("GET", path_of("agents", name))).json())

    async def delete_agent(self, name: str) -> None:
        await self._session.http.request("DELETE", path_of("agents", name))

    async def usage(
        self, since: date | str | None = None, until: date | str | None = None
    ) -> list[DailyUsage]:
        """Both days count, and are in UTC."""
        days = {name: str(day) for name, day in (("since", since), ("until", until)) if day}
        reply = await self._session.http.request("GET", path_of("usage"), params=days)
        return [DailyUsage.model_validate(each) for each in reply.json()["usage"]]
