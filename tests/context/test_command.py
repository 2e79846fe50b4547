"""`talkway context`, beside a running gateway."""

import asyncio
import json
import os
import sys
from subprocess import PIPE

from harness.gateway import environment_of, settings_for
from harness.model import SUMMARY, Say, Think
from tests.context.talking import compacting, fill, overflow


async def test_it_prints_the_input_and_what_is_missing_from_it(start, model, tmp_path):
    async def talkway_context(*arguments):
        environment = os.environ | environment_of(settings_for(tmp_path, model, **tables))
        command = [sys.executable, "-m", "talkway", "context", *arguments]
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, cwd=tmp_path, stdout=PIPE, stderr=PIPE
        )
        output, errors = await process.communicate()
        return process.returncode, (output or errors).decode()

    tables = {"context": compacting(), "model": {"api": "anthropic"}}
    node = await start(**tables)
    olga = await node.join("olga", "operator")
    await fill(olga)
    model.reply(Think("Hm."), Say("Fine."))
    await olga.ask(overflow("\x1b[2Jnew"))
    note = await olga.ok("add-note", content="For operators.")
    stored = await node.records()

    (_, text), (_, as_json), missing = await asyncio.gather(
        talkway_context("c"), talkway_context("c", "--json"), talkway_context("d")
    )
    compaction = olga.records("compaction-completed")[0]["compaction"]
    assert f"summarised by {compaction}: 1-" in text
    assert f"left out, not-for-model (a note, or a record that says nothing): {note['seq']}" in text
    assert SUMMARY["state"][0] in text
    assert "\\u001b[2Jnew" in text
    assert "For operators." not in text
    report = json.loads(as_json)
    assert report["account"]["compaction"] == compaction
    assert report["input"]["messages"][-1]["content"][-1]["text"] == "Fine."
    assert "providerState" not in as_json
    assert missing == (1, "talkway: not_found: There is no conversation d.\n")
    assert await node.records() == stored
