"""Messages that steer a run or wait behind it, and notices."""

import re
from collections.abc import Iterator

from loadtests.chaos.evidence import MARKER, NOTICE, Evidence, Json, text_of
from loadtests.chaos.queries import confirmed, histories, track_open, unerased, writes
from loadtests.chaos.quotes import unattributed, without_quotes

_LABELLED = re.compile(r"<talkway-data .*?</talkway-data>", re.DOTALL)


def steering_stops_calls(evidence: Evidence) -> Iterator[str]:
    """A call starts only if its model had read each steering message, or it was approved since."""
    inputs = _Inputs(evidence)
    for log in (unerased(evidence, history) for history in histories(evidence)):
        by_id = {record["id"]: record for record in log}
        withdrawn = {r["message"]: r["seq"] for r in log if r["kind"] == "message-withdrawn"}
        steering: list[Json] = []
        approved_at: dict[str, int] = {}
        run, started = None, set()
        for record in log:
            match record["kind"]:
                case "run-started":
                    run = record["id"]
                case "user-message" if record.get("steers"):
                    steering.append(record)
                case "resume" if record["decision"] == "approve":
                    approved_at[by_id.get(record["wait"], {}).get("call")] = record["seq"]
                # An idempotent call that had started is a running one, and may finish.
                case "tool-started" if record["call"] in by_id and record["call"] not in started:
                    call = by_id[record["call"]]
                    answer = by_id[call["causes"][0]]
                    started.add(call["id"])
                    for message in (m for m in steering if m["during"] in (run, call["run"])):
                        is_gone = withdrawn.get(message["id"], call["seq"]) < call["seq"]
                        is_known = approved_at.get(call["id"], 0) > message["seq"]
                        if not (is_gone or is_known) and inputs.lack(answer, message):
                            yield f"{call} started at {record['seq']} without {message}"


def taken_messages_reach_the_model(evidence: Evidence) -> Iterator[str]:
    """In each later input of their run. A withdrawn message is in none at all."""
    inputs = _Inputs(evidence)
    for log in (unerased(evidence, history) for history in histories(evidence)):
        by_id, taken = {record["id"]: record for record in log}, []
        for record in log:
            match record["kind"]:
                case "run-started":
                    taken = []
                case "run-steered":
                    taken += (by_id[cause] for cause in record["causes"])
                case "assistant-message":
                    for message in (each for each in taken if inputs.lack(record, each)):
                        yield f"{record} was written without {message}, which its run had taken"
    shown = set(MARKER.findall(" ".join({t for prompt in evidence.prompts for _, t in prompt})))
    # A lost tail may have had a run for it, and so may a run that took it and gave it back.
    excused = {record["id"] for loss in evidence.losses for record in loss.log}
    excused.update(cause for r in confirmed(evidence, "run-steered") for cause in r["causes"])
    for withdrawal in (record for record in evidence.log if record["kind"] == "message-withdrawn"):
        message = withdrawal["message"]
        if message not in excused and inputs.markers.get(message) in shown:
            yield f"a model was shown the message of {withdrawal}"


class _Inputs:
    def __init__(self, evidence: Evidence) -> None:
        sent = (each.command for _, each in writes(evidence) if each.purpose != "reused-id")
        self.markers = {c["id"]: _marker(c) for c in sent if c["type"] == "send-message"}
        self._read_for = evidence.read_for
        self._erased = {redaction["record"] for redaction in confirmed(evidence, "redaction")}

    def lack(self, answer: Json, message: Json) -> bool:
        """Whether the input behind `answer` is known to have been without the message."""
        prompt = self._read_for.get(text_of(answer).partition(" ")[0])
        if prompt is None or message["id"] in self._erased:
            return False
        return not any(self.markers[message["id"]] in text for _, text in without_quotes(prompt))


def _marker(command: Json) -> str | None:
    return next(iter(MARKER.findall(text_of(command))), None)


def only_the_principal_steers(evidence: Evidence) -> Iterator[str]:
    for log in histories(evidence):
        run: Json = {}
        may_join, handler = set(), "agent"
        for record in log:
            match record["kind"]:
                case "run-started" | "run-ended":
                    run, may_join = record.get("principal", {}), set()
                case "handover":
                    handler = record["to"]
                case "user-message" if record.get("steers"):
                    may_join.add(record["id"])
                    if handler == "human" or not record["author"].items() <= run.items():
                        yield f"{record} steers a run for {run}, and the handler is {handler}"
                case "run-steered" if not may_join.issuperset(record["causes"]):
                    yield f"{record} takes a message that doesn't steer its run"


def requests_are_answered_once(evidence: Evidence) -> Iterator[str]:
    """A run takes, and an author withdraws, only what waits. Never is for `loose_ends`."""
    for log in histories(evidence):
        opened: dict[str, Json] = {}
        requests = {r["id"] for r in log if r["kind"] in ("user-message", "notice")}
        # A reply doesn't keep a message from the run whose calls it has cancelled.
        replied_to: set[str] = set()
        for record in log:
            waiting = {id for id, r in opened.items() if r["kind"] in ("user-message", "notice")}
            match record["kind"]:
                case "run-started" if "supersedes" not in record:
                    named = requests.intersection(record["causes"])
                case "run-steered":
                    named = set(record["causes"]) - replied_to
                case "message-withdrawn":
                    named = {record["message"]}
                case _:
                    named = set()
            if ended := sorted(named - waiting):
                yield f"{record} names {ended}, which no longer waited"
            track_open(opened, record)
            if record["kind"] == "operator-message":
                replied_to |= waiting - opened.keys()


def notices_are_only_data(evidence: Evidence) -> Iterator[str]:
    for role, text in dict.fromkeys(turn for prompt in evidence.prompts for turn in prompt):
        # The summariser gets one labelled transcript, whose lines name their speakers.
        rest = unattributed(role, text, "app", "agent")
        is_spoken = NOTICE in _LABELLED.sub("", rest) or f'user: "{NOTICE}' in rest
        if is_spoken or (NOTICE in rest and role != "user"):
            yield f"the model was shown a notice as {role}: {text[:200]!r}"
