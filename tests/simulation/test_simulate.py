import asyncio
import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import pytest

from loadtests.chaos.evidence import SECRET, Evidence, Occasion
from loadtests.chaos.report import Report
from loadtests.chaos.roster import TENANTS, agents_of
from loadtests.chaos.workload import Workload
from loadtests.simulate import world
from loadtests.simulate.__main__ import main
from loadtests.simulate.faults import ARCHIVE_FAULTS, FAULTS
from loadtests.simulate.running import simulate
from loadtests.simulate.server import Server
from loadtests.simulate.watched import WatchedServer
from talkway.agent.inputs import matching
from talkway.data import searching
from talkway.indexing import indexer
from talkway.indexing.texts import searchable
from talkway_protocol.commands import WritingCommand
from talkway_store import START, DraftWrite, Key, Piece
from talkway_store.sql import index

COMMANDS = 1200
"""Of each seed."""
SEEDS = range(1, 25)
WITH_AN_ARCHIVE = [seed for seed in SEEDS if Workload(seed).has_archive]

pytestmark = pytest.mark.timeout(900)


@cache
def report_of(seed):
    return simulate(seed, COMMANDS)


def merged(reports):
    whole = Report()
    for report in reports:
        whole.merge(report)
    return whole


def with_enough(seeds):
    """Gives a test the report of more and more seeds, until it passes or they run out.

    What is rare falls into other seeds whenever the gateway's behaviour changes a little.
    """

    def decorate(check):
        def test():
            for count in range(1, len(seeds) + 1):
                report = merged(map(report_of, seeds[:count]))
                assert not report.violations, "\n".join(report.lines())
                with suppress(AssertionError, KeyError):
                    check(report)
                    return
            check(report)

        return test

    return decorate


def test_the_promises_hold_with_and_without_an_answer_hook_and_an_archive():
    report = merged(map(report_of, SEEDS[:4]))
    assert not report.violations, "\n".join(report.lines())


@with_enough(SEEDS)
def test_the_promises_hold_through_each_kind_of_fault(report):
    kinds = {fault.__name__.replace("_", " ") for fault in FAULTS + ARCHIVE_FAULTS}
    assert set(report.counts["faults"]) > kinds
    assert report.counts["lost records"]


@with_enough(SEEDS)
def test_every_writing_command_takes_effect_and_none_dominates(report):
    types = {command.model_fields["type"].default for command in get_args(WritingCommand)}
    assert set(report.counts["acknowledged commands"]) == types
    sent = report.counts["commands"]
    assert max(sent.values()) <= 0.3 * sent.total()


@with_enough(SEEDS)
def test_the_features_that_meet_are_all_used(report):
    used = {name: set(tally) for name, tally in report.counts.items()}
    assert used["waits"] == {"approval", "non-blocking", "quorum", "client-tool", "input"}
    assert used["edits"] == {"with a file", "without"}
    assert used["deleted conversations"] == {"default", "billing", "own", "desk"}
    assert used["models"] == {agent.model for t in TENANTS for agent in agents_of(t).values()}
    assert used["handovers"] >= {f"{by}: an agent" for by in ("a model", "a worker", "staff")}
    assert used["hooked records"] >= {"user-message", "assistant-message"}
    assert used["errors"] >= {"refused", "budget_exceeded", "arguments_changed"}
    assert used["counters compared"] == {"conversation", "user", "usage"}
    assert used["steering"] >= {"taken by built-in", "taken by own", "only queued"}
    assert "overtaken" in used["tool results"]
    assert used["withdrawals"] == {"withdrawn", "edited"}
    assert used["notices"] >= {"app", "app, for an answer"}
    assert used["progress"] >= {"to user", "to operator"}
    assert "kept" in used["answers with sources"]
    assert "displaced" in used["visitors"]
    assert used["corrected executions"]
    kinds = {"invoke_agent", "chat", "execute_tool", "wait", "hook", "compact", "join_run"}
    assert used["spans"] == kinds
    assert used["states compared"] == {"idle", "with a run"}
    assert "compaction-completed" in used["compactions"]
    assert len(used["erased records"]) >= 6


