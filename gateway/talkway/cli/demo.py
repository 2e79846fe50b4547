import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from talkway.app import create_app
from talkway.auth import sign_token
from talkway.base.errors import first_fault
from talkway.cli.common import PortOption, run
from talkway.config.loading import SettingsError
from talkway.config.settings import Settings
from talkway.demo import model as scripted_model
from talkway.demo import script, shop
from talkway.demo.tools import check, rollback
from talkway.server import listen, serving, until_signalled, url_of

_TOKEN_LIFETIME_S = 24 * 3600


def demo(
    port: PortOption = 8000,
    base_url: Annotated[str | None, typer.Option(help="Where a real model's API is.")] = None,
    model: Annotated[str | None, typer.Option(help="That model's name.")] = None,
    api: Annotated[
        str, typer.Option(help="chat-completions, responses or anthropic.")
    ] = "chat-completions",
    api_key: Annotated[
        str | None, typer.Option(envvar="TALKWAY_MODEL__API_KEY", help="That API's key.")
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="A store's URL.", show_default="a throwaway file")
    ] = None,
) -> None:
    """Try Talkway: a chat page, a console and a gated tool, on this machine alone."""
    if bool(base_url) != bool(model):
        raise SettingsError("--base-url and --model go together")
    listener, secret = listen("127.0.0.1", port), secrets.token_hex(32)
    url = url_of(listener)
    real = {"base_url": base_url, "name": model, "api": api, "api_key": api_key}
    scripted = {"base_url": url + scripted_model.BASE_PATH, "name": script.NAME}

    async def until_stopped(directory: Path) -> None:
        where = store or f"sqlite:///{directory / 'demo.db'}"
        settings = _settings(where, secret, real if model else scripted)
        app = create_app(settings, tools=[rollback, check])
        app.router.routes += shop.routes(lambda: _customer_token(secret))
        if not model:
            app.router.routes.append(scripted_model.route(script.answer))
        async with serving(app, listener):
            print(_invitation(url, secret, model, keeps=bool(store)), flush=True)
            await until_signalled()

    with TemporaryDirectory(prefix="talkway-demo-") as directory:
        run(until_stopped(Path(directory)))


def _settings(store: str, secret: str, model: dict[str, Any]) -> Settings:
    # Low, so that a few turns show a compaction.
    threshold = 1200 if model["name"] == script.NAME else 2000
    tables = {
        "store": store,
        # Or it would join a real deployment in that Redis, and answer its customers.
        "redis": {"prefix": "talkway-demo"},
        "server": {"drain_s": 1},
        "auth": {"secret": secret},
        "model": model,
        "agent": {"instructions": "You help with deployments. Be brief."},
        "context": {
            "strategy": "compaction",
            "threshold_tokens": threshold,
            "keep_recent": 2,
            "recall_tokens": threshold // 4,
            "recall_tool": True,
            "when_busy": "steer",
        },
    }
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise SettingsError(first_fault(error)) from None


def _customer_token(secret: str) -> str:
    return sign_token(secret, "customer", "user", _TOKEN_LIFETIME_S, name="Customer")


def _invitation(url: str, secret: str, model: str | None, *, keeps: bool) -> str:
    user = _customer_token(secret)
    first, second = (
        sign_token(secret, f"operator-{n}", "operator", _TOKEN_LIFETIME_S, name=f"Operator {n}")
        for n in (1, 2)
    )
    answers = f"{model} answers" if model else "a script answers, not a model"
    kept = "Conversations stay in the store" if keeps else "Nothing is kept"
    return f"""
Talkway's demo is running; {answers}. {kept} after Ctrl+C.

Chat, as a customer:
  {url}/chat#token={user}&conversation=demo

Console, as an operator:
  {url}/console#token={first}&conversation=demo

Console, as their colleague:
  {url}/console#token={second}&conversation=demo

The same chat, on a sample site:
  {url}/

In the chat, write "roll back checkout". Then approve it in a console.
Or write "check all services", and meanwhile "no, use staging".
"""
