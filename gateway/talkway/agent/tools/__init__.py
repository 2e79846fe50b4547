"""The tools that the built-in agent can run: HTTP endpoints, Python functions and MCP servers."""

from talkway.agent.tools.functions import tool
from talkway.agent.tools.interface import ServerStatus, ToolContext, ToolOutcome, ToolSetupError
from talkway.agent.tools.toolbox import Toolbox

__all__ = ["ServerStatus", "ToolContext", "ToolOutcome", "ToolSetupError", "Toolbox", "tool"]
