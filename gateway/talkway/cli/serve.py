from typing import Annotated

import typer

from talkway.app import create_app
from talkway.cli.common import ConfigOption, PortOption, run
from talkway.cli.workers import serve_with_workers
from talkway.config.loading import load_settings
from talkway.server import listen, serving, until_signalled


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: PortOption = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes. Several need Redis.")] = 1,
) -> None:
    """Run the gateway."""
    settings = load_settings(config)

    async def until_stopped() -> None:
        async with serving(create_app(settings), listen(host, port)):
            await until_signalled()

    if workers > 1:
        serve_with_workers(settings, host, port, workers)
    else:
        run(until_stopped(), settings.server)
