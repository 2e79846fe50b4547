"""Tells other systems what happens in conversations, as Standard Webhooks specifies.

The write that causes an event also stores a job for each receiver, so no crash falls between
the two. A job only points at its records. They are read at delivery, so a redaction holds.

events.py     which events an append causes
messages.py   what a receiver is sent
delivery.py   jobs, requests and retries
"""

from talkway.webhooks.delivery import Webhooks

__all__ = ["Webhooks"]
