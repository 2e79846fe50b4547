"""What comes back of a conversation's past, in a recalled block or from `search_history`.

A `model-call` and a lookup's result each name the records that they bring back. One check ties
every quoted word to those records, and the others judge the records by the log.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from loadtests.chaos.evidence import INSIDE, MARKER, Evidence, Json, Prompt, files_of, text_of
from loadtests.chaos.queries import histories, lost, set_aside, shown_to, still_open, unerased
from loadtests.chaos.quotes import (
    Quote,
    found_in,
    looked_up_in,
    lookups_in,
    recalled_in,
    seqs_in,
    without_quotes,
)

_POSTED = ("user-message", "operator-message", "notice")
_MESSAGES = (*_POSTED, "assistant-message")
_NO_WORD = re.compile(r"\\[nrt]|\W")
_DERIVED = re.compile(r'<talkway-data kind="(?!posted|colleague|file).*?</talkway-data>', re.DOTALL)
"""Blocks that may repeat a record which the input has left out, such as a summary."""


def recall_quotes_the_dialogue(evidence: Evidence) -> Iterator[str]:
    """Under its true author. So no note, no reasoning and nothing of another conversation."""
    pasts = _pasts(evidence)
    for past in pasts:
        for holder, sources in past.recalls:
            if others := [source for source in sources if not past.is_dialogue(source)]:
                yield f"{_named(holder)} brought back {others}"
            for quote in found_in(holder["resultJson"]) if "resultJson" in holder else ():
                if not any(_is_from(quote, source) for source in sources):
                    yield f"{quote} is in no record that {_named(holder)} names"
    for prompt in evidence.prompts:
        quotes = recalled_in(prompt)
        if quotes and not any(past.accounts_for(quotes, prompt) for past in pasts):
            yield f"a model was given {quotes}, and no model-call lists just their records"
    for witness in (each for each in evidence.witnesses if each.role == "user"):
        for result in (r for r in lookups_in(shown_to(witness)) if r["status"] == "ok"):
            if result.get("resultJson"):
                yield f"{witness.sub} was shown {result}, which may quote hidden results"


def recall_skips_what_waits(evidence: Evidence) -> Iterator[str]:
    """What came during a run is for a later one, unless the run has taken it."""
    for past in _pasts(evidence):
        for holder, sources in past.recalls:
            before = past.log[: holder["seq"] - 1]
            started = max((r["seq"] for r in before if r["kind"] == "run-started"), default=0)
            since = before[started:]
            waiting = {r["id"] for r in [*still_open(before), *since] if r["kind"] in _POSTED}
            waiting -= {cause for r in since if r["kind"] == "run-steered" for cause in r["causes"]}
            for source in (each for each in sources if each["id"] in waiting):
                yield f"{_named(holder)} brought back {source}, which waited for a later run"


def recall_skips_what_is_gone(evidence: Evidence) -> Iterator[str]:
    """Replaced or erased. Nor does an older lookup's result bring it into a later input."""
    pasts = _pasts(evidence)
    for past in pasts:
        for holder, sources in past.recalls:
            for source in sources:
                if (seq := past.gone_at.get(source["id"], holder["seq"])) < holder["seq"]:
                    yield f"{_named(holder)} brought back {source}, gone since record {seq}"
    # A message that was lost and stored again says nothing of when an input was made.
    rewritten = set(MARKER.findall(repr(lost(evidence))))
    for past in pasts[:1]:
        for prompt in evidence.prompts:
            quoted = _markers([*recalled_in(prompt), *looked_up_in(prompt)])
            made_after = past.newest_of(_markers(prompt) - rewritten) if quoted else 0
            for marker in sorted(quoted & past.messages.keys()):
                if (seq := past.gone_at.get(past.messages[marker]["id"], made_after)) < made_after:
                    yield f"a model was quoted {marker} after record {seq} had removed it"


def redactions_reach_lookups(evidence: Evidence) -> Iterator[str]:
    """A lookup's result keeps nothing once a record that it quotes is erased."""
    for past in _pasts(evidence)[:1]:
        for holder, sources in past.recalls:
            if "resultJson" in (stored := evidence.log[holder["seq"] - 1]):
                for source in (each for each in sources if each["id"] in past.erased_at):
                    yield f"{stored} still quotes {source['id']}, which is erased"


def recall_adds_only_what_left(evidence: Evidence) -> Iterator[str]:
    """By the `model-call`'s own account, and by what the model got."""
    for past in _pasts(evidence):
        for call in (holder for holder, _ in past.recalls if holder["kind"] == "model-call"):
            cuts = (each for each in call.get("trimmed", ()) if each["reason"] == "clipped")
            clipped = {seq for each in cuts for seq in seqs_in(each["ranges"])}
            whole = set(seqs_in(call.get("shown", []))) - clipped
            if twice := sorted(whole.intersection(seqs_in(call["recalled"]))):
                yield f"{_named(call)} both shows and recalls {twice}"
    for prompt in evidence.prompts:
        # A passage of a clipped record is marked as a part.
        if whole_quotes := [quote for quote in recalled_in(prompt) if "…" not in quote.text]:
            rest = [(role, _DERIVED.sub("", text)) for role, text in without_quotes(prompt)]
            if repeated := sorted(_markers(whole_quotes) & _markers(rest)):
                yield f"a model was shown {repeated}, and had them recalled as well"


