"""The JavaScript client by itself: its rules, its types and its package."""

import json
import tarfile

import pytest

from tests.support import node

SCRIPTS = node.ROOT / "tests/web/js"
PAGES = node.ROOT / "gateway/talkway/web/static"

CONSUMER = """
import { Talkway, textOf, type LogRecord } from "talkway";

const conversation = new Talkway({ url: "/", token: async () => "t" }).conversation("c");
const records: LogRecord[] = conversation.transcript.records();
export const said = records.map((each) => (each.kind === "note" ? textOf(each.content) : ""));
// @ts-expect-error
conversation.resume("w", "maybe");
"""


@pytest.mark.parametrize("name", ["client", "conversation"])
async def test_the_rules_hold_on_scripted_sockets(name):
    assert "# fail 0" in await node.run("node", "--test-reporter=tap", SCRIPTS / f"{name}.test.mjs")


async def test_the_pages_type_check():
    await node.run("npx", "tsc", "--project", "tsconfig.pages.json")


async def test_the_code_is_formatted():
    await node.run("npx", "prettier", "--config", "package.json", "--check", "lib", PAGES, SCRIPTS)


async def test_the_package_runs_and_types_a_project_that_installs_it(tmp_path):
    await node.run("npm", "pack", "--pack-destination", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as archive:
        assert "dependencies" not in json.load(archive.extractfile("package/package.json"))
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "use.ts").write_text(CONSUMER)
    install = ["npm", "install", "--offline", "--legacy-peer-deps", "--no-audit"]
    await node.run(*install, next(tmp_path.glob("*.tgz")), cwd=tmp_path)

    tsc = node.JS_CLIENT / "node_modules/.bin/tsc"
    await node.run(tsc, "--strict", "--noEmit", "--module", "nodenext", "use.ts", cwd=tmp_path)
    script = "import('talkway').then((module) => console.log(Object.keys(module).join(' ')))"
    exported = await node.run("node", "--eval", script, cwd=tmp_path)

    assert exported.split() == ["Talkway", "TalkwayError", "Transcript", "newId", "textOf"]
