"""The chat, as a page and as a custom element, and the operator console."""

from talkway.web.pages import routes, with_front_page

__all__ = ["routes", "with_front_page"]
