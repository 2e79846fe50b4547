"""The JavaScript client by itself: its rules, its types and its package."""

import json
import re
import shutil
import tarfile

import pytest

from harness import node
from tests.protocol.compatibility import PUBLISHED
from tests.web.wire_types import generated

SCRIPTS = node.ROOT / "tests/web/js"
RELEASED = SCRIPTS / "released.js"
PAGES = node.ROOT / "gateway/talkway/web/static"

CONSUMER = """
import { Talkway, textOf, type LogRecord } from "talkway";

const conversation = new Talkway({ url: "/", token: async () => "t" }).conversation("c");
const records: LogRecord[] = conversation.transcript.records();
export const said = records.map((each) => (each.kind === "note" ? textOf(each.content) : ""));
// @ts-expect-error
conversation.resume("w", "maybe");

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false;
const [sent, again, decided, compacted, unknown] = await Promise.all([
  conversation.send("Hi"),
  conversation.regenerate(),
  conversation.resume("w", "deny"),
  conversation.request({ type: "compact" }),
  conversation.request({ type: "of-a-later-release" }),
]);
export const acks: [
  Same<typeof sent.seq, number>,
  Same<typeof again.run, string>,
  Same<typeof decided.closed, boolean>,
  Same<typeof compacted.compaction, string>,
  Same<typeof unknown.seq, number | undefined>,
] = [true, true, true, true, true];
"""

OTHER_RELEASED_TYPES = (
    "ClientOptions, Conversation, Decision, Draft, Entry, Inbox, Pending, Presence"
)


def released_types_program():
    """Each type of the first release takes today's values, and today's type takes its values."""
    names = re.findall(r"@typedef .*?\} (\w+)", RELEASED.read_text(), re.DOTALL)
    assert len(names) == RELEASED.read_text().count("@typedef")
    lines = [
        'import type * as Now from "talkway";',
        'import type * as Then from "./released.js";',
        f'export type {{ {OTHER_RELEASED_TYPES} }} from "talkway";',
    ]
    for name in names:
        used = 'RecordOf<"poll", {a: 1}>' if name == "RecordOf" else name
        # The log gains kinds of record.
        now = 'LogRecord & {kind: Then.LogRecord["kind"]}' if name == "LogRecord" else used
        lines.append(f"export const read{name} = (value: Now.{now}): Then.{used} => value;")
        lines.append(f"export const write{name} = (value: Then.{used}): Now.{used} => value;")
    return "\n".join(lines)


@pytest.mark.parametrize(
    "name", ["arguments", "client", "composer", "conversation", "inbox", "text"]
)
async def test_the_rules_hold_on_scripted_sockets(name):
    assert "# fail 0" in await node.run("node", "--test-reporter=tap", SCRIPTS / f"{name}.test.mjs")


def test_the_generated_modules_are_those_of_the_published_schema():
    for path, text in generated(json.loads(PUBLISHED.read_text())).items():
        assert path.read_text() == text, "Run python -m tests.web.wire_types"


async def test_the_pages_type_check():
    await node.run("npx", "tsc", "--project", "tsconfig.pages.json")


async def test_the_code_is_formatted():
    await node.run(
        "npx", "prettier", "--config", "package.json", "--check", "lib", "react", PAGES, SCRIPTS
    )


async def test_the_package_runs_and_types_a_project_that_installs_it(tmp_path):
    await node.run("npm", "pack", "--pack-destination", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as archive:
        assert "dependencies" not in json.load(archive.extractfile("package/package.json"))
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "use.ts").write_text(CONSUMER)
    (tmp_path / "earlier.ts").write_text(released_types_program())
    shutil.copy(RELEASED, tmp_path)
    install = ["npm", "install", "--offline", "--legacy-peer-deps", "--no-audit"]
    await node.run(*install, next(tmp_path.glob("*.tgz")), cwd=tmp_path)

    tsc = node.JS_CLIENT / "node_modules/.bin/tsc"
    options = ["--strict", "--noEmit", "--allowJs", "--module", "nodenext"]
    await node.run(tsc, *options, "use.ts", "earlier.ts", cwd=tmp_path)
    script = "import('talkway').then((module) => console.log(Object.keys(module).join(' ')))"
    exported = await node.run("node", "--eval", script, cwd=tmp_path)

    assert exported.split() == [
        "Talkway",
        "TalkwayError",
        "Transcript",
        "allowsEdit",
        "allowsRegenerate",
        "allowsWithdraw",
        "correctedArguments",
        "currentArguments",
        "isForStaff",
        "mayDecide",
        "needsOf",
        "newId",
        "steeringFor",
        "textOf",
    ]
