"""A realtime gateway for AI conversations that customers, operators and agents share."""

from talkway.agent.tools import ToolContext, tool
from talkway.app import create_app
from talkway.auth import sign_token
from talkway.base.logs import configure_logs
from talkway.config.loading import SettingsError, load_settings
from talkway.config.settings import Settings

__all__ = [
    "Settings",
    "SettingsError",
    "ToolContext",
    "configure_logs",
    "create_app",
    "load_settings",
    "sign_token",
    "tool",
]
