"""What a log implies of its agents and their tokens. It uses none of the gateway's code."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loadtests.chaos.evidence import Json, Tally
from loadtests.chaos.roster import SUMMARIZER, Profile

_BYTES_A_TOKEN = 4
_LONGEST_ANSWER = 80
"""In tokens, with its calls."""
_UNBILLED = ("provider_refused", "provider_unavailable", "context_too_long")
_CUT_SHORT = ("superseded", "redacted", "stale", "lease_lapsed", "bad_summary")


class Charge(NamedTuple):
    seq: int
    month: str
    agent: str
    model: str | None
    user: str
    prompt: int
    completion: int = 0
    cached: int = 0
    unknown: int = 0
    """How much `completion` may lack, as it is estimated from erased or refused text."""

    @property
    def tokens(self) -> int:
        return self.prompt + self.completion


def with_agents(log: Iterable[Json]) -> Iterator[tuple[Json, str]]:
    """Each record, with the agent that was answering when it was written.

    A run follows the conversation's agent once no worker holds it and it has nothing open.
    """
    wanted = answering = ""
    is_running = is_claimed = False
    holding: set[str] = set()
    call_of: dict[str, str] = {}
    """That of each non-blocking wait, and of its `resume`, until the call has a result."""
    for record in log:
        yield record, answering
        match record["kind"]:
            case "conversation-created" | "handover":
                wanted = record.get("agent", wanted)
            case "run-started":
                is_running, answering = True, record["agent"]
                holding = {call_of[cause] for cause in record["causes"] if cause in call_of}
            case "run-claimed" | "run-released":
                is_claimed = record["kind"] == "run-claimed"
            case "run-ended":
                is_running = is_claimed = False
            case "wait" if not record["blocking"]:
                call_of[record["id"]] = record["call"]
                holding.discard(record["call"])
            case "tool-call" | "wait":
                holding.add(record["id"])
            case "resume" if record["wait"] in call_of:
                call_of[record["id"]] = call_of[record["wait"]]
            case "resume":
                holding.discard(record["wait"])
            case "tool-result":
                holding.discard(record["call"])
                call_of = {name: call for name, call in call_of.items() if call != record["call"]}
        if not (is_running and (is_claimed or holding)):
            answering = wanted


def charges(log: list[Json], agents: dict[str, Profile]) -> list[Charge]:
    """An input costs its estimate, unless an answer gives the figures or it was never taken."""
    calls = defaultdict(list)
    for call in (record for record in log if record["kind"] == "tool-call"):
        calls[call["causes"][0]].append(call)
    found: dict[int, Charge] = {}
    unanswered: Charge | None = None
    for (record, agent), user in zip(with_agents(log), payers(log), strict=True):
        kind, seq, code = record["kind"], record["seq"], record.get("error", {}).get("code")
        usage = record.get("usage", {})
        charge = Charge(
            seq,
            record["at"][:7],
            agent,
            SUMMARIZER,
            user,
            *(usage.get(f"{name}Tokens", 0) for name in ("prompt", "completion", "cached")),
        )
        is_void = kind == "run-ended" and (record["outcome"] == "completed" or code in _UNBILLED)
        if unanswered and (is_void or kind in ("model-call", "assistant-message")):
            del found[unanswered.seq]
        match kind:
            case "model-call":
                estimate = record["estimate"]["tokens"]
                found[seq] = unanswered = charge._replace(model=record["model"], prompt=estimate)
            case "assistant-message":
                charge = charge._replace(
                    model=_model(unanswered, agents[agent]),
                    prompt=charge.prompt or (unanswered.prompt if unanswered else 0),
                )
                found[seq] = _with_completion(charge, record, calls[record["id"]])
                unanswered = None
            case "run-ended" if code == "refused":
                model = _model(unanswered or found.get(seq - 1), agents[agent])
                found[seq], unanswered = charge._replace(model=model, unknown=_LONGEST_ANSWER), None
            case "run-released" | "run-ended":
                unanswered = None
            case "conversation-titled" | "compaction-completed" | "compaction-failed" if usage:
                found[seq] = charge
            case "compaction-failed" if code in _CUT_SHORT:
                found[seq] = charge._replace(prompt=record.get("pieceTokens", 0))
    return list(found.values())


def _model(earlier: Charge | None, agent: Profile) -> str | None:
    """A failover can take the `model-call` in which a worker named its model."""
    return earlier.model if earlier else None if agent.external else agent.model


def payers(log: list[Json]) -> Iterator[str]:
    """For each record: who is being answered, who asked for a summary or title, or the owner."""
    owner = asker = last_asker = compacter = ""
    for record in log:
        owner = record.get("owner", owner)
        others = {"conversation-titled": last_asker}
        others |= dict.fromkeys(("compaction-completed", "compaction-failed"), compacter)
        yield others.get(record["kind"], asker) or owner
        match record["kind"]:
            case "compaction-started":
                by = record["author"]
                compacter = (asker or owner) if by["role"] == "system" else by["id"]
            case "run-started":
                asker = person_behind(record["principal"])
            case "run-ended":
                asker, last_asker = "", asker
            case "user-message" if "supersedes" in record:
                last_asker = ""


def person_behind(principal: Json) -> str:
    """Empty for an app or a worker, whose runs count as the owner's."""
    return "" if principal["role"] in ("app", "agent") else principal["id"]


def _with_completion(charge: Charge, message: Json, calls: list[Json]) -> Charge:
    if charge.completion:
        return charge
    text = "".join(part.get("text", "") for part in message["content"])  # With its reasoning.
    text += "".join(c["name"] + c.get("argumentsJson", "") for c in calls)
    unknown = _LONGEST_ANSWER * any("redacted" in record for record in [message, *calls])
    return charge._replace(completion=-(-len(text.encode()) // _BYTES_A_TOKEN), unknown=unknown)


def add_usage(tally: Tally, tenant: str, found: Iterable[Charge]) -> None:
    for each in found:
        tally.unknown[usage_name(tenant, each.agent, each.model, "completion")] += each.unknown
        for field in ("prompt", "completion", "cached"):
            tally.implied[usage_name(tenant, each.agent, each.model, field)] += getattr(each, field)


def usage_name(tenant: str, agent: str, model: str | None, field: str) -> str:
    return f"{field} tokens of {tenant}'s {agent} on {model}"


def counter_name(per: str, whose: str) -> str:
    """What the store calls a budget's counter."""
    return f"{per}/{hashlib.sha256(whose.encode()).hexdigest()[:24]}"