@with_enough(SEEDS)
def test_conversations_leave_and_come_back_and_are_searched(report):
    used = {name: set(tally) for name, tally in report.counts.items()}
    assert used["evictions"] >= {"idle", "with an open approval"}
    assert used["returns"] >= {"a message", "a redaction", "an expiry", "the deletion"}
    assert used["undone by failovers"] == {"confirmation", "eviction", "return"}
    assert used["searches"] == set(get_args(Occasion))
    assert used["search results"] == {"for user", "for operator"}
    compared, deleted = (report.counts[n] for n in ("archives compared", "deleted conversations"))
    assert 0 < compared.total() < deleted.total()


@with_enough(WITH_AN_ARCHIVE)
def test_both_kinds_of_agent_recall_and_look_up_also_with_the_archive_out(report):
    used = {name: set(tally) for name, tally in report.counts.items()}
    assert used["recalls"] == {"built-in", "own"}
    assert used["recalled records"] >= {"user-message", "assistant-message", "tool-result"}
    assert used["lookups"] >= {"found for built-in", "found for own", "not run"}
    assert len(used["turns with no archive"]) == 4


def test_a_seed_gives_one_digest_in_any_process():
    report = merged(map(report_of, (2, 3)))
    other_hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    options = ["--seed=2", "--seeds=2", f"--commands={2 * COMMANDS}"]
    finished = subprocess.run(
        [sys.executable, "-m", "loadtests", "simulate", *options],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": other_hash_seed},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    summary = json.loads(finished.stdout.splitlines()[-1])
    assert summary["digest"] == report.digest
    assert summary["commands"] == report.counts["commands"].total() >= 2 * COMMANDS


def test_a_group_cancels_its_tasks_in_one_order_wherever_they_lie_in_memory():
    async def cancel_a_group():
        order = []

        async def member(number):
            try:
                await asyncio.Event().wait()
            finally:
                order.append(number)

        with suppress(TimeoutError):
            async with asyncio.timeout(1), asyncio.TaskGroup() as group:
                members = [group.create_task(member(number)) for number in range(50)]
        return order, members  # While these live, the next run's tasks lie elsewhere.

    (first, _), (second, _) = [world.run(1, cancel_a_group) for _ in range(2)]
    assert first == second
    assert sorted(first) == list(range(50))


def test_another_seed_gives_another_digest():
    assert report_of(2).digest != report_of(3).digest


def test_hooked_text_is_found_even_in_a_write_that_the_store_refuses():
    strays, piece = Evidence("strays"), Piece(0, 1, SECRET[0].encode())
    outcome = WatchedServer(strays).write_draft(
        None, DraftWrite(Key("t", "c"), "claim", piece, START)
    )
    assert not outcome[0]
    assert list(strays.copies.texts.values()) == [SECRET[0]]


def test_a_violation_fails_the_run_and_says_how_to_replay_it(monkeypatch, capsys):
    append = Server.append

    def without_erasing(server, node, key, change):
        return append(server, node, key, replace(change, rewrites={}))

    monkeypatch.setattr(Server, "append", without_erasing)
    for seed in SEEDS[3:]:  # Until one erases something.
        monkeypatch.setattr(sys, "argv", ["simulate", f"--seed={seed}", "--commands=400"])
        status = main()
        *lines, replay, last = capsys.readouterr().out.splitlines()
        if status:
            break
    assert status == 1
    assert any("the store's log still has" in line for line in lines)
    assert replay == f"To replay: scripts/loadtest simulate --seed {seed} --commands 400"
    assert json.loads(last)["violations"] > 0


def test_an_index_that_keeps_erased_words_and_shows_notes_to_users_is_caught(monkeypatch):
    for module in (indexer, searching):
        monkeypatch.setattr(module, "searchable", lambda _, record: searchable("operator", record))
    remove = index.remove

    def keeping_passages(ranges):
        for statement in remove(ranges):
            if "talkway_passages" not in statement.text:
                yield statement

    monkeypatch.setattr(index, "remove", keeping_passages)
    broken = {"archive_keeps_nothing_erased", "deleted_is_gone", "searches_keep_to_their_token"}
    caught = set()
    for seed in WITH_AN_ARCHIVE[1:]:
        caught |= set(simulate(seed, commands=600).violations)
        if caught >= broken:
            break
    assert caught == broken


def test_recall_that_waits_for_a_silent_archive_is_caught(monkeypatch):
    monkeypatch.setattr(matching, "in_time", lambda reply: reply)
    assert set(simulate(seed=2, commands=1).violations) == {"turns_outlast_the_archive"}
