from typing import Annotated

import structlog
import typer
from starlette.applications import Starlette

from talkway.app import create_app
from talkway.cli.common import ConfigOption, PortOption, load_project, run
from talkway.cli.workers import serve_with_workers
from talkway.config.loading import SettingsError
from talkway.config.model import ModelConfig
from talkway.config.settings import Settings
from talkway.demo import model, script, stand_in
from talkway.server import listen, serving, until_signalled, url_of

log = structlog.get_logger()

_LOOPBACK = "127.0.0.1"
_NO_MODEL = (
    "Only your own workers will answer. For the built-in agent, set [model], "
    "or try --scripted-model."
)


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = _LOOPBACK,
    port: PortOption = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes. Several need Redis.")] = 1,
    scripted_model: Annotated[
        bool,
        typer.Option(
            "--scripted-model",
            help="To try your tools without a model: a script calls the one that a message names.",
        ),
    ] = False,
) -> None:
    """Run the gateway."""
    # The script's route takes no token.
    if scripted_model and (host != _LOOPBACK or workers > 1):
        raise SettingsError("--scripted-model is for this machine alone: drop --host and --workers")
    settings = load_project(config)

    async def until_stopped() -> None:
        listener = listen(host, port)
        app = _scripted(settings, url_of(listener)) if scripted_model else create_app(settings)
        async with serving(app, listener):
            if not (settings.model or settings.models or scripted_model):
                log.info("no_model", advice=_NO_MODEL)
            await until_signalled()

    if workers > 1:
        serve_with_workers(settings, host, port, workers)
    else:
        run(until_stopped(), settings.server)


def _scripted(settings: Settings, url: str) -> Starlette:
    """The gateway at `url`, with the script in place of every agent's model and the summariser."""
    config = ModelConfig.model_validate({"base_url": url + model.BASE_PATH, "name": script.NAME})
    models = dict.fromkeys(settings.models, config)
    replaced = {"model": config, "summarizer": config, "models": models}
    app = create_app(settings.model_copy(update=replaced))
    app.router.routes.append(model.route(stand_in.answer))
    return app
