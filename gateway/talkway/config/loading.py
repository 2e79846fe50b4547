"""Reads the settings from their file and the environment."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from talkway.base.errors import first_fault
from talkway.config.settings import Settings
from talkway_protocol.settings import merged

_DEFAULT_FILE = Path("talkway.toml")


class SettingsError(Exception):
    """The message is one line, and says what to change."""


class _Variables(BaseSettings, Settings):
    """Only tells pydantic-settings which variables there are."""

    model_config = SettingsConfigDict(env_prefix="TALKWAY_", env_nested_delimiter="__")


def load_settings(file: str | Path | None = None) -> Settings:
    """Reads `file`, or `talkway.toml` if there is one. `TALKWAY_` variables take precedence."""
    if file is None and _DEFAULT_FILE.exists():
        file = _DEFAULT_FILE
    tables = _read(Path(file)) if file else {}
    try:
        return Settings.model_validate(merged(tables, EnvSettingsSource(_Variables)()))
    except ValidationError as error:
        raise SettingsError(f"{file or 'settings'}: {first_fault(error)}") from None
    except ValueError as error:
        raise SettingsError(f"a TALKWAY_ variable isn't valid JSON: {error}") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file}: it isn't saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{file}: not valid TOML: {error}") from None
