from typing import Annotated

import typer

from talkway.app import create_app
from talkway.cli.common import ConfigOption, PortOption, run
from talkway.config.loading import load_settings
from talkway.server import listen, serving, until_signalled


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: PortOption = 8000,
) -> None:
    """Run the gateway."""
    app = create_app(load_settings(config))

    async def until_stopped() -> None:
        async with serving(app, listen(host, port)):
            await until_signalled()

    run(until_stopped())
