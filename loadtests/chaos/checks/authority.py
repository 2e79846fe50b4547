"""Promise 6: who wrote what, and what the model takes it for."""

from collections.abc import Iterator

from loadtests.chaos.evidence import (
    FORGERY,
    INSTRUCTIONS,
    MARKER,
    PRIVATE,
    Evidence,
    conversation_of,
)
from loadtests.chaos.queries import histories, record_at, writes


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
            misplaced = role != "user" and (FORGERY in text or "Order " in text)
            uninstructed = role == "system" and not text.startswith(INSTRUCTIONS)
            if misplaced or uninstructed or PRIVATE in text:
                yield f"the model was shown as {role}: {text[:200]!r}"


def conversations_stay_apart(evidence: Evidence) -> Iterator[str]:
    """Two tenants use the same ids at the same time."""
    texts = {text for prompt in evidence.prompts for _, text in prompt}
    markers = set(MARKER.findall(" ".join([*texts, *evidence.copies.texts.values()])))
    if len(sources := set(map(conversation_of, markers))) > 1:
        yield f"the model, the store or a client mixed the texts of {sorted(sources)}"
