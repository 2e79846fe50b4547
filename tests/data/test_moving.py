"""`talkway export` and `talkway import`."""

import asyncio
import codecs
import gzip
import io
import json
import os
import pty
import subprocess
import sys
import termios

import pytest

from harness.gateway import SECRET, environment_of, settings_for
from harness.model import Hold, Say
from harness.peer import text_of
from talkway import Settings
from talkway.data import importing, lines, listing
from talkway.data.exporting import export
from talkway_store import Key, StoreUnavailable, create_store
from tests.data import sample

EXPORT = sample.STORED / "sqlite.export.jsonl"
LINES = EXPORT.read_bytes().splitlines(keepends=True)
RULES = Settings(auth={"secret": SECRET}, runs={"lease_s": 1}).rules({})


def talkway(folder, store, *arguments, **options):
    environment = environment_of(settings_for(folder, store=store.url, **sample.TABLES))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-m", "talkway", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, text=True, **options)


async def exported(store, **filters):
    file = io.BytesIO()
    await export(store, file, **filters)
    return file.getvalue()


async def imported(store, data):
    await importing.check(store, lines.read(io.BytesIO(data)))
    return await importing.load(store, RULES, lines.read(io.BytesIO(data)))


@pytest.fixture
async def blank(sqlite):
    store = create_store(sqlite.url)
    await store.open()
    yield store
    await store.close()


async def test_a_running_deployment_moves_from_sqlite_to_redis(
    sqlite, redis, start_on, model, tmp_path
):
    built = await sample.build(await start_on(sqlite, [sample.pay], **sample.TABLES), model)
    out = await asyncio.to_thread(talkway, tmp_path, sqlite, "export", "all.jsonl")
    file = tmp_path / "all.jsonl"
    assert (out.stderr, file.stat().st_mode & 0o777) == ("Exported 3 conversations.\n", 0o600)

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert talkway(tmp_path, redis, "import", "all.jsonl", stderr=terminal).returncode == 0
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        text = shown.read(65536).decode()
    assert ("Importing:   0%|" in text, "Imported 3 conversations" in text) == (True, True)

    moved = await start_on(redis, [sample.pay], **sample.TABLES)
    assert await exported(moved.gateway.store) == file.read_bytes()
    await sample.check(moved, model, built)


@pytest.mark.usefixtures("unswept")
async def test_a_stored_export_imports_whole_and_again_changes_nothing(sqlite, start_on, model):
    node = await start_on(sqlite, [sample.pay], **sample.TABLES)
    store = node.gateway.store
    await imported(store, EXPORT.read_bytes())
    await sample.check(
        node, model, json.loads(EXPORT.with_name("sqlite.expected.json").read_text())
    )

    await node.gateway.hub.delete(Key(sample.TENANT, "c"))
    await node.gateway.memory.write("", "ada", "size", "Newer")
    before = await exported(store)
    assert (await imported(store, EXPORT.read_bytes())).skipped == 2
    assert await exported(store) == before


async def test_text_that_was_shown_moves_too(sqlite, redis, start_on, model):
    model.reply(Say("Half an "), Hold())
    old = await start_on(sqlite, runs={"lease_s": 1})
    ada = await old.join("ada")
    await ada.ok("send-message", content="Go")
    await ada.until(lambda: ada.streamed == "Half an ")
    data = await exported(old.gateway.store)

    store = create_store(redis.url)
    await store.open()
    await imported(store, data)
    await store.close()
    ada = await (await start_on(redis)).join("ada")
    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert text_of(ada.records("assistant-message", status="interrupted")[0]) == "Half an "


async def test_an_export_can_be_of_one_tenant_or_one_owner(blank):
    await imported(blank, EXPORT.read_bytes())

    async def headings(**filters):
        found = map(json.loads, (await exported(blank, **filters)).splitlines())
        return [(line["type"], line["tenant"]) for line in found if "tenant" in line]

    assert await headings(tenant=sample.TENANT) == [("conversation", sample.TENANT)]
    assert await headings(owner="ada") == [("conversation", "")]


async def test_a_redaction_during_an_export_reaches_what_was_read(store, start_on, monkeypatch):
    node = await start_on(store)
    ada, olga = await node.connect("ada"), await node.connect("olga", "operator")
    await ada.ok("append-message", id="card", content="My card is Xyzzy")
    for _ in range(12):
        await ada.ok("append-message", content="x" * 100_000)
    reader = create_store(store.url)
    await reader.open()
    tail = reader.tail

    async def redact_after_the_first_page(*arguments):
        page = await tail(*arguments)
        await olga.ok("redact", id="once", record="card")
        return page

    monkeypatch.setattr(reader, "tail", redact_after_the_first_page)
    data = await exported(reader)
    await reader.close()
    assert (b'"redaction"' in data, b"Xyzzy" in data) == (True, False)


async def test_an_owners_early_upload_can_be_erased_after_a_move(sqlite, redis, start_on):
    old, new = await start_on(sqlite), await start_on(redis)
    for sub in ("ada", "bob"):
        async with old.http(sub) as http:
            sent = await http.post(f"/v1/conversations/of-{sub}/files", content=b"Xyzzy")
            sent.raise_for_status()
    data = await exported(old.gateway.store, owner="ada")
    await imported(new.gateway.store, data)
    assert (b"bob" in data, b"Xyzzy" in redis.bytes()) == (False, True)
    async with new.http("shop", "app") as http:
        await http.delete("/v1/owners/ada")
    assert b"Xyzzy" not in redis.bytes()


