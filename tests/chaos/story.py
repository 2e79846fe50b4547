"""The evidence of one small run in which every promise held."""

from collections import Counter

from loadtests.chaos.evidence import (
    FORGERY,
    INSTRUCTIONS,
    PRIVATE,
    Connection,
    Evidence,
    Execution,
    Nuisance,
    Sent,
    Witness,
    sees,
)

ADA, OLGA = {"id": "ada", "role": "user"}, {"id": "olga", "role": "operator"}
HUB = {"id": "talkway", "role": "system"}


def says(text):
    return [{"type": "text", "text": text}]


def log():
    answer = {"content": says("0.0 0.1 "), "status": "complete"}
    rows = [
        ("created", "conversation-created", ADA, [], {}),
        ("hello", "user-message", ADA, [], {"content": says(FORGERY), "answer": False}),
        ("ask", "user-message", ADA, [], {"content": says("Pay"), "answer": True}),
        ("run", "run-started", HUB, ["ask"], {}),
        ("note", "note", OLGA, [], {"content": says(PRIVATE)}),
        ("answer", "assistant-message", HUB, ["run"], answer),
        ("call", "tool-call", HUB, ["answer"], {"name": "pay", "argumentsJson": '{"euros": 1.0}'}),
        ("wait", "wait", HUB, ["call"], {"call": "call", "quorum": 1}),
        ("yes", "resume", OLGA, ["wait"], {"wait": "wait", "decision": "approve"}),
        ("start", "tool-started", HUB, ["call"], {"call": "call"}),
        ("result", "tool-result", HUB, ["call"], {"call": "call", "status": "ok"}),
        ("end", "run-ended", HUB, ["run"], {"run": "run", "outcome": "completed"}),
    ]
    return [
        {"id": name, "seq": seq, "kind": kind, "author": author, "causes": causes, **fields}
        for seq, (name, kind, author, causes, fields) in enumerate(rows, 1)
    ]


def connections(role):
    """The link breaks in the middle of the answer."""
    shown = [{"type": "record", "record": record} for record in log() if sees(role, record)]
    early = [frame for frame in shown if frame["record"]["seq"] < 6]
    first = [
        {"type": "reset", "more": False},
        *early,
        {"type": "delta", "message": "answer", "text": "0.0 "},
    ]
    second = [
        {"type": "draft", "message": "answer", "content": says("0.0 ")},
        {"type": "delta", "message": "answer", "text": "0.1 "},
        *shown[len(early) :],
    ]
    return [Connection("none", first), Connection("held", second)]


def sent(kind, name, *replies, purpose="plain", **fields):
    framed = [{"type": "error" if "code" in r else "ack", "id": name, **r} for r in replies]
    command = {"type": kind, "id": name, **fields}
    return Sent(command, at=1, connection=1, replies=framed, purpose=purpose)


def story():
    forbidden, closed = {"code": "forbidden"}, {"code": "wait_closed", "resume": {"id": "yes"}}
    by_ada = [
        sent("append-message", "hello", {"seq": 2}, {"seq": 2}, content=FORGERY),
        sent("send-message", "ask", {"seq": 3}, purpose="last", content="Pay"),
        sent("append-message", "hello", {"code": "id_conflict"}, purpose="reused-id", content="No"),
        sent("resume", "mine", forbidden, purpose="unauthorized", wait="wait", decision="approve"),
        sent("history", "page", {"records": log()[:2]}),
    ]
    by_olga = [
        sent("add-note", "note", {"seq": 5}, content=PRIVATE),
        sent("resume", "yes", {"seq": 9, "closed": True}, wait="wait", decision="approve"),
        sent("resume", "no", closed, wait="wait", decision="deny"),
    ]
    return Evidence(
        logs={"c": log()},
        witnesses=[
            Witness("ada", "user", "c", connections("user"), by_ada),
            Witness("olga", "operator", "c", connections("operator"), by_olga),
        ],
        executions=[Execution("pay", "call", '{"euros": 1.0}', at=2)],
        answers={"0.0": "0.0 0.1 "},
        prompts=[[("system", INSTRUCTIONS), ("user", FORGERY), ("user", "Pay")]],
        nuisance=Nuisance(
            written=9,
            read_by_neighbour=9,
            read_by_sleeper=4,
            flooded=5,
            flood_replies=Counter(rate_limited=2, missing_cause=3),
        ),
    )
