"""`/metrics`, and `--workers`."""

import contextlib
import json
import signal
import subprocess
import sys

import httpx
import psutil
import pytest
import websockets
from prometheus_client.parser import text_string_to_metric_families

from harness.gateway import NodeProcess, environment_of, settings_for
from harness.model import Hold, ReportUsage, Say
from harness.waiting import eventually, free_port


async def scrape(node):
    async with httpx.AsyncClient(verify=False) as http:
        text = (await http.get(f"{node.url}/metrics")).raise_for_status().text
    return {
        " ".join([sample.name.removeprefix("talkway_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def shows(node, expected):
    async def holds():
        return expected.items() <= (await scrape(node)).items()

    await eventually(holds)


async def test_metrics_follow_what_the_node_does(node, model):
    model.reply(Say("One two "), hold := Hold(), Say("three."), ReportUsage(70, 3))
    ada, _ = await node.join("ada"), await node.join("ada")
    await ada.ok("send-message", content="Go")
    await shows(node, {"sockets": 2, "conversations": 1, "runs": 1})
    hold.release()
    await ada.record("run-ended")
    await ada.refused("add-note", content="No")
    await (await node.dial()).send("{")
    ada.drop()
    await shows(
        node,
        {
            "sockets": 1,
            "runs": 0,
            "records_total user-message": 1,
            "runs_ended_total completed": 1,
            "draft_chunks_total": 3,
            "model_tokens_total input": 70,
            "model_tokens_total output": 3,
            "refusals_total forbidden": 1,
            "socket_closes_total 4400": 1,
            "socket_closes_total none": 1,
        },
    )
    assert (await scrape(node))["append_seconds_count"] == 3


async def test_an_agents_absurd_usage_is_stored_and_not_counted(start):
    node = await start(model=None)
    ada, bot = await node.join("ada"), await node.connect("bot", "agent")
    run = (await ada.ok("send-message", content="Go"))["run"]
    claim = (await bot.ok("claim-run", run=run))["claim"]
    usage = {"promptTokens": -5, "completionTokens": 2**62}
    await bot.ok("finish-message", claim=claim, content="Hi", usage=usage)
    await shows(node, {"model_tokens_total input": 0, "model_tokens_total output": 0})


def workers_of(node):
    children = psutil.Process(node.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


async def test_workers_share_a_port_and_their_metrics_and_are_replaced(tables, model, tmp_path):
    with NodeProcess(tmp_path, tables(server={"drain_s": 60}), "--workers", "2") as node:
        await node.start()
        peers = [await node.join("ada") for _ in range(24)]
        await peers[0].ask("Hello")
        assert all([await peer.record("run-ended") for peer in peers])
        await shows(node, {"sockets": 24, "runs_ended_total completed": 1})

        doomed, _ = workers_of(node)
        doomed.kill()
        await eventually(lambda: "worker_ended" in node.log.read_text())
        survivors = [peer for peer in peers if (await is_open(peer))]
        assert 0 < len(survivors) < 24
        await shows(node, {"sockets": len(survivors), "runs_ended_total completed": 1})
        await eventually(lambda: node.log.read_text().count('"listening"') == 3)

        model.reply(hold := Hold(), Say("Late."))
        await survivors[0].ok("send-message", content="Go")
        await hold.reached.wait()
        workers = workers_of(node)
        for process in (node.process, *workers):  # As a terminal's Ctrl+C does.
            process.send_signal(signal.SIGINT)
        assert {await peer.closed() for peer in survivors} == {1012}
        assert (node.process.poll(), hold.closed.is_set()) == (None, False)
        hold.release()
        await eventually(lambda: node.process.poll() is not None)
        assert (node.process.returncode, [w for w in workers if w.is_running()]) == (0, [])
    assert all(json.loads(line) for line in node.log.read_text().splitlines())


async def is_open(peer):
    with contextlib.suppress(AssertionError, websockets.ConnectionClosed):
        return await peer.ok("history")


@pytest.mark.parametrize(
    ("store", "cause"),
    [("sqlite:///t.db", "SQLite serves one process"), ("redis://127.0.0.1:{}", "127.0.0.1:")],
)
def test_workers_that_cant_start_give_one_line(tmp_path, store, cause):
    environment = environment_of(settings_for(tmp_path, store=store.format(free_port())))
    command = [sys.executable, "-m", "talkway", "serve", "--port", "0", "--workers", "2"]
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (1, True), line
