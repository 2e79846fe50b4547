import asyncio
from contextlib import aclosing

import pytest
from pydantic import ValidationError
from starlette.responses import JSONResponse, StreamingResponse

from harness.model import (
    DEFAULT_ANSWER,
    Call,
    Hold,
    HttpError,
    Raw,
    Say,
    StreamError,
    Think,
    events_of,
    model_config,
)
from harness.serving import serving
from harness.waiting import free_port
from talkway.agent.providers import ProviderError, Token, create_provider, endpoint, sse
from tests.providers.scenes import ask, request, said, turns_of, user


async def failure(config, asked=None):
    with pytest.raises(ProviderError) as raised:
        await ask(config, asked)
    return raised.value


async def test_a_tool_loop_with_reasoning_and_reused_ids_is_accepted(model, api):
    turns = [user()]
    for n in range(3):
        model.reply(Think(f"Try {n}."), Say("One\u2028moment."), Call("rollback", {"n": n}))
        tokens, finished = await ask(model.config(api), request(*turns))
        assert said(tokens) == "One\u2028moment."
        assert finished.usage.prompt_tokens == model.prompts[-1].tokens
        turns += turns_of(tokens, finished, name=n)
    await ask(model.config(api), request(*turns))
    assert model.rejections == []
    assert [len(m.signatures) for m in model.prompts[-1].messages if m.calls] == [1, 1, 1]


async def test_tokens_come_at_once_and_closing_the_stream_closes_the_request(model, api):
    model.reply(Say("first"), hold := Hold(), Say("never"))
    async with aclosing(create_provider(model.config(api))) as provider:
        async with aclosing(provider.stream(request())) as stream:
            assert await anext(stream) == Token("text", "first")
            await hold.reached.wait()
        await hold.closed.wait()


async def test_cancelling_before_the_headers_closes_the_request(model):
    model.reply(hold := Hold())
    task = asyncio.create_task(ask(model.config()))
    await hold.reached.wait()
    task.cancel()
    await hold.closed.wait()


async def test_trouble_before_the_first_token_is_retried(model, api):
    for step in (HttpError(429), HttpError(529), StreamError(passing=True)):
        model.reply(step)
    tokens, _ = await ask(model.config(api))
    assert (said(tokens), len(model.requests)) == (DEFAULT_ANSWER, 4)


async def test_retries_are_bounded(model):
    model.respond(lambda _: HttpError(500))
    error = await failure(model.config(max_retries=2))
    assert (error.code, len(model.requests)) == ("provider_unavailable", 3)


async def test_retry_after_is_obeyed_unless_it_is_too_long_to_wait_for(model):
    now = asyncio.get_running_loop().time
    asked_at = []

    def respond(_):
        asked_at.append(now())
        return HttpError(429, {"Retry-After": 0.2 if len(asked_at) == 1 else 3600})

    model.respond(respond)
    assert (await failure(model.config())).code == "provider_unavailable"
    first, second = asked_at
    assert second - first >= 0.19


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (HttpError(409), 2),
        (HttpError(400, {"X-Should-Retry": "true"}), 2),
        (HttpError(503, {"X-Should-Retry": "false"}), 1),
        (HttpError(429, {"Retry-After-Ms": 3_600_000}), 1),
        (HttpError(429, {"Retry-After-Ms": 1, "Retry-After": 3600}), 2),
    ],
)
async def test_a_providers_own_advice_on_retrying_is_taken(model, reply, requests):
    model.respond(lambda _: reply)
    error = await failure(model.config(max_retries=1))
    assert (error.code, len(model.requests)) == ("provider_unavailable", requests)


@pytest.mark.parametrize("begun", [Say("Hi"), Call("rollback", '{"serv')])
async def test_an_answer_that_has_begun_is_not_retried(model, api, begun):
    model.reply(begun, StreamError(passing=True))
    error = await failure(model.config(api))
    assert (error.code, len(model.requests)) == ("provider_stream_broken", 1)


async def test_a_refusal_is_not_retried_and_never_repeats_the_key(model, api):
    model.reply(HttpError(401, body="Incorrect key: sk-secret"))
    error = await failure(model.config(api, api_key="sk-secret\n"))
    assert (error.code, error.detail) == ("provider_refused", "Incorrect key: ***")
    assert "API key" in error.message
    (headers,) = model.headers
    header, value = ("x-api-key", "") if api == "anthropic" else ("authorization", "Bearer ")
    assert headers[header] == value + "sk-secret"