def turns_outlast_the_archive(evidence: Evidence) -> Iterator[str]:
    """While it is still out, a turn that recalls and looks up is answered like any other."""
    for outage in evidence.outages:
        ends = [record["outcome"] for record in outage.records if record["kind"] == "run-ended"]
        if ends != ["completed"]:
            yield f"{outage.agent}'s turn was not answered in {outage.kind}: {outage.records[-5:]}"
        elif (told := [result["status"] for result in lookups_in(outage.records)]) != ["error"]:
            yield f"{outage.agent}'s lookup gave {told} in {outage.kind}, and should say it failed"


class _Past:
    """One log, with each erased record as it was before."""

    def __init__(self, log: list[Json]) -> None:
        self.log = log
        self._by_id = {record["id"]: record for record in log}
        self._lookups = {result["id"] for result in lookups_in(log) if result["status"] == "ok"}

    @cached_property
    def recalls(self) -> list[tuple[Json, list[Json]]]:
        """Each `model-call` and lookup's result, with the records that it brought back."""
        found = []
        for record in self.log:
            if record["kind"] == "model-call" and "recalled" in record:
                found.append((record, [self.log[seq - 1] for seq in seqs_in(record["recalled"])]))
            elif record["id"] in self._lookups:
                named = [self._by_id[each] for each in record["causes"] if each != record["call"]]
                # It also names what a quoted result repeats, such as a denial.
                behind = {c for r in named if r["kind"] == "tool-result" for c in r["causes"]}
                found.append((record, [each for each in named if each["id"] not in behind]))
        return found

    @cached_property
    def messages(self) -> dict[str, Json]:
        """By the markers in their text."""
        said = (record for record in self.log[::-1] if record["kind"] in _MESSAGES)
        return {marker: record for record in said for marker in MARKER.findall(text_of(record))}

    @cached_property
    def erased_at(self) -> dict[str, int]:
        erased = {r["record"]: r["seq"] for r in self.log[::-1] if r["kind"] == "redaction"}
        for result in (record for record in self.log if record["kind"] == "tool-result"):
            is_refusal = result["author"]["role"] == "system" and result["status"] == "error"
            repeated = [c for c in result["causes"] if c != result["call"] or is_refusal]
            seqs = [erased.get(name, 0) for name in (result["id"], *repeated)]
            if later := [seq for seq in seqs if seq > result["seq"]]:
                erased[result["id"]] = min(later)
        return erased

    @cached_property
    def gone_at(self) -> dict[str, int]:
        """For each record, the `seq` of the first that replaced or erased it."""
        gone = dict(self.erased_at)
        replacing = (r for r in self.log if "supersedes" in r or r["kind"] == "message-withdrawn")
        # The transcript knows more, but recall asks it too, and would share any fault of it.
        for by, records in [*((r, self._replaced_by(r)) for r in replacing), *set_aside(self.log)]:
            for record in records:
                gone[record["id"]] = min(by["seq"], gone.get(record["id"], by["seq"]))
        return gone

    def is_dialogue(self, record: Json) -> bool:
        if record["kind"] == "tool-result":
            return record["id"] not in self._lookups
        return record["kind"] in _MESSAGES and record.get("status") != "interrupted"

    def newest_of(self, markers: set[str]) -> int:
        return max((self.messages[m]["seq"] for m in markers & self.messages.keys()), default=0)

    def accounts_for(self, quotes: list[Quote], prompt: Prompt) -> bool:
        """Whether a `model-call` that is late enough for this input lists just these."""
        newest = self.newest_of(_markers(prompt))
        return any(
            all(any(_is_from(quote, source) for source in sources) for quote in quotes)
            and all(any(_is_from(quote, source) for quote in quotes) for source in sources)
            for call, sources in self.recalls
            if call["kind"] == "model-call" and call["seq"] > newest
        )

    def _replaced_by(self, revision: Json) -> list[Json]:
        """Its target, and the answers and results of each run from the one that had read it."""
        target = self._by_id[revision.get("supersedes") or revision["message"]]
        if revision["kind"] == "message-withdrawn":
            return [target]
        before = self.log[: revision["seq"] - 1]
        takers = (r for r in before if r["kind"] in ("run-started", "run-steered"))
        first = next((r for r in takers if target["id"] in (r["id"], *r["causes"])), revision)
        since = before[first["seq"] :]
        calls = {record["id"] for record in since if record["kind"] == "tool-call"}
        made = (r for r in since if r["kind"] == "assistant-message" or r.get("call") in calls)
        return [target, *made]


def _pasts(evidence: Evidence) -> list[_Past]:
    """The log comes first. Empty where no history recalls anything."""
    logs = histories(evidence)
    if any(lookups_in(log) or any("recalled" in record for record in log) for log in logs):
        return [_Past(unerased(evidence, log)) for log in logs]
    return []


def _is_from(quote: Quote, record: Json) -> bool:
    roles = {"assistant-message": "assistant", "tool-result": "result"}
    if quote.role != roles.get(record["kind"], record["author"]["role"]):
        return False
    if "redacted" in record:  # No client saw what it had.
        return True
    texts = [text_of(record) if "content" in record else record.get("resultJson", "")]
    names = (part["name"].removesuffix(".txt") for part in files_of(record))
    texts += (f"{name} {INSIDE}{name}" for name in names)
    return any(_NO_WORD.sub("", quote.text) in _NO_WORD.sub("", text) for text in texts)


def _named(holder: Json) -> str:
    return f"the {holder['kind']} at {holder['seq']}"


def _markers(turns: Prompt | list[Quote]) -> set[str]:
    return set(MARKER.findall(" ".join([text for _, text in turns])))
