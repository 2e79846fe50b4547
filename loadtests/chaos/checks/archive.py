"""The archive has what the log has and no more, and a search shows only what a read would."""

from collections.abc import Iterator
from itertools import zip_longest

import orjson

from loadtests.chaos.checks.history import erased_markers
from loadtests.chaos.evidence import (
    FOREIGNER,
    INSIDE,
    MARKER,
    STRANGER,
    VISITOR,
    Evidence,
    Json,
    Search,
    files_of,
)
from loadtests.chaos.queries import (
    displaced_since,
    histories,
    lasting_acks,
    record_at,
    seen_by_users,
    shown_to,
)


def only_what_is_archived_leaves(evidence: Evidence) -> Iterator[str]:
    yield from (f"at an eviction the archive lacked {each}" for each in evidence.unarchived)


def archive_equals_the_log(evidence: Evidence) -> Iterator[str]:
    if not (archived := evidence.archived):
        return
    for kept, written in zip_longest(archived.log, archived.written):
        if kept != written and not _is_erased_for_good(evidence, kept, written):
            yield f"the archive has {kept}, and the log {written}"


def _is_erased_for_good(evidence: Evidence, kept: Json | None, written: Json | None) -> bool:
    """A failover can lose a redaction that the archive has carried out on its only copy."""
    return any(
        written in loss.still_erased
        and kept in (record_at(loss.log, written["seq"]), *loss.half_erased)
        for loss in evidence.losses
        if written
    )


def archive_keeps_nothing_erased(evidence: Evidence) -> Iterator[str]:
    """In its records, files or index. After a deletion, `deleted_is_gone` looks there."""
    if archived := evidence.archived:
        erased_at = erased_markers(evidence)
        for place, text in archived.texts.items():
            for marker in sorted(erased_at.keys() & MARKER.findall(text)):
                yield f"{place} still has {marker}, which record {erased_at[marker]} erased"


def erased_text_is_not_found(evidence: Evidence) -> Iterator[str]:
    """From the moment of the `ack`, however far the index lags."""
    if not evidence.searches:
        return
    acked_at = {sent.command["id"]: at for sent, at in lasting_acks(evidence)}
    since = {
        marker: at
        for marker, seq in erased_markers(evidence).items()
        if (at := acked_at.get(evidence.log[seq - 1]["id"]))
    }
    for search in evidence.searches:
        for result in search.results:
            if search.occasion == "after the deletion":
                yield f"{search.sub} found {result} after the deletion"
            for marker in _revealed(search, result):
                if since.get(marker, search.at) < search.at:
                    yield f"{search.sub} found {marker} in {result} after it was erased"


def searches_keep_to_their_token(evidence: Evidence) -> Iterator[str]:
    """Not even the fact that a word is there, in what is hidden or is another's."""
    displaced_at = displaced_since(evidence, VISITOR)
    for search in (each for each in evidence.searches if each.results):
        is_displaced = search.sub == VISITOR and (displaced_at or search.at) < search.at
        for result in search.results:
            if search.sub in (STRANGER, FOREIGNER) or is_displaced:
                yield f"{search.sub} has no access, and found {result}"
            elif (versions := _versions(evidence, result)) is None:
                yield f"{search.sub} found {result}, which is in no log of this conversation"
            elif not _may_read(search, result, versions):
                yield f"{search.sub} looked for {search.words} and found {result}, of {versions}"


def _versions(evidence: Evidence, result: Json) -> list[Json] | None:
    """All that the found record has been."""
    found = (record_at(log, result["seq"]) for log in histories(evidence))
    if not (stored := [record for record in found if record.get("id") == result["record"]]):
        return None
    shown = (record for witness in evidence.witnesses for record in shown_to(witness))
    return stored + [record for record in shown if record["id"] == result["record"]]


def _may_read(search: Search, result: Json, versions: list[Json]) -> bool:
    seen = list(map(seen_by_users, versions)) if search.role == "user" else versions
    text = orjson.dumps(seen).decode()
    text += " ".join(INSIDE + part["name"] for record in seen for part in files_of(record))
    words = [*search.words.split(), *_revealed(search, result)]
    return all(word.lower() in text.lower() for word in words)


def _revealed(search: Search, result: Json) -> list[str]:
    return list(dict.fromkeys(MARKER.findall(f"{search.words} {result['excerpt']}")))


def stored_text_is_found(evidence: Evidence) -> Iterator[str]:
    for search in evidence.searches:
        if search.wanted and search.wanted not in (each["record"] for each in search.results):
            yield f"{search.sub} found {search.words} not in {search.wanted}: {search.results}"
