"""A realtime gateway for AI conversations that customers, operators and agents share."""

from talkway.agent.tools import ToolContext, tool
from talkway.app import create_app
from talkway.auth import sign_token
from talkway.config.loading import SettingsError, load_settings
from talkway.config.settings import Settings

__all__ = [
    "Settings",
    "SettingsError",
    "ToolContext",
    "create_app",
    "load_settings",
    "sign_token",
    "tool",
]
