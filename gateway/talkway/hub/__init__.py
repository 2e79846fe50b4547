"""Live conversations, for any transport and any worker. The other layers import only from here.

commits/    queues commands, runs their steps, decides them in batches and appends
live/       this node's copy of each conversation in use, its log and its fan-out
workers/    claims and drafts
channels/   subscriptions
"""

from talkway.hub import directory
from talkway.hub.commits.appends import append_for
from talkway.hub.hub import Hub
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.log import (
    LARGEST_PAGE,
    Indexed,
    Log,
    RecordPage,
    head_of,
    log_changed,
    parse_record,
)
from talkway.hub.node import Ports
from talkway.hub.outlet import DeltaFrame, Encoded, Frame, NoOutlet, Outlet
from talkway.hub.session import Session, UnaryCommand
from talkway.hub.throttling import SERVICES, SLICE_S, Throttle
from talkway.hub.workers.worker import ClaimedWrite

__all__ = [
    "LARGEST_PAGE",
    "SERVICES",
    "SLICE_S",
    "ClaimedWrite",
    "DeltaFrame",
    "Encoded",
    "Frame",
    "Hub",
    "Indexed",
    "LiveConversation",
    "Log",
    "NoOutlet",
    "Outlet",
    "Ports",
    "RecordPage",
    "Session",
    "Throttle",
    "UnaryCommand",
    "append_for",
    "directory",
    "head_of",
    "log_changed",
    "parse_record",
]
