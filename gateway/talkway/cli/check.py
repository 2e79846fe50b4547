from typing import Annotated

import typer

from talkway.checks import run_checks
from talkway.cli.common import ConfigOption, harmless, load_project, run
from talkway.config.running import ServerConfig


def check(
    config: ConfigOption = None,
    timeout_s: Annotated[float, typer.Option(min=0.1, help="How long each check may take.")] = 30,
) -> None:
    """Try the store, the keys, each MCP server and each model, and say what to change."""
    settings = load_project(config)

    async def report() -> bool:
        failed = False
        async for finding in run_checks(settings, timeout_s):
            line = " ".join(f"{finding.subject}: {finding.words}".split())
            typer.echo(f"{finding.status:<4} {harmless(line)}")
            failed |= finding.status == "FAIL"
        return failed

    # The log's warnings would only repeat these lines.
    if run(report(), ServerConfig(log_level="error")):
        raise typer.Exit(1)
