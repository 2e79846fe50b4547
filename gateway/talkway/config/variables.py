"""Finds the `TALKWAY_` variables that set nothing, and what each was probably meant to be."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from talkway.config.section import Section
from talkway.config.settings import Settings

PREFIX = "TALKWAY_"
DELIMITER = "__"

_OTHER_USES = re.compile(
    "|".join(
        [
            "TALKWAY_URL",  # tells the React example where the gateway is
            # Kubernetes sets these for each service whose name starts with "talkway".
            r"TALKWAY(_[A-Z0-9]+)*_(SERVICE_(HOST|PORT\w*)|PORT(_\d+_\w+)?)",
        ]
    )
)


def misspelt(variables: Iterable[str], tables: object) -> list[tuple[str, str]]:
    """Each such variable with the nearest real one. `tables` are the settings, not yet checked."""
    known = dict(_variables_of(Settings, PREFIX))
    open_tables = tuple(name + DELIMITER for name, takes_any_key in known.items() if takes_any_key)
    named = set(_named_in(tables))

    def is_unknown(name: str) -> bool:
        is_used = name in known or name.startswith(open_tables) or _OTHER_USES.fullmatch(name)
        return name.startswith(PREFIX) and not is_used

    return [
        (name, get_close_matches(name.upper(), known, n=1, cutoff=0)[0])
        for name in sorted(variables)
        if name not in named and is_unknown(name.upper())
    ]


def with_names_of(tables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A variable has no hyphen or case, so `MODELS__GPT_MINI` must find `[models.GPT-mini]`."""
    renamed = {}
    for table in ("models", "agents"):
        if isinstance(tables.get(table), dict) and isinstance(given.get(table), dict):
            names = {re.sub(r"\W", "_", name.lower()): name for name in tables[table]}
            renamed[table] = {names.get(name, name): keys for name, keys in given[table].items()}
    return given | renamed


def _variables_of(section: type[BaseModel], prefix: str) -> Iterator[tuple[str, bool]]:
    """Each variable's name, and whether it is a table that takes any key."""
    for key, field in section.model_fields.items():
        name, kind = prefix + key.upper(), field.annotation
        yield name, get_origin(kind) is dict
        if get_origin(kind) not in (tuple, dict):  # No variable reaches into a list of tables.
            for each in get_args(kind) or [kind]:
                if isinstance(each, type) and issubclass(each, Section):
                    yield from _variables_of(each, name + DELIMITER)


def _named_in(value: object) -> Iterator[str]:
    match value:
        case {"env": str(name)}:
            yield name
        case dict():
            yield from _named_in(list(value.values()))
        case list():
            for each in value:
                yield from _named_in(each)
