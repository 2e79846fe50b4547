"""Every field of every record says who sees it and when it is erased."""

from typing import get_args

import pytest

from talkway_protocol import records as r
from talkway_protocol.acks import ACKS
from talkway_protocol.base import Classified
from talkway_protocol.commands import Command, WriteDraft
from talkway_protocol.erasure import erased
from talkway_protocol.frames import ConversationState, Overview
from talkway_protocol.privacy import EVERYONE, declared_policy, models_in, policies
from talkway_protocol.visibility import seen_by

KINDS = list(models_in(r.Record))
COMMON = {"id": "x", "seq": 1, "author": {"id": "a", "role": "user"}, "at": "2026-01-01T00:00:00Z"}


def unclassified(model):
    """Its fields without a policy, and those of the models that it shows to users."""
    for name, field in model.model_fields.items():
        if (policy := declared_policy(model, name)) is None:
            yield f"{model.__name__}.{name}"
        elif policy.seen_by == EVERYONE:
            for inner in models_in(field.annotation):
                yield from unclassified(inner)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_record_is_classified_in_full(kind):
    assert "audiences" in vars(kind), "Say who gets it."
    assert list(unclassified(kind)) == [], "Wrap each in a type of talkway_protocol.privacy."


def test_the_published_state_is_classified():
    for model in (ConversationState, Overview):
        assert issubclass(model, Classified)
        assert all(declared_policy(model, name) for name in model.model_fields)


class Careless(r.UserMessage):
    mood: str | None = None


def test_a_forgotten_field_is_found_and_meanwhile_private_and_erasable():
    record = Careless(**COMMON, content=[], answer=False, mood="cross")
    assert list(unclassified(Careless)) == ["Careless.mood"]
    assert (seen_by("user", record).mood, seen_by("operator", record).mood) == (None, "cross")
    assert erased(record).mood is None


def test_a_kind_that_names_no_audience_reaches_nobody():
    class Quiet(r.BaseRecord):
        pass

    assert [seen_by(audience, Quiet(**COMMON)) for audience in EVERYONE] == [None] * 3


def test_a_redacted_record_keeps_no_free_text_but_these():
    """A new name here needs a reason why it can't hold what someone wrote."""

    def kept_strings(model):
        for name, policy in policies(model).items():
            annotation = model.model_fields[name].annotation
            if policy.erased == "never" and str in (annotation, *get_args(annotation)):
                yield name
            for inner in models_in(annotation) if policy.erased == "never" else ():
                yield from kept_strings(inner)

    links = "id causes record run call wait compaction through during supersedes external_id"
    links += " message replacement span"
    names = "name owner agent assignee model settings"
    codes = "code reason basis kind"
    kept = {name for kind in KINDS for name in kept_strings(kind)}
    assert kept == set(f"{links} {names} {codes}".split())


def test_every_command_that_has_a_reply_has_a_model_for_it():
    assert ACKS.keys() == set(get_args(Command)) - {WriteDraft}