def test_a_key_that_fits_no_header_is_a_bad_setting():
    with pytest.raises(ValidationError, match="printable ASCII"):
        model_config(api_key="two\nlines")


async def test_too_much_input_is_context_too_long(model, api):
    model.context_window = 100
    error = await failure(model.config(api), request(user("word " * 200)))
    assert (error.code, len(model.requests)) == ("context_too_long", 1)


async def test_an_unreachable_provider_is_unavailable():
    error = await failure(model_config(base_url=f"http://127.0.0.1:{free_port()}/v1"))
    assert (error.code, "reached" in error.message) == ("provider_unavailable", True)


async def test_silence_has_a_limit(model):
    model.reply(Say("Hi"), Hold())
    error = await failure(model.config(timeout_s=0.2))
    assert (error.code, "silent" in error.message) == ("provider_unavailable", True)


async def test_the_limit_on_bytes_is_for_one_event_and_not_the_stream(model, monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 500_000)
    model.reply(Say(*["x" * 10_000] * 100))
    tokens, _ = await ask(model.config())
    assert len(tokens) == 100
    model.reply(Raw(b"data: " + b"x" * 1_000_000), Hold())
    assert "too large" in (await failure(model.config())).message


async def test_a_200_that_is_no_event_stream_is_named():
    async with serving(JSONResponse({"choices": []}), lifespan="off") as url:
        assert "not an event stream" in (await failure(model_config(base_url=url))).message


async def test_a_connection_lost_in_mid_answer_is_a_broken_stream():
    async def hang_up(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
        writer.write(b"transfer-encoding: chunked\r\n\r\n")
        writer.write_eof()
        await reader.read()
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert "connection was lost" in (await failure(model_config(base_url=url))).message


async def test_a_malformed_chunk_in_mid_answer_ends_it():
    heard = asyncio.Event()

    async def garble(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        event = b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n'
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
        writer.write(b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(event), event))
        await heard.wait()
        writer.write(b"no size\r\n")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(garble, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aclosing(create_provider(model_config(base_url=url, timeout_s=2))) as provider:
            stream = provider.stream(request())
            assert await anext(stream) == Token("text", "Hi")
            heard.set()
            with pytest.raises(ProviderError):
                await anext(stream)


@pytest.mark.parametrize(
    ("api", "base", "target"),
    [
        ("chat-completions", "/openai/?api-version=1", "/openai/chat/completions?api-version=1"),
        ("anthropic", "", "/v1/messages?"),
        ("anthropic", "/v1/", "/v1/messages?"),
    ],
)
async def test_requests_go_under_the_base_url_on_one_connection(api, base, target):
    seen = []

    async def app(scope, receive, send):
        seen.append((f"{scope['path']}?{scope['query_string'].decode()}", scope["client"]))
        events = [f"data: {data}\r\n\r\n" for data in events_of(model_config(api), Say("Hi"))]
        await StreamingResponse(events, media_type="text/event-stream")(scope, receive, send)

    async with (
        serving(app, lifespan="off") as url,
        aclosing(create_provider(model_config(api, base_url=url + base))) as provider,
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(endpoint, "DRAIN_TIMEOUT_S", 30)
            for _ in range(2):
                assert len([event async for event in provider.stream(request())]) == 2
    assert seen == [(target, seen[0][1])] * 2


async def test_a_status_line_that_is_no_utf_8_is_unavailable():
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 503 Occup\xe9\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        error = await failure(model_config(base_url=url, max_retries=0))
    assert error.code == "provider_unavailable"


@pytest.mark.parametrize("reply", [b"not HTTP\r\n\r\n", None], ids=["garbage", "reads nothing"])
async def test_a_server_that_speaks_no_http_is_unavailable(reply):
    writers = []

    def accept(reader, writer):
        writers.append(writer)
        writer.write(reply or b"")

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        config = model_config(base_url=url, max_retries=0, timeout_s=0.5)
        larger_than_the_buffers = request(user("x" * 20_000_000))
        assert (await failure(config, larger_than_the_buffers)).code == "provider_unavailable"
        for writer in writers:
            writer.close()
