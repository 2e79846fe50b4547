"""The `talkway` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from talkway.base.logs import configure_logs
from talkway.cli.check import check
from talkway.cli.common import SETUP_ERRORS
from talkway.cli.context import context
from talkway.cli.data import erase, export, import_, restore
from talkway.cli.demo import demo
from talkway.cli.serve import serve
from talkway.cli.token import token

app = typer.Typer(
    help="A realtime gateway for AI conversations that customers, operators and agents share.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, secrets among them.
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"talkway {version('talkway')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    configure_logs()  # Reading the settings may already warn.


app.command()(demo)
app.command()(serve)
app.command()(check)
app.command()(token)
app.command()(context)
app.command()(export)
app.command("import")(import_)
app.command()(erase)
app.command()(restore)


def main() -> None:
    try:
        app(prog_name="talkway")
    except SETUP_ERRORS as error:
        sys.exit(f"talkway: {error}")
