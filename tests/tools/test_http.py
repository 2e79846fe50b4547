import gzip
import hashlib
import time

import jwt
import pytest
from starlette.responses import RedirectResponse, Response, StreamingResponse

from harness.tools import CONTEXT, call, endpoint, toolbox
from harness.waiting import free_port

SECRET = "a signing secret of more than 32 bytes"


@pytest.fixture
async def server():
    async with endpoint() as server:
        yield server


def refund(server, **table):
    return toolbox(tools=[{"name": "refund", "url": server.url, **table}])


async def test_the_body_is_the_exact_arguments_and_the_token_vouches_for_it(server):
    arguments = '{"amount": 10.10,  "to":"Zoë"}'
    async with refund(server, signing_secret=SECRET, headers={"X-Api-Key": "k"}) as box:
        await box.run("refund", arguments, CONTEXT)
    [request] = server.requests
    assert request.body == arguments.encode()
    assert request.headers["content-type"] == "application/json"
    assert request.headers["idempotency-key"] == "tw_call1"
    assert request.headers["x-api-key"] == "k"
    claims = jwt.decode(request.headers["talkway-token"], SECRET, ["HS256"], audience="refund")
    assert claims.pop("exp") <= time.time() + 60
    assert claims == {
        "iss": "talkway",
        "aud": "refund",
        "tenant": "acme",
        "conversation": "c1",
        "call": "tw_call1",
        "principal": {"id": "ada", "role": "user", "claims": {"plan": "pro"}},
        "approvers": ["olga", "omar"],
        "bodySha256": hashlib.sha256(request.body).hexdigest(),
    }


async def test_a_json_reply_keeps_its_digits(server):
    reply = '{"total": 1.10, "id": 123456789012345678901234567890}'
    server.reply = lambda _: Response(reply + "\r\n")
    async with refund(server) as box:
        assert (await box.run("refund", "{}", CONTEXT)).result_json == reply


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (Response(status_code=204), None),
        (Response("Refunded."), "Refunded."),
        (Response(b'\xef\xbb\xbf{"a": 1}'), {"a": 1}),
        (Response(b"caf\xe9", media_type="text/plain; charset=latin-1"), "café"),
        (Response(b"caf\xe9;1", headers={"content-type": "text/csv"}), "caf\ufffd;1"),
        (Response(b"caf\xe9!", media_type="text/html; charset=utf-8"), "caf\ufffd!"),
        (Response("注文".encode("sjis"), media_type="text/xml; charset=Shift_JIS"), "注文"),
        (Response('["é"]'.encode("utf-16"), media_type="application/json; charset=utf-16"), ["é"]),
        (Response("café", media_type="text/plain; charset=unheard-of"), "café"),
        (Response(gzip.compress(b"[1]"), headers={"content-encoding": "gzip"}), [1]),
        (Response(b"\x89PNG\xff"), "[5 bytes of binary data]"),
        (Response(b"a\0b"), "a\ufffdb"),
        (Response('{"a": NaN}'), '{"a": NaN}'),
        (Response(r'"\ud83d"'), r'"\ud83d"'),
        (Response(r'["\u0000", "\\u0000", "\\\u0000"]'), ["\ufffd", r"\u0000", "\\\ufffd"]),
    ],
)
async def test_any_reply_becomes_strict_json(server, reply, result):
    server.reply = lambda _: reply
    async with refund(server) as box:
        assert await call(box, "refund") == ("ok", result)


async def test_a_refusal_reaches_the_model_in_the_tools_words(server):
    server.reply = lambda _: Response("No such order.", 404)
    async with refund(server) as box:
        assert await call(box, "refund") == ("error", {"error": "HTTP 404: No such order."})


async def test_a_redirect_is_not_followed(server):
    async with endpoint() as elsewhere, refund(server) as box:
        server.reply = lambda _: RedirectResponse(elsewhere.url, 307)
        assert await call(box, "refund") == ("error", {"error": "HTTP 307: Temporary Redirect"})
    assert not elsewhere.requests


async def test_a_cookie_does_not_pass_from_one_call_to_the_next(server):
    server.reply = lambda _: Response(headers={"set-cookie": "session=ada"})
    async with refund(server) as box:
        await call(box, "refund")
        await call(box, "refund")
    assert "cookie" not in server.requests[1].headers


async def test_reading_stops_at_the_cap(server):
    sent = []

    async def flood():
        for megabyte in range(200):
            sent.append(megabyte)
            yield b"x" * (1 << 20)

    server.reply = lambda _: StreamingResponse(flood())
    async with refund(server) as box:
        status, result = await call(box, "refund")
        assert len(sent) < 100
    assert status == "error"
    assert "over 20 MiB" in result["error"]


async def test_a_tool_that_hangs_times_out(server):
    async with refund(server.hold(), timeout_s=0.1) as box:
        status, result = await call(box, "refund")
    assert status == "error"
    assert "within 0.1 s. It may have taken effect." in result["error"]


async def test_an_unreachable_tool_does_not_give_its_address_away():
    url = f"http://127.0.0.1:{free_port()}/?key=secret"
    async with toolbox(tools=[{"name": "refund", "url": url}]) as box:
        outcome = await call(box, "refund")
    assert outcome == ("error", {"error": "The tool could not be reached, so it did not run."})