async def test_an_export_finds_a_conversation_that_moves_up_the_list(sqlite, start_on, monkeypatch):
    node = await start_on(sqlite)
    ada, store = await node.connect("ada"), node.gateway.store
    for name in "abcde":
        await ada.ok("append-message", conversation=name, content="x")
    listed, moves = store.listed, ["a"]

    async def listed_and_overtaken(*arguments, **options):
        page = await listed(*arguments, **options)
        if moves:
            await ada.ok("append-message", conversation=moves.pop(), content="x")
        return page

    monkeypatch.setattr(listing, "_PAGE", 2)
    monkeypatch.setattr(store, "listed", listed_and_overtaken)
    assert await export(store, io.BytesIO()) == 5


def respelled(line):
    return json.dumps(dict(reversed(json.loads(line).items()))).encode()


async def test_a_file_that_another_tool_saved_again_imports_the_same(blank):
    await imported(blank, codecs.BOM_UTF8 + b" \r\n\r\n".join(map(respelled, LINES)))
    assert await exported(blank) == EXPORT.read_bytes()


def rewritten(change):
    """With good checksums, as a program of one's own would write it."""
    file = io.BytesIO()
    writer, content = (
        lines.Writer(file),
        [line for _, line in lines.read(io.BytesIO(b"".join(LINES)))],
    )
    for line in change([lines.Start(), *content, lines.End()]):
        writer.write(line)
    return [file.getvalue()]


def with_record(index=None, **changes):
    at = index or AT

    def change(content):
        content[at] = lines.RecordLine(record=content[at].record | changes)
        return content

    return rewritten(change)


AT = next(number for number, line in enumerate(LINES) if b"Guten Tag" in line)
"""The last record of the last conversation, so that all before it is good."""
IN_A_RUN = next(number for number, line in enumerate(LINES) if b'"run-claimed"' in line)

DAMAGE = {
    "changed": ([line.replace(b"Guten", b"Gutem") for line in LINES], AT + 1, "checksum"),
    "missing": (LINES[:AT] + LINES[AT + 1 :], AT + 1, "checksum"),
    "repeated": (LINES[:AT] + LINES[AT - 1 :], AT + 1, "checksum"),
    "cut in a line": ([*LINES[:AT], LINES[AT][:50]], AT + 1, "not valid JSON"),
    "cut after a line": (LINES[:AT], AT + 1, "cut off"),
    "not UTF-8": ([line.replace(b"Guten", b"G\xfcten") for line in LINES], AT + 1, "JSON"),
    "UTF-16": ([EXPORT.read_text("utf-8").encode("utf-16")], 1, "UTF-16"),
    "gzip": ([gzip.compress(b"".join(LINES))], 1, "gunzip"),
    "empty": ([], 1, "empty"),
    "joined": (LINES * 2, len(LINES) + 1, "one file at a time"),
    "another file": ([b'{"role": "user"}\n'], 1, "Talkway export"),
    "newer": ([LINES[0].replace(b'"format":1', b'"format":2')], 1, "format 1"),
    "bad record": (with_record(author=None), AT + 1, "author"),
    "gap": (with_record(seq=9), AT + 1, "record 3 was expected"),
    "impossible": (with_record(kind="vote", wait="w"), AT + 1, "can't follow"),
    "nothing to withdraw": (
        with_record(IN_A_RUN, kind="message-withdrawn", message="m"),
        IN_A_RUN + 1,
        "can't follow",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
async def test_a_damaged_file_is_refused_by_line_and_nothing_is_written(blank, name):
    content, number, cause = DAMAGE[name]
    with pytest.raises(lines.BadExport, match=f"^line {number}: .*{cause}"):
        await imported(blank, b"".join(content))
    assert await blank.tenants() == []


def test_the_command_names_the_file_and_the_line(sqlite, tmp_path):
    (tmp_path / "cut.jsonl").write_bytes(b"".join(LINES[:AT]))
    result = talkway(tmp_path, sqlite, "import", "cut.jsonl")
    message = f"talkway: cut.jsonl: line {AT + 1}: the file is cut off\n"
    assert (result.returncode, result.stderr) == (1, message)


@pytest.mark.parametrize(("tenant", "conversation"), [(sample.TENANT, "c"), ("", "gone")])
async def test_an_id_that_is_taken_stops_it_before_any_write(
    sqlite, start_on, tenant, conversation
):
    node = await start_on(sqlite)
    bob = await node.connect("bob", tenant=tenant)
    await bob.ok("append-message", conversation=conversation, content="Mine")
    before = await exported(node.gateway.store)
    with pytest.raises(lines.BadExport, match=f"line [0-9]+: .*{conversation} "):
        await imported(node.gateway.store, EXPORT.read_bytes())
    assert await exported(node.gateway.store) == before


async def test_an_interrupted_import_leaves_whole_conversations_and_resumes(blank, monkeypatch):
    append = blank.append

    async def failing(key, change):
        if key.tenant:
            raise StoreUnavailable("It is full.")
        return await append(key, change)

    with monkeypatch.context() as patch:
        patch.setattr(blank, "append", failing)
        with pytest.raises(StoreUnavailable):
            await imported(blank, EXPORT.read_bytes())
    assert await listing.conversations(blank, sample.TENANT) == []
    await imported(blank, EXPORT.read_bytes())
    assert await exported(blank) == EXPORT.read_bytes()
