"""Each check passes sound evidence, and fails once the evidence is corrupted."""

from dataclasses import replace

import pytest

from loadtests.chaos.checks import CHECKS, violations
from loadtests.chaos.evidence import (
    BUDGET,
    FOREIGNER,
    FORGERY,
    INSIDE,
    INSTRUCTIONS,
    NOTICE,
    PRIVATE,
    PROGRESS,
    SECRET,
    STRANGER,
    VETO,
    VISITOR,
    Connection,
    Loss,
    traceparent_of,
)
from loadtests.chaos.report import Report
from tests.chaos.recalling import (
    ANSWER,
    ANSWERED,
    BY_ADA,
    QUOTE,
    THOUGHT,
    Recalling,
    block,
    outage,
)
from tests.chaos.story import (
    CORRECTED,
    ERASED,
    FILE,
    LATER,
    OLGA,
    PAGE,
    STEERING,
    TOKENS,
    WRITTEN,
    log,
    says,
    sent,
    story,
)
from tests.chaos.tampering import Tampering

_RUN = {"id": "other", "agent": "default", "principal": OLGA}
_FOREIGN = BY_ADA, "Order word1x5z"


def _labelled(text):
    return f'<talkway-data kind="posted">\n{text}\n</talkway-data>'


def _asked(tampering):
    return Recalling(tampering).ask()


_RUN_SPAN = {
    "name": "invoke_agent default",
    "talkway.run.id": "run",
    "talkway.outcome": "completed",
    **dict(zip(("trace", "parent"), traceparent_of("ask").split("-")[1:3], strict=True)),
    "span": "1",
}
_PLACE = {"id": "1" * 32, "span": "1" * 16, "sampled": True}
_WAIT_SPAN = _RUN_SPAN | {"name": "wait", "talkway.wait.id": "wait", "span": "2", "parent": "1"}


def _spans(*spans):
    return lambda tampering: tampering.evidence.spans.extend(spans)


