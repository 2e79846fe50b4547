"""Talkway's Python client. Records, frames and settings are the models of `talkway_protocol`."""

from talkway_client.agent.run import Decision, Run
from talkway_client.agent.tools import Call
from talkway_client.agent.worker import Worker
from talkway_client.channels import Compactions, Inbox, Presence
from talkway_client.client import Client
from talkway_client.conversation import Conversation, Page, Stored
from talkway_client.errors import RunFailed
from talkway_client.live import LiveConversation
from talkway_client.view import Answer, Draft
from talkway_protocol.errors import TalkwayError

__all__ = [
    "Answer",
    "Call",
    "Client",
    "Compactions",
    "Conversation",
    "Decision",
    "Draft",
    "Inbox",
    "LiveConversation",
    "Page",
    "Presence",
    "Run",
    "RunFailed",
    "Stored",
    "TalkwayError",
    "Worker",
]
