"""Fills a tenant's lists."""

import asyncio
from datetime import datetime

from harness.model import Call
from talkway.base.clock import from_ms
from talkway_protocol.frames import Overview
from talkway_store import START, Append, Key


async def open_approvals(node, model, names):
    """One approval in each conversation. Returns the waits' ids by conversation, oldest first."""
    app, opened = await node.connect("shop", "app"), {}
    console = await node.connect("shop", "app")
    await console.subscribe("inbox")
    for name in names:
        model.reply(Call("refund", {"cents": 5}))
        await app.ok("create-conversation", conversation=name, id="created", title=f"Order {name}")
    await asyncio.gather(*(app.ok("send-message", conversation=n, content="Refund") for n in names))

    def all_wait():
        while console.frames:
            overview = console.frames.pop().get("overview", {})
            if overview.get("id") in names and overview.get("run", {}).get("status") == "waiting":
                opened[overview["id"]] = overview["waits"][0]
        return len(opened) == len(names)

    await console.until(all_wait)
    console.drop()
    order = sorted(opened, key=lambda name: (datetime.fromisoformat(opened[name]["at"]), name))
    return {name: opened[name]["id"] for name in order}


async def add_newer(node, count):
    """Idle conversations that are only rows of the list, as release 0.1 indexed them."""
    store = node.gateway.store
    now = store.now()

    def add(name):
        fields = {"owner": "zoe", "agent": "default", "handler": "agent"}
        overview = Overview(id=name, seq=1, active_at=from_ms(now), **fields).to_json()
        row = {"listings": {"conversations": now}, "overview": overview}
        return store.append(Key("", name), Append(expected=START, tag="t", payloads=[b"{}"], **row))

    for first in range(0, count, 100):
        await asyncio.gather(*(add(f"newer-{n}") for n in range(first, min(first + 100, count))))


async def pages(http, path, place="before", **query):
    """The ids on each page of a list."""
    found = []
    while True:
        page = (await http.get(path, params=query)).raise_for_status().json()
        found.append([overview["id"] for overview in page["conversations"]])
        if "next" not in page:
            return found
        query[place] = page["next"]


async def until_counted(peer, waiting, mine=0):
    def counts():
        return [(frame["waiting"], frame["mine"]) for frame in peer.of_type("inbox-count")]

    await peer.until(lambda: counts()[-1:] == [(waiting, mine)])
