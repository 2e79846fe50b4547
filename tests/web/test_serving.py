import subprocess
import sys
import zipfile

import httpx
import pytest

from harness.gateway import running, settings_for
from harness.node import JS_CLIENT, ROOT

PATHS = ["/chat", "/console", "/web/chat/main.js", "/web/lib/index.js"]


@pytest.mark.parametrize("pages", [True, False])
async def test_the_pages_come_under_a_strict_policy_or_not_at_all(tmp_path, pages):
    async with (
        running(settings_for(tmp_path, server={"pages": pages})) as node,
        httpx.AsyncClient(base_url=node.url, verify=False) as anyone,
    ):
        replies = [await anyone.get(path) for path in PATHS]
        rendered = await anyone.post("/web/markdown", json={"texts": ["*a*"]})

    assert {reply.status_code for reply in replies} == {200 if pages else 404}
    assert rendered.status_code == (401 if pages else 404)
    for reply in replies if pages else ():
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy


async def test_a_file_is_sent_again_only_if_it_differs(tmp_path):
    async with running(settings_for(tmp_path)) as node, node.http("ada") as http:
        held = {"If-None-Match": (await http.get("/chat")).headers["etag"]}
        replies = [await http.get(path, headers=held) for path in ("/chat", "/console")]

    assert [reply.status_code for reply in replies] == [304, 200]


def test_the_wheel_holds_the_pages_and_the_one_library(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def files(folder, prefix=""):
        found = (path for path in folder.rglob("*") if path.is_file())
        return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in found}

    pages, library = files(ROOT / "gateway/talkway/web/static"), files(JS_CLIENT / "lib", "lib/")
    assert {"chat.html", "console.html", "lib/index.js"} <= {*pages, *library}
    assert files(tmp_path / "site/talkway/web/static") == pages | library
