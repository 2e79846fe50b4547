"""Tries what the settings name, as a gateway would use it. It stores nothing and runs no tool."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Literal
from urllib.parse import unquote

import httpx
from pydantic import AnyUrl, SecretStr

from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.providers import Finished, ModelRequest, ProviderError, create_provider
from talkway.agent.providers.embeddings import Embeddings
from talkway.agent.tools import Toolbox, ToolSetupError
from talkway.auth import Authenticator, sign_as_configured
from talkway.base.errors import describe
from talkway.config.auth import AuthConfig
from talkway.config.embeddings import EmbeddingsConfig
from talkway.config.hooks import HookConfig
from talkway.config.loading import SettingsError, require_known_tools
from talkway.config.model import ModelConfig
from talkway.config.settings import Settings
from talkway.config.tools import McpServerConfig
from talkway.context.counting import BY_BYTES
from talkway.context.spec import window_of
from talkway.context.summarizing import SummaryError
from talkway.conversation.actor import HUB
from talkway.conversation.rules import DEFAULT_AGENT, Agent
from talkway.hooks import HookFailed, Hooks, question_for
from talkway.jwks import KeysUnavailable, fetch_keys
from talkway_protocol.content import TextPart, text_of
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import ModelInput, ToolSpec, UserTurn
from talkway_store import Key, NoStore, StoreError

Status = Literal["ok", "warn", "FAIL"]
_Outcome = tuple[Status, str]

_QUESTION = UserTurn(content=[TextPart(text="This is a connection test. Reply with just: OK")])
_ENOUGH_CHARACTERS = 200
"""Of an answer. A model that goes on is stopped there, since each token is paid for."""
_SHORTEST_SECRET = 6
"""Hiding a shorter value, such as an MCP server's `DEBUG=1`, would garble the words around it."""
_CREDENTIALS_IN_URL = re.compile(
    r"://[^:@/]*:(.+)@|[?&][^=&]*(?:key|token|secret|pass|sig)\w*=([^&]+)", re.I
)


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    status: Status
    words: str
    """What was found and what to change. It may quote another program, but holds no secret."""


async def run_checks(settings: Settings, timeout_s: float) -> AsyncIterator[Finding]:
    """Each check gets `timeout_s`. All run at once, but for those that need another's result."""
    secrets = sorted(_secrets_in(settings.model_dump()), key=len, reverse=True)
    checks: list[asyncio.Task[Finding]] = []

    def start(
        subject: str,
        check: Callable[[], Awaitable[_Outcome]],
        after: Sequence[Awaitable[Finding]] = (),
    ) -> asyncio.Task[Finding]:
        async def attempt() -> Finding:
            await asyncio.gather(*after)
            status, words = await _outcome_of(check(), timeout_s)
            return Finding(subject, status, _without(secrets, words))

        checks.append(asyncio.create_task(attempt()))
        return checks[-1]

    start("store", partial(_store, settings))
    if settings.auth.secret:
        start("secret", partial(_secret, settings.auth))
    if settings.auth.jwks_url:
        start("jwks_url", partial(_keys, str(settings.auth.jwks_url)))
    tools = _Tools(settings)
    listed = [start(f"mcp {s.name}", partial(tools.try_server, s)) for s in settings.mcp_servers]
    roster = settings.roster()
    names_tools = any(config.tools or config.approvals for config in roster.configs.values())
    if settings.tools or settings.mcp_servers or names_tools:
        listed = [start("tools", tools.gather, after=listed)]
    for name, agent in roster.agents().items():
        if not agent.external:
            subject = "model" if name == DEFAULT_AGENT else f"agent {name}"
            start(subject, partial(_model, agent, roster.models[agent.model], tools), listed)
    for number, hook in enumerate(settings.hooks):
        start(f"hooks.{number}", partial(_hook, hook))
    if settings.summarizer:
        # Not before the model: a server with one slot would keep its short answer waiting.
        start("summarizer", partial(_summarizer, settings.summarizer), listed)
    if settings.embeddings:
        start("embeddings", partial(_embeddings, settings.embeddings))
    for check in checks:
        yield await check


async def _outcome_of(check: Awaitable[_Outcome], timeout_s: float) -> _Outcome:
    try:
        async with asyncio.timeout(timeout_s):
            return await check
    except TimeoutError:
        return "FAIL", f"Not done in {timeout_s:g} s. Check its address, or raise --timeout-s."
    except ProviderError as error:
        return "FAIL", error.message + (f" Details: {error.detail}" if error.detail else "")
    except (StoreError, ToolSetupError, TalkwayError) as error:
        return "FAIL", str(error)
    except Exception as error:  # The other checks must still run.
        return "FAIL", describe(error)


async def _store(settings: Settings) -> _Outcome:
    store = settings.create_store()
    warnings = [advice for _, advice in settings.index_warnings(store)]
    found = "It opens and answers."
    try:
        warnings += await store.open(create=False)
        await store.ping()
    except NoStore:
        found = "It is empty. The first gateway to start will set it up."
    finally:
        await store.close()
    return ("warn", " ".join(warnings)) if warnings else ("ok", found)


async def _secret(config: AuthConfig) -> _Outcome:
    token = sign_as_configured(config, 60, {"sub": "check", "role": "agent"})
    await Authenticator(config).verify(token)
    return "ok", "A worker's token that it signs is accepted."


