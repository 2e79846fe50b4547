"""The way in."""

from collections.abc import Iterable
from typing import Self

from talkway_client.agent.tools import Tool
from talkway_client.agent.worker import Turn, Worker
from talkway_client.channels import Inbox
from talkway_client.conversation import Conversation
from talkway_client.live import LiveConversation
from talkway_client.session import Session
from talkway_client.tokens import TokenSource
from talkway_protocol.base import Author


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
