from collections.abc import Callable

from loadtests.compare.system import System
from loadtests.compare.systems.nats import Nats
from loadtests.compare.systems.nchan import Nchan
from loadtests.compare.systems.socketio import SocketIoNode, SocketIoPython
from loadtests.compare.systems.talkway import Talkway, TalkwayAgent

PEERS: dict[str, Callable[[], System]] = {
    "socketio-node": SocketIoNode,
    "socketio-python": SocketIoPython,
    "nchan": Nchan,
    "nats": Nats,
}
OURS: dict[str, Callable[[], System]] = {
    "talkway": Talkway,
    "talkway-no-tick": lambda: Talkway(server={"tick_ms": 0}),
    "talkway-agent": TalkwayAgent,
}
