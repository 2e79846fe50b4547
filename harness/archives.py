"""Archives for tests, on either database."""

import contextlib
import secrets
import sqlite3

from harness import postgres
from harness.waiting import eventually
from talkway_store import Key

DATABASES = ["sqlite", "postgres"]


def archives(request, database):
    """An async function that gives the URL of another empty archive."""
    if database == "postgres":
        return request.getfixturevalue("shared_postgres").new_schema
    folder = request.getfixturevalue("tmp_path")

    async def new_file():
        return f"sqlite:///{folder}/archive-{secrets.token_hex(4)}.db"

    return new_file


async def query(url, text):
    """Runs one statement as a user's own program would, and returns the rows as tuples."""
    if url.startswith("postgres"):
        return await postgres.query(url, text)
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db, db:
        return db.execute(text).fetchall()


async def everything_in(url):
    """All rows of all tables, as one text."""
    tables = "logs entries ids checkpoints blobs values headings passages"
    return repr([await query(url, f"SELECT * FROM talkway_{table}") for table in tables.split()])


async def until_archived(node, conversation="c", tenant=""):
    """Returns once a node in this event loop finds that all of a conversation has left Redis."""

    async def has_left():
        [extent] = await node.gateway.store._live.extents([Key(tenant, conversation)])
        return extent.head.seq and extent.base == extent.head

    await eventually(has_left)