async def _keys(url: str) -> _Outcome:
    advice = "Set auth.jwks_url to the jwks_uri in the issuer's /.well-known/openid-configuration."
    try:
        async with httpx.AsyncClient() as http:
            keys = await fetch_keys(http, url)
    except KeysUnavailable as error:
        cause = describe(error.__cause__) if error.__cause__ else error
        return "FAIL", f"The keys can't be fetched: {cause}. {advice}"
    if not keys:
        return "FAIL", f"It has no public key for signatures. {advice}"
    return "ok", f"Keys for signatures: {len(keys)}."


class _Tools:
    """Tries each MCP server alone first, so that one that hangs hides nothing about the rest."""

    def __init__(self, settings: Settings) -> None:
        self.specs: list[ToolSpec] = []
        self._settings = settings
        self._working: list[McpServerConfig] = []

    async def try_server(self, config: McpServerConfig) -> _Outcome:
        async with Toolbox((), [config]) as toolbox:
            [server] = toolbox.servers
        if server.error:
            keys = "url and headers" if config.url else "command and env"
            return "FAIL", f"{server.error.rstrip('.')}. Check the server, and its {keys}."
        self._working.append(config)
        if server.skipped:
            return "warn", f"Tools: {server.tools}. {' '.join(server.skipped)}"
        return "ok", f"Tools: {server.tools}."

    async def gather(self) -> _Outcome:
        servers = [each for each in self._settings.mcp_servers if each in self._working]
        async with Toolbox(self._settings.tools, servers) as toolbox:
            self.specs = list(toolbox.specs)
            if len(servers) == len(self._settings.mcp_servers):
                try:
                    require_known_tools(
                        self._settings.roster(), self._settings.rules(toolbox.policies)
                    )
                except SettingsError as error:
                    return (
                        "FAIL",
                        f"{error}. This command can't see a function given to create_app.",
                    )
        return "ok", f"Ready for the model: {len(self.specs)}."


async def _hook(config: HookConfig) -> _Outcome:
    question = question_for(
        Key("", "talkway-check"), DEFAULT_AGENT, HUB, text_of(_QUESTION.content)
    )
    try:
        async with Hooks([config]) as hooks:
            await hooks.all[0].ask(question)
    except HookFailed as failure:
        return "FAIL", f'{failure}. A hook replies {{}}, {{"text": "…"}} or {{"refuse": "…"}}.'
    except SettingsError as error:
        return "FAIL", str(error).partition(": ")[2]
    return "ok", "Its reply is valid."


async def _model(agent: Agent, config: ModelConfig, gathered: _Tools) -> _Outcome:
    tools = [tool for tool in gathered.specs if agent.has_tool(tool.name)]
    asked = ModelInput(instructions=agent.instructions, messages=[_QUESTION], tools=tools)
    tokens, window = BY_BYTES.input(asked), window_of(config.context_window)
    if tokens + config.least_output_tokens > window:
        return "FAIL", (
            f"No message fits in a window of {window:,} tokens: instructions and tools take "
            f"{tokens:,}, and the answer {config.least_output_tokens:,}. "
            "Raise model.context_window, or lower model.max_output_tokens."
        )
    is_inline = (
        config.hosted_compaction and agent.defaults.compaction_config.method == "hosted-inline"
    )
    request = ModelRequest(
        input=asked,
        input_tokens=tokens,
        compact_threshold=window if is_inline else None,
    )
    text, finished = "", Finished()
    async with (
        aclosing(create_provider(_for_one_try(config))) as provider,
        aclosing(provider.stream(request)) as events,
    ):
        async for event in events:
            if isinstance(event, Finished):
                finished = event
            elif event.part_type == "text":
                text += event.text
            if len(text.strip()) > _ENOUGH_CHARACTERS:
                break
    if text.strip() or finished.calls:
        return "ok", f"{config.name} answers. Tools offered: {len(tools)}."
    advice = "Raise model.max_output_tokens." if finished.truncated else "Check model.api and name."
    return "FAIL", f"{config.name} gave an empty answer. {advice}"


async def _summarizer(config: ModelConfig) -> _Outcome:
    try:
        async with aclosing(Summarizer(_for_one_try(config))) as summarizer:
            await summarizer.probe()
    except SummaryError as error:
        return "FAIL", f"{error} [summarizer] can name another model than {config.name}."
    return "ok", f"{config.name} writes a valid summary."


async def _embeddings(config: EmbeddingsConfig) -> _Outcome:
    async with aclosing(Embeddings(config)) as embeddings:
        await embeddings.probe()
    return "ok", f"{config.name} gives vectors of {embeddings.dimensions:,} dimensions."


def _for_one_try(config: ModelConfig) -> ModelConfig:
    return config.model_copy(update={"max_retries": 0, "chain_responses": False})


def _secrets_in(value: object) -> Iterator[str]:
    match value:
        case SecretStr():
            text = value.get_secret_value()
            yield from (text, text.removeprefix("Bearer "))
        case str() | AnyUrl():
            for match in _CREDENTIALS_IN_URL.finditer(str(value)):
                yield from (text := match[1] or match[2], unquote(text))
        case dict():
            yield from _secrets_in(list(value.values()))
        case list() | tuple():
            for each in value:
                yield from _secrets_in(each)


def _without(secrets: Sequence[str], words: str) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            words = words.replace(secret, "***")
    return words