CORRUPTIONS = {
    "spans_follow_the_log": {
        "twice": _spans(_RUN_SPAN, _RUN_SPAN),
        "another outcome": _spans(_RUN_SPAN | {"talkway.outcome": "failed"}),
        "another trace": _spans(_RUN_SPAN | {"trace": "other"}),
        "a stray wait": _spans(_RUN_SPAN, _WAIT_SPAN | {"parent": "other"}),
    },
    "traces_keep_to_themselves": {
        "text": _spans(_RUN_SPAN | {"error.type": LATER}),
        "shown to a user": lambda t: t.after[-1]["record"].update(trace=_PLACE),
    },
    "acknowledged_is_stored": {
        "lost": lambda t: t.change("hello", id="other"),
        "altered": lambda t: t.change("ask", content=says("Pay twice")),
        "past the end": lambda t: t.reply(t.olga.sent[0], seq=99),
    },
    "shown_is_stored": {
        "a record": lambda t: t.log.pop(),
        "a token": lambda t: t.change("answer", content=says("0.0 "), status="interrupted"),
        "a token twice": lambda t: t.after.insert(1, t.before[-1]),
        "a token skipped": lambda t: t.after.pop(0),
        "a token, and another claim's lost": lambda t: t.lose_a_token("other"),
    },
    "answers_are_the_models": {
        "cut and complete": lambda t: t.change("answer", content=says("0.0 ")),
        "garbled": lambda t: t.change("answer", content=says("0.0 0.0 "), status="cancelled"),
    },
    "causes_come_first": {
        "a later cause": lambda t: t.change("hello", causes=["ask"]),
        "a wrong number": lambda t: t.change("note", seq=4),
    },
    "a_socket_keeps_its_order": {"swapped": lambda t: t.ada.sent.reverse()},
    "clients_have_the_gateways_state": {
        "another value": lambda t: t.sample.in_client.update(run={"id": "run"}),
        "a field that it lacks": lambda t: t.sample.at_gateway.update(title="Order"),
        "more than a lost redaction erased": lambda t: t.keep_in_the_client(f"{LATER} {STEERING}"),
    },
    "nothing_is_skipped_or_repeated": {
        "no reset after a lost record": Tampering.show_a_lost_record,
        "a gap": lambda t: t.after.pop(3),
        "no beginning": lambda t: t.before.pop(1),
        "a repeat": lambda t: t.after.insert(0, t.before[-2]),
        "a hidden record": lambda t: t.before.append({"type": "record", "record": t.log[4]}),
    },
    "resets_come_when_due": {
        "none for a forged cursor": lambda t: setattr(t.ada.connections[1], "cursor", "forged"),
        "one for no reason": lambda t: t.after.append(t.before[0]),
        "one for a loss that it never saw": lambda t: (
            t.lose("gone", "handover", 15, to="agent"),
            t.after.insert(3, t.before[0]),
        ),
    },
    "commands_take_effect_once": {
        "stored twice": lambda t: t.add("note", id="note"),
        "another ack": lambda t: t.ada.sent[0].replies[1].update(seq=3),
        "refused and stored": lambda t: t.reply(t.olga.sent[0], code="busy"),
    },
    "a_reused_id_is_refused": {"acknowledged": lambda t: t.reply(t.ada.sent[2], seq=2)},
    "tokens_count_once": {
        "twice": lambda t: t.evidence.spent.counters.update(conversation=2 * TOKENS),
        "not at all": lambda t: t.evidence.spent.counters.update(conversation=0),
        "an estimate that was replaced": lambda t: t.spend(TOKENS - 1),
        "a title that wasn't counted": lambda t: t.change(
            "note", kind="conversation-titled", usage={"promptTokens": 1}
        ),
        "more than a refused answer has": lambda t: (
            t.fail("refused"),
            t.evidence.spent.counters.update(conversation=200),
        ),
        "too much usage": lambda t: t.evidence.usage.counted.update(prompt=1),
        "usage under another name": lambda t: t.evidence.usage.counted.update(other=1),
        "too little for a part of the logs": lambda t: (
            setattr(t.evidence.usage, "is_whole", False),
            t.evidence.usage.counted.clear(),
        ),
    },
    "tools_run_as_voted": {
        "the model's, after a correction": lambda t: (t.correct(), t.execute(body=WRITTEN)),
        "a bare approval of a correction": lambda t: t.correct(approved=None),
        "a vote for other arguments": lambda t: t.correct_with_a_vote("yes", WRITTEN),
        "a vote that has lapsed": lambda t: t.correct_with_a_vote("new", CORRECTED),
    },
    "agents_keep_to_their_own": {
        "another's tool": lambda t: t.change("call", name="credit"),
        "a tool that the tenant has taken away": lambda t: (
            setattr(t.evidence, "tenant", "globex"),
            t.change("run", agent="billing"),
            t.change("created", agent="billing"),
        ),
        "the former agent's worker": lambda t: t.reassign("claim"),
        "another's model": lambda t: t.ask_the_model("small"),
        "a handover that isn't listed": lambda t: t.hand_over(1, to="desk"),
    },
    "handovers_are_bounded": {
        "a fifth": lambda t: t.hand_over(5),
        "stopped early": lambda t: (t.hand_over(3), t.fail("too_many_handovers")),
    },
    "budgets_hold": {
        "a step past it": lambda t: (t.spend(BUDGET), t.ask_the_model()),
        "a run within it": lambda t: (t.spend(BUDGET - 1), t.fail("budget_exceeded")),
        "another's message": lambda t: (
            t.spend(BUDGET),
            t.reply(t.olga.sent[0], code="budget_exceeded"),
        ),
    },
    "hooked_text_is_nowhere": {
        "in the log": lambda t: t.change("hello", content=says("".join(SECRET))),
        "in a lost record": lambda t: t.lose("gone", "note", 15, content=says(VETO)),
        "its start in a delta": lambda t: t.before[-1].update(text=SECRET[0]),
        "its end in the store": lambda t: t.copies.texts.update(draft=SECRET[1]),
        "in a reply": lambda t: t.reply(t.ada.sent[3], code="refused", message=VETO),
        "in an input": lambda t: t.prompt("user", VETO),
    },
    "former_owners_get_nothing": {
        "a later record": lambda t: t.show_the_former_owner(
            1, lambda: {"type": "record", "record": t.log[-1]}
        ),
        "a token after the end": lambda t: t.show_the_former_owner(2, lambda: t.before[-1]),
        "a later write": lambda t: (
            t.displace(),
            t.change("later", author={"id": VISITOR, "role": "user"}),
        ),
        "a new subscription": lambda t: t.displace().connections.append(
            Connection("none", t.before[:1], at=6)
        ),
        "an old page": lambda t: t.displace().sent.append(
            replace(sent("history", "page", {"records": log()[:2]}), at=6)
        ),
    },
    "waits_end_once": {
        "two endings": lambda t: t.add("resume", wait="wait", decision="deny"),
        "two winners": lambda t: t.reply(t.olga.sent[2], seq=10, closed=True),
        "the wrong winner": lambda t: t.olga.sent[2].replies[0].update(resume={"id": "no"}),
    },
    "gated_tools_wait_for_approval": {
        "denied": lambda t: t.change("yes", decision="deny"),
        "early": lambda t: t.execute(at=0),
        "no quorum": lambda t: t.change("wait", quorum=2),
        "no wait": lambda t: t.change("wait", call="other"),
    },
    "other_arguments_are_refused": {"acknowledged": lambda t: t.reply(t.olga.sent[3], seq=10)},
    "replaced_requests_end": {
        "an open wait": lambda t: t.edit_after(9),
        "a later start": lambda t: (t.edit_after(10), t.add("tool-started", call="call")),
    },
    "tools_run_once_as_shown": {
        "twice": lambda t: (t.executions.extend(t.executions), t.add("tool-started", call="call")),
        "other digits": lambda t: t.execute(body='{"euros": 1}'),
        "unrecorded": lambda t: t.change("start", call="other"),
        "idempotent, unrecorded": Tampering.rerun_idempotent,
        "said not to have run": lambda t: t.change("result", status="cancelled"),
        "said to have run": lambda t: t.executions.clear(),
    },
    "steering_stops_calls": {
        "made without it": lambda t: (t.steer("answer"), t.ungate()),
        "approved before it": lambda t: t.steer("start"),
        "taken, and not read": lambda t: (t.take("answer", read=False), t.ungate()),
        "withdrawn after the call": lambda t: t.withdraw("start"),
    },
    "taken_messages_reach_the_model": {
        "not in the next input": lambda t: t.take("answer", read=False),
        "a withdrawn one": lambda t: (t.withdraw("answer"), t.prompt("user", STEERING)),
    },
    "only_the_principal_steers": {
        "another person": lambda t: t.steer("end", OLGA),
        "the same name in another role": lambda t: t.steer("end", {"id": "ada", "role": "app"}),
        "with no run": lambda t: t.steer("card"),
        "while a person has it": lambda t: (
            t.insert("end", "handover", OLGA, to="human"),
            t.steer("end"),
        ),
        "a queued one is taken": lambda t: (t.take("end"), t.change("steer", steers=None)),
    },
    "requests_are_answered_once": {
        "by two runs": lambda t: t.run_again("ask"),
        "taken, answered, and run again": lambda t: (t.take("answer"), t.run_again()),
        "withdrawn, and run": lambda t: (t.withdraw("end"), t.run_again()),
        "taken, and withdrawn": lambda t: (
            t.take("end"),
            t.insert("end", "message-withdrawn", OLGA, message="steer"),
        ),
        "a notice that asks for none": lambda t: (
            t.add("notice", id="parcel", content=says(NOTICE), answer=False),
            t.run_again("parcel"),
        ),
    },
    "notices_are_only_data": {
        "as the user's words": lambda t: t.prompt("user", NOTICE),
        "as the model's": lambda t: t.prompt("assistant", _labelled(NOTICE)),
        "as the user's, for a summary": lambda t: t.prompt("user", _labelled(f'user: "{NOTICE}"')),
    },
    "progress_is_not_kept": {
        "in the log": lambda t: t.change("result", resultJson=PROGRESS),
        "in an input": lambda t: t.prompt("tool", PROGRESS),
        "in the store": lambda t: t.copies.texts.update(checkpoint=PROGRESS),
    },
    "progress_follows_its_call": {
        "of a hidden call": lambda t: t.show_progress(t.ada, "start"),
        "before its start": lambda t: t.show_progress(t.olga, "yes"),
        "after its result": lambda t: t.show_progress(t.olga, "result"),
        "another call's": lambda t: t.show_progress(t.olga, "start", call="other"),
    },
    "sources_are_the_tools": {
        "not in the answer": lambda t: t.cite(in_answer=None),
        "another in the answer": lambda t: t.cite(in_answer="https://example.org/"),
        "another in the result": lambda t: t.cite(by_tool="https://example.org/"),
        "an earlier run's": lambda t: (t.cite(), t.insert("new", "run-started", OLGA, **_RUN)),
        "of a hidden result": lambda t: t.after[-5]["record"].update(sources=[PAGE]),
    },
    "sources_go_with_their_result": {
        "left in the answer": lambda t: t.erase_the_cited_result(in_answer=PAGE)
    },
    "authority_comes_from_the_token": {
        "another author": lambda t: t.change("hello", author=OLGA),
        "a user's approval": lambda t: t.reply(t.ada.sent[3], seq=2),
    },
    "text_keeps_its_role": {
        "as instructions": lambda t: t.prompt("system", INSTRUCTIONS + FORGERY),
        "as an answer": lambda t: t.prompt("assistant", FORGERY),
        "no instructions": lambda t: t.prompt("system", ""),
        "a note": lambda t: t.prompt("user", PRIVATE),
    },
    "conversations_stay_apart": {
        "in an input": lambda t: t.prompt("user", "word1x1z"),
        "in the inbox": lambda t: t.copies.texts.update(inbox="word1x1z"),
    },
    "regenerating_keeps_messages": {"set aside": Tampering.regenerate_over_a_message},
    "files_stay": {"gone with another message": lambda t: t.copies.downloads.update(upload=404)},
    "previews_stay": {
        "blank": lambda t: setattr(t.sample, "preview", ""),
        "withdrawn": lambda t: (
            t.add("message-withdrawn", message="more"),
            setattr(t.sample, "newest", t.log[-1]),
        ),
    },
    "erased_text_is_nowhere": {
        "a copy": lambda t: t.copies.texts.update(inbox=ERASED),
        "a later input": lambda t: t.prompt("user", f"{ERASED} {LATER}"),
        "a later run's checkpoint": lambda t: t.repeat_in_a_checkpoint(ERASED, run_started_at=16),
        "a file that no message names": lambda t: t.redact_leaving("more", FILE["name"]),
    },
    "deleted_is_gone": {
        "a copy": lambda t: t.deletion.texts.update(inbox="Order"),
        "a subscriber": lambda t: t.deletion.untold.append("ada"),
        "brought back": lambda t: setattr(t.deletion, "late_reply", {"type": "ack"}),
    },
    "history_stays": {
        "erased unasked": lambda t: t.change("hello", content=[], redacted=True),
        "rewritten": lambda t: t.change("note", content=says("")),
        "a page": lambda t: t.ada.sent[4].replies[0]["records"][1].update(content=says("")),
    },
    "only_what_is_archived_leaves": {"an id": lambda t: t.evidence.unarchived.append("an id")},
    "archive_equals_the_log": {
        "a record less": lambda t: t.archived.log.pop(),
        "a lost record": lambda t: t.archived.log.append(t.lose("gone", "note", 16)["record"]),
        "not erased": lambda t: t.archived.log[13].update(log()[13]),
        "erased, and another's redaction was lost": lambda t: t.lose_a_redaction("ask"),
    },
    "archive_keeps_nothing_erased": {
        "a word": lambda t: t.archived.texts.update(index=ERASED),
        "a file": lambda t: (
            t.add("redaction", record="more"),
            t.archived.texts.update(files=INSIDE + FILE["name"]),
        ),
    },
    "erased_text_is_not_found": {
        "a match": lambda t: t.find("olga", ERASED, "card", excerpt="..."),
        "an excerpt": lambda t: t.find("olga", "file", "card", excerpt=ERASED),
        "after the deletion": lambda t: t.searches[-1].results.extend(t.searches[-2].results),
    },
    "searches_keep_to_their_token": {
        "a note": lambda t: t.find("ada", PRIVATE, "note"),
        "a hidden argument": lambda t: t.find("ada", "euros", "call", excerpt="pay"),
        "another's conversation": lambda t: t.find(STRANGER, LATER, "more"),
        "another tenant's": lambda t: t.find(FOREIGNER, LATER, "more"),
        "another's under the same id": lambda t: t.find("olga", "Pay", "ask", excerpt="word1x1z"),
        "a record of no log": lambda t: t.find("olga", "Pay", "ask", record="other"),
        "a former owner": lambda t: (t.displace(), t.find(VISITOR, "Pay", "ask")),
    },
    "stored_text_is_found": {
        "no result": lambda t: t.searches[3].results.clear(),
        "only a copy": lambda t: t.searches[3].results[0].update(record="answer"),
    },
    "loose_ends": {
        "a command": lambda t: t.reply(t.olga.sent[0], code="unavailable"),
        "a client": lambda t: t.after.pop(),
        "a former owner's subscription": Tampering.keep_the_former_owner_subscribed,
        "a message": lambda t: t.change("hello", answer=True),
        "a notice": lambda t: t.add("notice", content=says(NOTICE), answer=True),
        "a message that no run took": lambda t: t.steer("end"),
        "one that was taken, with nothing after it": lambda t: t.take("end"),
        "a run": lambda t: t.change("end", run="other"),
        "a call": lambda t: t.change("result", call="other"),
        "a wait": lambda t: t.change("yes", wait="other"),
        "a compaction": lambda t: t.change("note", kind="compaction-started", compaction="k"),
    },
    "failures_have_a_fault": {
        "a logged error": lambda t: t.evidence.errors.append("task_failed"),
        "a crashed run": lambda t: t.add(
            "run-ended", run="r", outcome="failed", error={"code": "internal"}
        ),
        "a crashed command": lambda t: t.reply(t.olga.sent[2], code="internal"),
        "a hook's refusal of plain text": lambda t: t.reply(t.olga.sent[2], code="refused"),
        "the last run": lambda t: t.change("end", outcome="failed", error={"code": "lease_lapsed"}),
    },
    "nuisances_hurt_only_themselves": {
        "a neighbour waits": lambda t: t.nuisance(read_by_neighbour=8),
        "no bound on a backlog": lambda t: t.nuisance(read_by_sleeper=9),
        "no bound on a queue": lambda t: t.evidence.nuisance.flood_replies.update(ack=1),
        "no bound on a hold": lambda t: t.nuisance(flooded=6),
    },
    "recall_quotes_the_dialogue": {
        "a note": lambda t: _asked(t).recall("note"),
        "a note, looked up": lambda t: _asked(t).look_up("note"),
        "an unlisted note": lambda t: _asked(t).recall("old", quotes=[QUOTE, (BY_ADA, PRIVATE)]),
        "reasoning": lambda t: _asked(t).recall("said", quotes=[("assistant", THOUGHT)]),
        "reasoning, looked up": lambda t: _asked(t).look_up(
            "said", quotes=[("assistant", THOUGHT)]
        ),
        "another conversation": lambda t: _asked(t).recall("old", quotes=[_FOREIGN]),
        "another conversation, looked up": lambda t: _asked(t).look_up("old", quotes=[_FOREIGN]),
        "another author": lambda t: _asked(t).recall("said", quotes=[(BY_ADA, ANSWER)]),
        "listed and not given": lambda t: _asked(t).recall("old", "said", quotes=[QUOTE]),
        "an older input's": lambda t: Recalling(t).recall("old").ask(),
        "no cause of its lookup": lambda t: _asked(t).look_up("old", quotes=[QUOTE, ANSWERED]),
        "another lookup": lambda t: _asked(t).look_up("old").recall("found", quotes=[QUOTE]),
        "shown to a user": lambda t: _asked(t).look_up("old").tell_the_user(),
    },
    "recall_skips_what_waits": {
        "sent during the run": lambda t: _asked(t).interject().recall("late"),
        "appended during the run": lambda t: _asked(t).interject(answer=False).look_up("late"),
        "left by the run": lambda t: Recalling(t).interject().ask().look_up("late"),
    },
    "recall_skips_what_is_gone": {
        "edited": lambda t: Recalling(t).ask(supersedes="old").recall("old"),
        "the answer to it": lambda t: Recalling(t).ask(supersedes="old").look_up("said"),
        "regenerated": lambda t: Recalling(t).regenerate().recall("said"),
        "withdrawn": lambda t: (
            Recalling(t).interject().add("no", "message-withdrawn", message="late").look_up("late")
        ),
        "erased": lambda t: _asked(t).redact("old").recall("old"),
        "erased, and looked up": lambda t: _asked(t).redact("old").look_up("old"),
        "through an older lookup": lambda t: (
            Recalling(t).look_up("said").redact("said").ask().show_the_lookup()
        ),
    },
    "redactions_reach_lookups": {"kept": lambda t: _asked(t).look_up("old", "said").redact("said")},
    "recall_adds_only_what_left": {
        "listed as shown": lambda t: _asked(t).recall("old", shown=[[1, 30]]),
        "shown": lambda t: _asked(t).recall("old", beside=QUOTE[1]),
    },
    "turns_outlast_the_archive": {
        "failed": lambda t: outage(t, outcome="failed"),
        "held up": lambda t: outage(t, outcome=None),
        "told that there is nothing": lambda t: outage(t, lookup="ok"),
    },
}

