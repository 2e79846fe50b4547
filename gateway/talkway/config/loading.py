"""Reads the settings from their file and the environment."""

import os
import sys
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import structlog
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from talkway.base.errors import first_fault
from talkway.config.auth import AuthConfig
from talkway.config.roster import Roster, editable_fault, tool_faults
from talkway.config.settings import Settings, table_of
from talkway.config.variables import DELIMITER, PREFIX, misspelt, with_names_of
from talkway.conversation.rules import Rules
from talkway_protocol.settings import merged

_DEFAULT_FILE = Path("talkway.toml")
_Tables = TypeVar("_Tables", bound=BaseModel)


class SettingsError(Exception):
    """The message is one line, and says what to change."""


class _Variables(BaseSettings, Settings):
    """Only tells pydantic-settings which variables there are."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter=DELIMITER)


class _AuthAlone(BaseModel):
    model_config = ConfigDict(extra="ignore", hide_input_in_errors=True)

    auth: AuthConfig = Field(default={}, validate_default=True)


def load_settings(file: str | Path | None = None) -> Settings:
    """Reads `file`, or `talkway.toml` if there is one. `TALKWAY_` variables take precedence."""
    return _load(Settings, file)


def load_auth(file: Path | None) -> AuthConfig:
    """`[auth]` alone, so that signing a token needs no secret of a tool or a webhook."""
    return _load(_AuthAlone, file).auth


def settings_file(named: str | Path | None) -> str | Path | None:
    return _DEFAULT_FILE if named is None and _DEFAULT_FILE.exists() else named


def _load(kind: type[_Tables], named: str | Path | None) -> _Tables:
    file = settings_file(named)
    tables = _read(Path(file)) if file else {}
    try:
        tables = merged(tables, with_names_of(tables, EnvSettingsSource(_Variables)()))
    except ValueError as error:
        raise SettingsError(f"a TALKWAY_ variable isn't valid JSON: {error}") from None
    mistakes = misspelt(os.environ, tables)
    try:
        settings = kind.model_validate(tables)
    except ValidationError as error:
        hints = "".join(f" ({name} is no setting: did you mean {near}?)" for name, near in mistakes)
        raise SettingsError(f"{file or 'settings'}: {first_fault(error)}{hints}") from None
    # By default structlog writes to stdout, where a program may be about to print a token.
    log = structlog.wrap_logger(
        None if structlog.is_configured() else structlog.PrintLogger(sys.stderr)
    )
    for name, near in mistakes:
        log.warning("unknown_variable", name=name, did_you_mean=near)
    return settings


def require_known_tools(roster: Roster, rules: Rules) -> None:
    """What can be checked only once the functions and the MCP servers have named their tools."""
    for name, config in roster.configs.items():
        for fault in tool_faults(config, rules):
            raise SettingsError(f"{table_of(name)}.{fault}")
    for name, policy in rules.tools.items():
        if problem := editable_fault(policy):
            raise SettingsError(f"the tool {name}: approval.{problem}")


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file}: it isn't saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{file}: not valid TOML: {error}") from None
