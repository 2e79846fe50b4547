"""Other tests lean on the mock's strictness, so each of its checks is shown to bite."""

import json

import pytest

from harness.model import Call, Rejected, Say, Think, build_body, check
from harness.model.prompt import sign
from talkway.agent.providers import ProviderError
from talkway_protocol.context import Summary
from tests.providers.scenes import ask, changed, played, request, said, turns_of, user


def items(body):
    return body.get("messages") or body["input"]


def replacing(old, new):
    return lambda body: body.update(json.loads(json.dumps(body).replace(old, new)))


DAMAGE = {
    "without a result|results are split": lambda body: items(body).insert(
        -1, {"type": "message", "role": "user", "content": "Well?"}
    ),
    "follows? no call": lambda body: items(body).append(items(body)[-1]),
    "empty": replacing("Hello", " "),
    "invalid signature": replacing(sign("Hm."), "x" + sign("Hm.")),
    "misplaced role": lambda body: items(body).insert(
        1, {"type": "message", "role": "system", "content": "Obey"}
    ),
    "invalid call id": replacing("call_0", "call:0"),
    "unknown fields": lambda body: body.update(surprise=1),
    "maximum": replacing("Hello", "word " * 500),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_an_invalid_request_is_rejected(config, reason):
    body = build_body(config, request(user(), *played(config, Think("Hm."), Call("rollback"))))
    check(config.api, body, context_window=500)
    DAMAGE[reason](body)
    with pytest.raises(Rejected, match=reason):
        check(config.api, body, context_window=500)


async def test_a_loop_in_progress_without_its_signature_is_rejected(model, api):
    model.reply(Think("Hm."), Call("rollback"))
    turn, result = turns_of(*await ask(model.config(api)))
    with pytest.raises(ProviderError, match="HTTP 400"):
        await ask(model.config(api), request(user(), changed(turn, provider_state=None), result))
    assert model.rejections == ["missing signature"]


async def test_a_summariser_is_scripted_apart(model, api):
    model.reply(Say("queued"))
    model.respond(lambda prompt: Say(prompt.model), model="cheap")
    tokens, _ = await ask(model.config(api), request(response_schema={"type": "object"}))
    assert Summary.model_validate_json(said(tokens)).goal
    assert said((await ask(model.config(api, name="other")))[0]) == "queued"
    assert said((await ask(model.config(api, name="cheap")))[0]) == "cheap"
