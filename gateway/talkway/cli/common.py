"""What the commands share."""

import gc
import re
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
import uvloop

from talkway.agent.tools import ToolSetupError
from talkway.base.logs import configure_logs
from talkway.config.loading import SettingsError, load_settings, settings_file
from talkway.config.running import ServerConfig
from talkway.config.settings import Settings
from talkway.server import ListenError
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreError, StoreUnavailable

_T = TypeVar("_T")
_DEFAULTS = ServerConfig()
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

SETUP_ERRORS = (
    SettingsError,
    StoreError,
    StoreUnavailable,
    ToolSetupError,
    ListenError,
    TalkwayError,
)
"""Each is one line that says what to change, so it is printed without a traceback."""

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="The settings file.", show_default="talkway.toml, if it exists"),
]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]


def load_project(config: Path | None) -> Settings:
    """Reads the settings, and lets their tools and hooks name the modules beside the file."""
    if file := settings_file(config):
        # Last, so that a file there can't take the place of an installed module.
        sys.path.append(str(Path(file).absolute().parent))
    return load_settings(config)


def run(work: Coroutine[Any, Any, _T], server: ServerConfig = _DEFAULTS) -> _T:
    configure_logs(server.log_level, details=server.log_details)
    # The imports never become garbage, and nor does most of what a socket holds. By default,
    # the collector would walk them all again and again while clients connect.
    gc.freeze()
    # Cached records live long too. They reach the oldest generation in small steps, since one
    # pass over the usual ten young ones would stop the loop for over 100 ms.
    gc.set_threshold(10_000, 1, 66)
    return uvloop.run(work)


def harmless(line: str) -> str:
    """Others' text could otherwise move the cursor and overwrite what was printed before it."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