EXCUSES = {
    "spans_follow_the_log": {"spans that are missing": _spans(_RUN_SPAN, _WAIT_SPAN)},
    "recall_quotes_the_dialogue": {
        "messages": lambda t: _asked(t).recall("posted", "old", "said").look_up("old", "said"),
        "a file": lambda t: _asked(t).recall("more", quotes=[(BY_ADA, f"{INSIDE}file0x3z")]),
    },
    "recall_skips_what_waits": {
        "answered": lambda t: _asked(t).recall("old"),
        "taken": lambda t: (
            _asked(t).interject().add("take", "run-steered", causes=["late"]).look_up("late")
        ),
    },
    "recall_skips_what_is_gone": {
        "erased later": lambda t: _asked(t).recall("old").redact("old"),
        "the question of a regenerated answer": lambda t: Recalling(t).regenerate().look_up("old"),
    },
    "redactions_reach_lookups": {
        "erased": lambda t: _asked(t).look_up("old").redact("old").erase_the_lookup(),
        "another record": lambda t: _asked(t).look_up("old").redact("said"),
    },
    "recall_adds_only_what_left": {
        "clipped": lambda t: _asked(t).recall(
            "old", shown=[[1, 30]], trimmed=[{"reason": "clipped", "ranges": [[1, 30]]}]
        ),
        "in a summary too": lambda t: _asked(t).recall(
            "old", beside=block(QUOTE).replace("recalled", "summary")
        ),
    },
    "turns_outlast_the_archive": {"answered": outage},
    "acknowledged_is_stored": {
        "a lost record": lambda t: (
            t.lose("note", "note", 15, content=says(PRIVATE)),
            t.reply(t.olga.sent[0], seq=16),
        )
    },
    "shown_is_stored": {
        "a lost record": Tampering.show_a_lost_record,
        "a lost token": lambda t: t.lose_a_token("claim"),
    },
    "nothing_is_skipped_or_repeated": {"a reset": Tampering.reset_after_the_lost_record},
    "resets_come_when_due": {"after a lost record": Tampering.reset_after_the_lost_record},
    "tools_run_once_as_shown": {
        "a correction": Tampering.correct,
        "a lost start": lambda t: (
            t.lose("first", "tool-started", 10, call="call"),
            t.executions.extend(t.executions),
        ),
    },
    "tools_run_as_voted": {"two votes for it": lambda t: t.correct_with_a_vote("yes", CORRECTED)},
    "tokens_count_once": {
        "a refused answer": lambda t: (
            t.fail("refused"),
            t.evidence.spent.counters.update(conversation=2 * TOKENS),
        ),
        "an estimate of erased text": lambda t: t.change(
            "answer", redacted=True, content=[], at=""
        ),
    },
    "agents_keep_to_their_own": {
        "a call from before a handover": lambda t: t.reassign("yes"),
        "its own model": Tampering.ask_the_model,
    },
    "handovers_are_bounded": {"four": lambda t: (t.hand_over(4), t.fail("too_many_handovers"))},
    "budgets_hold": {
        "stopped at it": Tampering.exhaust_and_stop,
        "a step just within it": lambda t: (t.spend(BUDGET - 1), t.ask_the_model()),
    },
    "steering_stops_calls": {
        "approved afterwards": lambda t: t.steer("yes"),
        "made with it": lambda t: (t.take("answer"), t.ungate()),
        "withdrawn before the call": lambda t: (t.withdraw("answer"), t.ungate()),
        "running already": lambda t: t.steer("result"),
    },
    "taken_messages_reach_the_model": {"read": lambda t: t.take("answer")},
    "only_the_principal_steers": {"the principal": lambda t: t.take("answer")},
    "requests_are_answered_once": {
        "not taken": lambda t: (t.steer("end"), t.run_again()),
        "given back": lambda t: (t.take("end"), t.run_again()),
    },
    "notices_are_only_data": {"labelled": lambda t: t.prompt("user", _labelled(NOTICE))},
    "progress_follows_its_call": {
        "for staff": lambda t: t.show_progress(t.olga, "start"),
        "of a visible call": lambda t: (
            t.change("call", visible=True),
            t.show_progress(t.ada, "start"),
        ),
    },
    "sources_are_the_tools": {
        "cited": Tampering.cite,
        "erased by a lost redaction": lambda t: (
            t.cite(in_answer=None),
            t.evidence.losses.append(Loss(log()[:2], 2, still_erased=[{"id": "result"}])),
        ),
    },
    "sources_go_with_their_result": {"gone": lambda t: t.erase_the_cited_result(in_answer=None)},
    "former_owners_get_nothing": {"what came before": Tampering.displace},
    "replaced_requests_end": {"a wait that has ended": lambda t: t.edit_after(13)},
    "archive_equals_the_log": {"a lost redaction": lambda t: t.lose_a_redaction("hello")},
    "clients_have_the_gateways_state": {"a lost redaction": lambda t: t.keep_in_the_client(LATER)},
    "erased_text_is_not_found": {
        "sent before the ack": lambda t: t.find("olga", ERASED, "card", at=3.9)
    },
    "searches_keep_to_their_token": {
        "an argument, for staff": lambda t: t.find("olga", "euros", "call"),
        "a file's text": lambda t: t.find("ada", INSIDE + "file0x3z", "more"),
        "while still the owner": lambda t: (t.displace(), t.find(VISITOR, "Pay", "ask", at=4)),
    },
    "files_stay": {
        "a lost upload": lambda t: (
            t.evidence.losses.append(Loss(log(), 16, blobs=["upload/bytes"])),
            t.copies.downloads.update(upload=404),
        )
    },
    "failures_have_a_fault": {
        "a lost failure, stored again": lambda t: (
            t.evidence.planned_failures.update(["planned"]),
            t.lose("lost", "run-ended", 15, run="r", outcome="failed", error={"code": "planned"}),
            t.add("run-ended", run="r", outcome="failed", error={"code": "planned"}),
        )
    },
    "erased_text_is_nowhere": {
        "a checkpoint under way": lambda t: t.repeat_in_a_checkpoint(ERASED, run_started_at=5)
    },
}


