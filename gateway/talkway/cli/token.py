import re
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from talkway.auth import sign_as_configured
from talkway.base.errors import first_fault
from talkway.cli.common import ConfigOption
from talkway.config.loading import SettingsError, load_auth
from talkway_protocol.base import ID_PATTERN


def token(
    sub: Annotated[str, typer.Option(help="Who it is for.")],
    role: Annotated[str, typer.Option(help="viewer, user, operator, agent or app.")],
    config: ConfigOption = None,
    name: Annotated[str | None, typer.Option(help="Shown to the others.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Whose conversations it may access.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="For approvals. Repeat it.")] = None,
    conversation: Annotated[
        list[str] | None, typer.Option(help="An id that it may access; it may end in *. Repeat it.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="The agent of the conversations that it creates.")
    ] = None,
    serves: Annotated[
        list[str] | None, typer.Option(help="A tenant that this worker serves, or *. Repeat it.")
    ] = None,
    expires_in_s: Annotated[int, typer.Option(min=1, help="Its lifetime.")] = 3600,
) -> None:
    """Print a signed token."""
    auth = load_auth(config)
    claims: dict[str, Any] = {
        "sub": sub,
        "role": role.lower(),
        "name": name,
        "tenant": tenant,
        "groups": group,
        "conversations": conversation,
        "agent": agent,
        "tenants": serves,
    }
    if agent is not None and not re.fullmatch(ID_PATTERN, agent):
        raise SettingsError(f"--agent must match {ID_PATTERN}")
    if serves and claims["role"] != "agent":
        raise SettingsError("--serves is for the role agent")
    try:
        print(sign_as_configured(auth, expires_in_s, claims))
    except ValidationError as error:
        raise SettingsError(first_fault(error)) from None
