from collections.abc import Iterator
from typing import Annotated

import typer
from pydantic_core import to_json

from talkway.cli.common import ConfigOption, harmless, load_project, run
from talkway.config.settings import Settings
from talkway.context.explaining import explain
from talkway.gateway import Gateway
from talkway_store import Key


def context(
    conversation: Annotated[str, typer.Argument(help="The conversation's id.")],
    config: ConfigOption = None,
    tenant: Annotated[str, typer.Option(help="Whose conversation it is.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print what the model would be shown now, and what is summarised or left out and why."""
    for line in run(_report(load_project(config), Key(tenant, conversation), as_json)):
        print(harmless(line))


async def _report(settings: Settings, key: Key, as_json: bool) -> Iterator[str]:
    async with Gateway(settings).inspecting() as inputs:
        ready = await inputs.preview(key)
    rendered = ready.rendered
    if as_json:
        report = {"account": rendered.account, "input": rendered.without_provider_state()}
        return iter([to_json(report, exclude_none=True).decode()])
    return explain(ready.selected, rendered)