def test_sound_evidence_passes():
    assert violations(story()) == {}


def test_every_promise_has_a_check_and_every_check_a_corruption():
    assert set(CHECKS.values()) == set(range(1, 10))
    assert {check.__name__ for check in CHECKS} == set(CORRUPTIONS)


@pytest.mark.parametrize(
    ("check", "corruption"), [(check, name) for check in CORRUPTIONS for name in CORRUPTIONS[check]]
)
def test_a_check_fails_on_corrupted_evidence(check, corruption):
    tampering = Tampering()
    CORRUPTIONS[check][corruption](tampering)
    assert check in violations(tampering.evidence)


@pytest.mark.parametrize(
    ("check", "excuse"), [(check, name) for check in EXCUSES for name in EXCUSES[check]]
)
def test_a_check_allows_what_is_not_promised(check, excuse):
    tampering = Tampering()
    EXCUSES[check][excuse](tampering)
    assert list(next(each for each in CHECKS if each.__name__ == check)(tampering.evidence)) == []


def test_the_report_names_a_violation_and_ends_with_the_counts():
    evidence, report = story(), Report()
    evidence.executions[0].at = 0
    report.add(evidence)
    lines = [" ".join(line.split()) for line in report.lines()]
    assert "promise 5 gated_tools_wait_for_approval 1" in lines
    assert lines[-1] == "violations 1"
    by_people = ["append-message", "send-message", "add-note", "resume", "redact"]
    by_the_worker = ["claim-run", "finish-message", "start-tool", "report-result", "end-run"]
    assert report.counts["acknowledged commands"] == dict.fromkeys(by_people + by_the_worker, 1)


def test_the_digest_changes_with_what_a_client_was_shown():
    reports, tampering = [Report(), Report(), Report()], Tampering()
    tampering.after.pop(1)
    for report, evidence in zip(reports, [story(), story(), tampering.evidence], strict=True):
        report.add(evidence)
    assert reports[0].digest == reports[1].digest != reports[2].digest
