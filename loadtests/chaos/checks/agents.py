"""Several agents in one conversation, and the tokens that they spend."""

from collections import Counter
from collections.abc import Iterator

from loadtests.chaos.evidence import BUDGET, BUILT_IN, Evidence, Json, Tally
from loadtests.chaos.ledger import Charge, charges, counter_name, payers, person_behind, with_agents
from loadtests.chaos.queries import confirmed, histories, unerased, writes
from loadtests.chaos.roster import HAND_OVER, HUMAN, LOOKUP, agents_of

_MOST_HANDOVERS = 4


def agents_keep_to_their_own(evidence: Evidence) -> Iterator[str]:
    """Their tools, their model, their workers and those to whom they may hand over."""
    agents = agents_of(evidence.tenant)
    for log in histories(evidence):
        tools = {record["id"]: record["name"] for record in log if record["kind"] == "tool-call"}
        may_look_up = False
        for record, name in with_agents(log):
            may_look_up = record.get("settings", {}).get("recallTool", may_look_up)
            if not (agent := agents.get(name)):
                continue
            match record["kind"]:
                case "tool-started" | "wait" if record.get("call") in tools:
                    is_own = tools[record["call"]] in agent.tools
                case "tool-result" if record["status"] == "ok" and record["call"] in tools:
                    hubs = (HAND_OVER, LOOKUP) if may_look_up else (HAND_OVER,)
                    is_own = tools[record["call"]] in agent.tools + hubs
                case "model-call":
                    is_own = record["model"] == agent.model
                case "run-claimed":
                    is_own = (record["author"]["id"] != BUILT_IN) == agent.external
                case "handover" if "call" in record or _passes_a_run(record):
                    is_own = record.get("agent", HUMAN) in agent.hands_to
                case _:
                    is_own = True
            if not is_own:
                yield f"{name} was answering, and {record} is not for it"


def handovers_are_bounded(evidence: Evidence) -> Iterator[str]:
    """A run fails for too many only at the bound. That it ends at all is for `loose_ends`."""
    for log in histories(evidence):
        count = 0
        for record in log:
            count = 0 if record["kind"] == "run-started" else count + _passes_a_run(record)
            if _passes_a_run(record) and count > _MOST_HANDOVERS:
                yield f"{record} is handover {count} of its run"
            # A worker may end its run for a refusal whose reason a failover has taken since.
            is_early = count < _MOST_HANDOVERS and not evidence.losses
            if is_early and _code_of(record) == "too_many_handovers":
                yield f"{record} comes after {count} handovers"


def _passes_a_run(record: Json) -> bool:
    return (
        record["kind"] == "handover" and record["author"]["role"] == "agent" and "agent" in record
    )


def _code_of(record: Json) -> str | None:
    return record.get("error", {}).get("code") if record["kind"] == "run-ended" else None


def tokens_count_once(evidence: Evidence) -> Iterator[str]:
    """In the budgets' counters for one conversation, and in the usage of a whole run."""
    for tally in filter(None, [_tally_of_budgets(evidence), evidence.usage]):
        for name in sorted(tally.implied | tally.counted):
            implied, counted = tally.implied[name], tally.counted[name]
            if counted < implied or (tally.is_whole and counted > implied + tally.unknown[name]):
                yield f"{name}: the store counts {counted}, and the logs imply {implied}"


def _tally_of_budgets(evidence: Evidence) -> Tally | None:
    if not (spent := evidence.spent):
        return None
    found = charges(unerased(evidence, evidence.log[: spent.seq]), agents_of(evidence.tenant))
    tally = Tally(counted=Counter(spent.counters))
    for each in found:
        for name in spent.counters.keys() & {spent.conversation, counter_name("user", each.user)}:
            tally.implied[name] += each.tokens
            tally.unknown[name] += each.unknown
    return tally


def budgets_hold(evidence: Evidence) -> Iterator[str]:
    """No model is asked for someone who is past the budget, and nobody else is stopped.

    Only users who have no other conversation come near it.
    """
    agents, exhausted, stopped = agents_of(evidence.tenant), set(), []
    for log in histories(evidence):
        found = charges(log, agents)
        exhausted.update(each.user for each in found if _is_exhausted(found, each.user, log[-1]))
        for record, payer in zip(log, payers(log), strict=True):
            if record["kind"] == "model-call" and _is_exhausted(found, payer, record, before=True):
                yield f"{record} is past the budget of {payer}"
            if _code_of(record) == "budget_exceeded":
                stopped.append((record, payer))
    yield from (f"{end} is within the budget of {p}" for end, p in stopped if p not in exhausted)
    principals = {run["id"]: run["principal"] for run in confirmed(evidence, "run-started")}
    owners = {record["owner"] for record in confirmed(evidence) if "owner" in record}
    for witness, sent in writes(evidence):
        if any(error["code"] == "budget_exceeded" for error in sent.refusals):
            command = sent.command
            sender = {"id": witness.sub, "role": witness.role}
            person = person_behind(principals.get(command.get("run"), sender))
            if exhausted.isdisjoint([person] if person else owners):
                yield f"{witness.sub}: {command} was refused within the budget"


def _is_exhausted(found: list[Charge], user: str, record: Json, *, before: bool = False) -> bool:
    own = (each for each in found if each.user == user and each.seq <= record["seq"] - before)
    return sum(each.tokens for each in own if each.month == record["at"][:7]) >= BUDGET
