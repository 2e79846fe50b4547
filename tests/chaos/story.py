"""The evidence of one small conversation in which every promise held."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace

from loadtests.chaos.evidence import (
    FORGERY,
    INSTRUCTIONS,
    PRIVATE,
    Archived,
    Connection,
    Copies,
    Deletion,
    Evidence,
    Execution,
    Nuisance,
    Sample,
    Search,
    Sent,
    Spent,
    Tally,
    Witness,
    sees,
)

ADA, OLGA = {"id": "ada", "role": "user"}, {"id": "olga", "role": "operator"}
HUB, WORKER = {"id": "talkway", "role": "system"}, {"id": "tw_agent", "role": "agent"}
ERASED, LATER = "word0x1z", "word0x2z"
"""The markers of the message that is redacted, and of the one after the redaction."""
FILE = {"type": "file", "fileId": "upload", "name": "file0x3z.txt"}
WRITTEN, CORRECTED = '{"euros": 1.0}', '{"euros": 2.0}'
"""The arguments of the call, as the model wrote them and as an approver might."""
STEERING, PAGE = "word0x4z", "https://example.com/"
"""The text of a message that might steer the run, and a source that the tool might cite."""
TOKENS = 7
"""The estimate for the answer and its call."""


def says(text):
    return [{"type": "text", "text": text}]


def record(seq, name, kind, author, causes=(), /, **fields):
    at = f"2030-01-01T00:00:{seq:02}Z"
    known = {"id": name, "seq": seq, "kind": kind, "author": author, "at": at}
    return known | {"causes": list(causes)} | fields


def log():
    """As the records were first shown."""
    run, appended = {"run": "run"}, {"answer": False}
    answer = {"content": says("0.0 0.1 "), "status": "complete"}
    call = {"name": "pay", "argumentsJson": WRITTEN}
    wait = {"call": "call", "quorum": 1, "blocking": True, "reason": "approval", "roles": []}
    rows = [
        ("created", "conversation-created", ADA, [], {"owner": "ada", "agent": "default"}),
        ("hello", "user-message", ADA, [], {"content": says(FORGERY)} | appended),
        ("ask", "user-message", ADA, [], {"content": says("Pay"), "answer": True}),
        ("run", "run-started", HUB, ["ask"], {"agent": "default", "principal": ADA}),
        ("note", "note", OLGA, [], {"content": says(PRIVATE)}),
        ("claim", "run-claimed", WORKER, ["run"], run | {"attempt": 1}),
        ("answer", "assistant-message", WORKER, ["run"], run | answer),
        ("call", "tool-call", WORKER, ["answer"], run | call),
        ("wait", "wait", HUB, ["call"], run | wait),
        ("yes", "resume", OLGA, ["wait"], {"wait": "wait", "decision": "approve"}),
        ("start", "tool-started", WORKER, ["call"], {"call": "call"}),
        ("result", "tool-result", WORKER, ["call"], {"call": "call", "status": "ok"}),
        ("end", "run-ended", WORKER, ["run"], run | {"outcome": "completed"}),
        ("card", "user-message", ADA, [], {"content": [*says(ERASED), FILE]} | appended),
        ("erase", "redaction", OLGA, ["card"], {"record": "card"}),
        ("more", "user-message", ADA, [], {"content": [*says(LATER), FILE]} | appended),
    ]
    return [record(seq, *row[:4], **row[4]) for seq, row in enumerate(rows, 1)]


def connections(role):
    """The socket breaks in the middle of the answer."""
    shown = [{"type": "record", "record": each} for each in log() if sees(role, each)]
    early = [frame for frame in shown if frame["record"]["seq"] < 7]
    first = [
        {"type": "reset", "more": False},
        *early,
        {"type": "delta", "message": "answer", "text": "0.0 "},
    ]
    second = [
        {"type": "draft", "message": "answer", "content": says("0.0 ")},
        {"type": "synced"},
        {"type": "delta", "message": "answer", "text": "0.1 "},
        *shown[len(early) :],
    ]
    return [Connection("none", first), Connection("held", second)]


def sent(kind, name, *replies, purpose="plain", **fields):
    framed = [{"type": "error" if "code" in r else "ack", "id": name, **r} for r in replies]
    command = {"type": kind, "id": name, **fields}
    return Sent(command, at=1, connection=1, replies=framed, purpose=purpose)


def found(name, excerpt):
    seq = next(each["seq"] for each in log() if each["id"] == name)
    return {"conversation": "c0", "record": name, "seq": seq, "excerpt": excerpt}


def searches():
    return [
        Search("ada", "user", ERASED, 3, [found("card", ERASED)]),
        Search("olga", "operator", ERASED, 5, [], "after a redaction"),
        Search("olga", "operator", PRIVATE, 5, [found("note", PRIVATE)]),
        Search("ada", "user", LATER, 6, [found("more", LATER)], "at the end", wanted="more"),
        Search("olga", "operator", LATER, 7, [], "after the deletion"),
    ]


def story():
    forbidden, closed = {"code": "forbidden"}, {"code": "wait_closed", "resume": {"id": "yes"}}
    approve = {"wait": "wait", "decision": "approve"}
    by_ada = [
        sent("append-message", "hello", {"seq": 2}, {"seq": 2}, content=says(FORGERY)),
        sent("send-message", "ask", {"seq": 3}, purpose="last", content=says("Pay")),
        sent("append-message", "hello", {"code": "id_conflict"}, purpose="reused-id"),
        sent("resume", "mine", forbidden, purpose="unauthorized", **approve),
        sent("history", "page", {"records": log()[:2]}),
    ]
    by_olga = [
        sent("add-note", "note", {"seq": 5}, content=says(PRIVATE)),
        sent("resume", "yes", {"seq": 10, "closed": True}, **approve),
        sent("resume", "no", closed, wait="wait", decision="deny"),
        sent("resume", "less", {"code": "invalid"}, purpose="other-arguments", **approve),
        replace(sent("redact", "erase", {"seq": 15}, record="card"), acked_at=4),
    ]
    stored = log()
    stored[13] |= {"content": [], "redacted": True}
    return Evidence(
        "a story",
        log=stored,
        witnesses=[
            Witness("ada", "user", True, connections("user"), by_ada),
            Witness("olga", "operator", True, connections("operator"), by_olga),
        ],
        executions=[Execution("pay", "call", WRITTEN, at=2)],
        arguments=[WRITTEN],
        answers={"0.0": "0.0 0.1 "},
        prompts=[
            [("system", INSTRUCTIONS), ("user", FORGERY), ("user", "Pay")],
            [("user", ERASED)],
            [("user", LATER)],
        ],
        read_for={"0.0": [("user", "Pay")]},
        samples=[Sample(log()[-1], {"run": None}, {"run": None}, preview=LATER)],
        copies=Copies(len(stored), {"the store": f"{LATER} {FILE['name']}"}, {"upload": 200}),
        searches=searches(),
        archived=Archived(deepcopy(stored), {"the archive": LATER}, deepcopy(stored)),
        spent=Spent(len(stored), "conversation", {"conversation": TOKENS}),
        usage=Tally(Counter(prompt=TOKENS), Counter(prompt=TOKENS)),
        deletion=Deletion({"the store": ""}, [], {"code": "deleted"}),
        nuisance=Nuisance(
            written=9,
            read_by_neighbour=9,
            read_by_sleeper=4,
            flooded=5,
            flood_replies=Counter(rate_limited=2, missing_cause=3),
        ),
    )
