"""The manual's links lead somewhere, its settings load, and its Python runs."""

import re
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

from harness.gateway import SECRET, Node
from harness.serving import serving
from harness.tools import WEBHOOK_SECRET
from talkway import Settings, load_settings
from talkway.auth import Authenticator

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in blocks(page, "toml")], ids=len
)
def test_settings_load(block, monkeypatch, tmp_path):
    assert not re.search(r'secret = "', block), "People paste these as they stand."
    monkeypatch.setenv("TALKWAY_AUTH__SECRET", SECRET)
    for variable in re.findall(r'env = "(\w+)"', block):
        monkeypatch.setenv(variable, WEBHOOK_SECRET)
    (tmp_path / "talkway.toml").write_text(block)
    settings = load_settings(tmp_path / "talkway.toml")
    assert len(
        settings.tools
        + settings.mcp_servers
        + settings.webhooks
        + settings.hooks
        + settings.budgets
    ) == block.count("[[")


def keys_of(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(kind):
        yield from keys_of(argument)


def test_every_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    keys = set(keys_of(Settings))
    assert len(keys) > 80
    assert {key for key in keys if not re.search(rf"[`.\[]{key}[`\] ]", manual)} == set()


@pytest.fixture
def settings_examples(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TALKWAY_AUTH__SECRET", SECRET)
    return blocks(ROOT / "docs" / "settings.md", "python")


async def test_the_token_of_the_settings_page_is_accepted(settings_examples):
    exec(settings_examples[0], names := {"secret": SECRET})
    actor = await Authenticator(load_settings().auth).verify(names["token"])
    assert (actor.name, actor.can_access("ada-1", "bob")) == ("Ada", True)


async def test_the_mounted_gateway_of_the_settings_page_serves(settings_examples):
    exec(settings_examples[1], names := {})
    node = Node()
    async with serving(names["app"]) as url:
        node.url = f"{url}/talkway"
        await (await node.connect("ada")).ok("append-message", content="Hello")
        assert len(await node.records()) == 2
        node.drop_peers()
