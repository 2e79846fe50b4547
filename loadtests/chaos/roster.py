"""The agents of the load. The settings are made from this, and the checker reads it."""

from dataclasses import dataclass, replace

TENANTS = ("acme", "globex")
HUMAN = "human"
CLIENT_TOOL = "locate"
HAND_OVER = "hand_over"
LOOKUP = "search_history"
SUMMARIZER = "summarizer"
"""A model of its own, since not every request for a summary asks for JSON."""


@dataclass(frozen=True, slots=True)
class Profile:
    model: str
    """Each has another, so a `model-call` shows who is at work."""
    tools: tuple[str, ...]
    hands_to: tuple[str, ...]
    external: bool = False


IN_THE_FILE = {
    "default": Profile(
        "mock", ("pay", "refund", "look", "ship", CLIENT_TOOL), ("own", "billing", HUMAN)
    ),
    "billing": Profile("small", ("pay", "refund", "credit"), ("default", "own")),
    "own": Profile(
        "own-model",
        ("refund", "credit", "look", "ship", CLIENT_TOOL),
        ("default", "billing"),
        external=True,
    ),
}
STORED = {
    TENANTS[0]: {
        "desk": Profile("large", ("credit", "ship", CLIENT_TOOL), ("own", HUMAN)),
        "own": replace(IN_THE_FILE["own"], hands_to=("default", "desk")),
    },
    TENANTS[1]: {
        "desk": Profile("desk-model", ("pay", "refund", "look"), ("own", "billing"), external=True),
        "billing": Profile("large", ("refund", "look"), ("default", "desk")),
    },
}
"""Each tenant adds an agent under the same name, and changes one of the file's."""


def agents_of(tenant: str) -> dict[str, Profile]:
    return IN_THE_FILE | STORED[tenant]
