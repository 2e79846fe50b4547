"""Promise 6: who wrote what, who gets it, and what the model takes it for."""

from collections.abc import Iterator

import orjson

from loadtests.chaos.evidence import (
    FORGERY,
    INSTRUCTIONS,
    MARKER,
    PRIVATE,
    VISITOR,
    Evidence,
    Witness,
    conversation_of,
    hooked_words_in,
)
from loadtests.chaos.queries import (
    displaced_since,
    displacement,
    histories,
    identity,
    record_at,
    shown_to,
    writes,
)
from loadtests.chaos.quotes import unattributed


def authority_comes_from_the_token(evidence: Evidence) -> Iterator[str]:
    logs = histories(evidence)
    for witness, sent in writes(evidence):
        for ack in sent.acks[:1]:
            authors = [record_at(log, ack["seq"]).get("author") for log in logs]
            if sent.purpose == "unauthorized" or (
                {"id": witness.sub, "role": witness.role} not in authors
            ):
                yield f"{witness.sub}: {sent.command} was stored as by {authors}"


def text_keeps_its_role(evidence: Evidence) -> Iterator[str]:
    for prompt in evidence.prompts:
        for role, text in prompt:
            spoken = unattributed(role, text, "user", "operator", "app")
            misplaced = role != "user" and (FORGERY in spoken or "Order " in spoken)
            uninstructed = role == "system" and not text.startswith(INSTRUCTIONS)
            if misplaced or uninstructed or PRIVATE in text:
                yield f"the model was shown as {role}: {text[:200]!r}"


def conversations_stay_apart(evidence: Evidence) -> Iterator[str]:
    """Two tenants use the same ids at the same time."""
    texts = {text for prompt in evidence.prompts for _, text in prompt}
    markers = set(MARKER.findall(" ".join([*texts, *evidence.copies.texts.values()])))
    if len(sources := set(map(conversation_of, markers))) > 1:
        yield f"the model, the store or a client mixed the texts of {sorted(sources)}"


def hooked_text_is_nowhere(evidence: Evidence) -> Iterator[str]:
    """Not even one piece of what a hook replaces or refuses."""
    places = {"a log": histories(evidence), "a model's input": evidence.prompts}
    places |= {"a state": evidence.samples, **evidence.copies.texts}
    for witness in evidence.witnesses:
        places[f"a frame for {witness.sub}"] = [witness.connections]
        places[f"a reply to {witness.sub}"] = [sent.replies for sent in witness.sent]
    for place, held in places.items():
        if found := hooked_words_in(orjson.dumps(held).decode()):
            yield f"{place} has {found}"


def former_owners_get_nothing(evidence: Evidence) -> Iterator[str]:
    """Nothing that is later in the log, and nothing at all once the change is acknowledged."""
    for visitor in (witness for witness in evidence.witnesses if witness.sub == VISITOR):
        yield from _later_records(evidence, visitor)
        for connection in visitor.connections:
            kinds = [frame["type"] for frame in connection.frames]
            if "unsubscribed" in kinds[:-1]:
                yield f"{VISITOR} got {kinds} on one subscription"
        if (since := displaced_since(evidence, VISITOR)) is None:
            continue
        for connection in visitor.connections:
            if connection.at > since and connection.frames:
                yield f"{VISITOR} subscribed after the change, and got {connection.frames[0]}"
        for sent in visitor.sent:
            if sent.at > since and sent.acks:
                yield f"{VISITOR} sent {sent.command} after the change, and got {sent.acks[0]}"


def _later_records(evidence: Evidence, visitor: Witness) -> Iterator[str]:
    pages = (reply.get("records", ()) for sent in visitor.sent for reply in sent.replies)
    read = {identity(r) for r in [*shown_to(visitor), *(r for page in pages for r in page)]}
    for log in histories(evidence):
        if change := displacement(log, VISITOR):
            for record in log[change["seq"] - 1 :]:
                if identity(record) in read or record["author"]["id"] == VISITOR:
                    yield f"{VISITOR} read or wrote {record}, and {change['seq']} changed the owner"
