"""The chat page and the operator console."""

from talkway.web.pages import routes

__all__ = ["routes"]
