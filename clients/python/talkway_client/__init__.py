"""Talkway's Python client. Records, frames and settings are the models of `talkway_protocol`."""

from talkway_client.agent.run import Run
from talkway_client.agent.tools import Call
from talkway_client.agent.worker import Worker
from talkway_client.client import Client
from talkway_client.conversation import Conversation, Stored
from talkway_client.errors import RunFailed
from talkway_client.live import LiveConversation
from talkway_client.replica import Answer
from talkway_protocol.errors import TalkwayError

__all__ = [
    "Answer",
    "Call",
    "Client",
    "Conversation",
    "LiveConversation",
    "Run",
    "RunFailed",
    "Stored",
    "TalkwayError",
    "Worker",
]
