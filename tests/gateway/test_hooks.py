"""Your own checks of what users write and agents answer."""

import hashlib
import re

import jwt
import pytest
from starlette.responses import Response
from structlog.testing import capture_logs

from harness.hooks import CARD, all_stored, mask
from harness.model import APIS, Hold, Length, Say, Think
from harness.peer import text_of
from harness.tools import endpoint
from harness.waiting import eventually
from talkway.hub import LiveConversation
from talkway_store import Key
from tests.adapters import raw

SIGNING = "32 bytes that sign a hook's requests"
MASKING = [{"on": on, "function": "harness.hooks:mask"} for on in ("user-message", "answer")]


@pytest.fixture
async def hook():
    async with endpoint(lambda request: mask(request.json())) as server:
        server.texts = lambda: [request.json()["text"] for request in server.requests]
        yield server


async def assert_nowhere(node, model, *peers):
    everything = [
        await all_stored(node.gateway.settings),
        model.requests,
        [p.frames for p in peers],
    ]
    assert "[card]" in everything[0] or "Hello" in everything[0]
    assert not [each for each in map(str, everything) if "1111 1" in each or "forbidden " in each]


async def test_a_hook_gets_a_signed_request_after_authorisation_and_once(start, hook):
    hooks = [{"on": "user-message", "url": hook.url, "signing_secret": SIGNING}]
    one, two = await start(hooks=hooks), await start(hooks=hooks)
    ada, text = await one.join("ada", tenant="t", name="Ada"), f"Mine is {CARD}."
    first = await ada.ok("send-message", id="m", content=text)
    again = await (await two.connect("ada", tenant="t")).ok("send-message", id="m", content=text)
    bob = await two.connect("bob", tenant="t")
    assert (again, await bob.refused("send-message", content="Let me in")) == (first, "forbidden")
    olga = await two.connect("olga", "operator", tenant="t")
    assert await olga.refused("send-message", id="m", content=text) == "id_conflict"
    [request] = hook.requests
    author = {"id": "ada", "role": "user", "name": "Ada"}
    place = {"tenant": "t", "conversation": "c", "agent": "default"}
    assert request.json() == place | {"author": author, "text": text}
    claims = jwt.decode(
        request.headers["talkway-token"], SIGNING, ["HS256"], audience="user-message"
    )
    assert claims["bodySha256"] == hashlib.sha256(request.body).hexdigest()


async def test_replaced_or_refused_text_is_nowhere_whichever_way_it_came(start, model):
    node = await start(hooks=MASKING)
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    async with node.http("ada") as http:
        command = {"type": "send-message", "id": "x", "conversation": "c", "content": "forbidden x"}
        reply = await http.post("/v1/commands", json=command)
    assert (reply.status_code, reply.json()["message"]) == (403, "Not here, please.")
    halves = [{"type": "text", "text": half} for half in (CARD[:9], CARD[9:])]
    await ada.ask(halves, id="first")
    assert await ada.refused("send-message", content="forbidden y", supersedes="first") == "refused"
    await ada.ask(f"No, {CARD}", supersedes="first")
    await ada.ok("append-message", content=f"And {CARD}")
    answer = ada.records("assistant-message")[-1]["id"]
    await ada.ok("give-feedback", record=answer, rating="down", comment=CARD)
    await ada.ok("update-conversation", title=CARD)
    assert [*map(text_of, ada.records("user-message"))] == ["[card]", "No, [card]", "And [card]"]
    await assert_nowhere(node, model, ada, olga)


async def test_a_forms_answer_is_checked_too(start, model):
    node = await start(hooks=MASKING)
    ada, worker = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    ack = await worker.ok("open-wait", claim=claim, reason="input", prompt="?", roles=["user"])
    await ada.ok("resume", wait=ack["wait"], decision="answer", value={"notes": [CARD], "n": 2})
    assert (await ada.record("resume"))["value"] == {"notes": ["[card]"], "n": 2}
    await assert_nowhere(node, model, ada)


async def test_the_index_does_not_let_a_guess_of_the_text_be_tested(start):
    node, prints = await start(hooks=MASKING), set()
    for tenant, card in [("a", CARD), ("b", "5500 0000 0000 0004")]:
        await (await node.join("ada", tenant=tenant)).ok("append-message", id="m", content=card)
        [record] = (await (await node.connect("x", "app", tenant=tenant)).ok("history", limit=1))[
            "records"
        ]
        prints.add(((await node.gateway.store.all_ids(Key(tenant, "c")))["m"], record["outline"]))
    assert len(prints) == 1


@pytest.mark.parametrize("path", raw.ENDPOINTS)
async def test_a_stock_client_is_checked_and_its_resend_is_no_edit(start, hook, model, path):
    node = await start(hooks=[{"on": "user-message", "url": hook.url}])

    def send(text):
        return raw.events_of(node.url, path, raw.request(path, raw.message(path, text)))

    with pytest.raises(raw.Refused, match="refused: Not here"):
        await send("forbidden x")
    for text in (
        f"Pay {CARD} now",
        f"Pay {CARD} now",
        "Pay [card] now",
        f"Pay {CARD} later",
        "Pay it on my account later",
    ):
        await send(text)
    said = [text_of(each) for each in await node.records() if each["kind"] == "user-message"]
    assert (said, len(hook.requests)) == (
        ["Pay [card] now", "Pay [card] later", "Pay it on my account later"],
        4,
    )
    await assert_nowhere(node, model)


@pytest.mark.parametrize("on_error", ["refuse", "allow"])
@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (Response(status_code=500), "HTTP 500"),
        (Response("fine"), "not JSON"),
        ([], "not an object"),
        ({"refused": "No"}, "refused: unknown field"),
        ({"text": 1}, "text: "),
        ({"refuse": True}, "refuse: "),
        ({CARD: "x"}, "only keys"),
        (None, "no reply within"),
    ],
)
async def test_a_bad_reply_gives_one_line_and_counts_as_set(start, reply, problem, on_error):
    async with endpoint(lambda request: reply) as server:
        timeout_s = server.hold() and 0.05 if reply is None else 30
        table = {"on": "user-message", "url": server.url, "on_error": on_error}
        ada = await (await start(hooks=[table | {"timeout_s": timeout_s}])).join("ada")
        with capture_logs() as logs:
            outcome = await ada.call("append-message", content=CARD)
    assert outcome.get("code") == {"refuse": "refused", "allow": None}[on_error]
    [line] = [each for each in logs if each["event"] == "hook_failed"]
    assert (line["hook"], problem in line["problem"], CARD in str(line)) == ("hooks.0", True, False)


@pytest.mark.parametrize(("name", "kind"), [("broken", "ValueError"), ("cancelled", "Cancelled")])
async def test_a_function_that_raises_refuses_and_is_not_quoted(start, name, kind):
    node = await start(hooks=[{"on": "user-message", "function": f"harness.hooks:{name}"}])
    with capture_logs() as logs:
        assert await (await node.join("ada")).refused("send-message", content=CARD) == "refused"
    assert (kind in str(logs), CARD in str(logs)) == (True, False)


@pytest.mark.parametrize("api", APIS)
async def test_an_answer_is_held_until_its_sentence_has_passed(start, hook, model, api):
    opening = Say("It costs 3", ".", "50. Yours is 4111 ", "1111 ")
    model.reply(Think("Hm."), opening, hold := Hold(), Say("1111 1111", ".", "\nBye"))
    node = await start(hooks=[{"on": "answer", "url": hook.url}], model={"api": api})
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Hello")
    await ada.until(lambda: ada.streamed)
    assert (ada.streamed, hook.texts()) == ("It costs 3.50. ", ["It costs 3.50. "])
    hold.release()
    answer = text_of(await ada.record("assistant-message"))
    assert answer == ada.streamed == "It costs 3.50. Yours is [card].\nBye"
    await ada.record("run-ended")
    await ada.ask("Again")
    await assert_nowhere(node, model, ada, olga)


@pytest.mark.parametrize("rest", ["A forbidden word. More.", "Lastly, forbidden words"])
async def test_a_refused_answer_fails_its_run_and_keeps_what_had_passed(start, model, rest):
    model.reply(Say("Fine. "), hold := Hold(), Say(rest))
    node = await start(hooks=MASKING)
    ada = await node.join("ada")
    await ada.ok("send-message", content="Hello")
    await ada.until(lambda: ada.streamed)
    hold.release()
    assert (await ada.record("run-ended"))["error"] == {
        "code": "refused",
        "message": "Not here, please.",
    }
    assert text_of(ada.records("assistant-message")[0]) == "Fine. "
    assert (await ada.ask("Go on"))["outcome"] == "completed"
    await assert_nowhere(node, model, ada)


async def test_stopping_an_answer_drops_its_unfinished_sentence(start, model):
    model.reply(Say("Fine. Yours is 4111 1111 11"), Hold())
    node = await start(hooks=MASKING)
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    await ada.until(lambda: ada.streamed)
    await ada.ok("cancel", run=run)
    assert text_of(await ada.record("assistant-message")) == "Fine. "


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("whole", ["Fine. ", ""])
async def test_the_output_limit_drops_an_unfinished_sentence(start, model, api, whole):
    model.reply(Think("Hm."), Say(f"{whole}Yours is 4111 ", "1111 11"), Length())
    node = await start(hooks=MASKING, model={"api": api})
    ada = await node.join("ada")
    await ada.ask("Hello")
    message = await ada.record("assistant-message")
    assert (message["status"], text_of(message)) == ("truncated", whole)
    assert (await ada.ask("Go on"))["outcome"] == "completed"
    await assert_nowhere(node, model, ada)


class Worker:
    def __init__(self, peer, claim):
        self.peer, self.claim = peer, claim

    async def write(self, *texts, first=0):
        for number, text in enumerate(texts, first):
            chunk = {"conversation": "c", "claim": self.claim, "chunk": number, "text": text}
            await self.peer.send({"type": "write-draft", **chunk})


@pytest.fixture
async def own(start):
    """A node, its customer, and a worker that has claimed her run."""
    node = await start(hooks=MASKING)
    ada, peer = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    return node, ada, Worker(peer, (await peer.ok("claim-run", run=run))["claim"])


async def test_your_own_agent_resends_what_was_held_to_another_node(own, start, model):
    node, ada, worker = own
    chunks = [f"One is {CARD}. ", "Two is 4111 ", "1111 ", "1111 1111", " too"]
    await worker.write(*chunks[:3])
    await ada.until(lambda: ada.streamed)
    worker.peer.drop()
    worker.peer = await (await start(hooks=MASKING)).connect("worker", "agent")
    await worker.write(*chunks[3:], first=3)
    assert await worker.peer.refused("finish-message", claim=worker.claim) == "missing_chunk"
    await worker.write(*chunks)
    await worker.peer.ok("finish-message", claim=worker.claim, providerState={"said": CARD})
    answer = text_of(await ada.record("assistant-message"))
    assert answer == ada.streamed == "One is [card]. Two is [card] too"
    await assert_nowhere(node, model, ada)


async def test_what_follows_a_known_gap_goes_to_no_hook_and_no_store(start, hook):
    node = await start(hooks=[{"on": "answer", "url": hook.url}])
    ada, peer = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    worker = Worker(peer, (await peer.ok("claim-run", run=run))["claim"])
    await worker.write("Second. ", first=1)
    await peer.frame("error", code="missing_chunk")
    await worker.write("1111 1111. ", first=3)
    assert await peer.refused("finish-message", claim=worker.claim) == "missing_chunk"
    assert hook.texts() == ["Second. "]


async def test_a_missing_chunk_does_not_end_a_sentence(own):
    _, ada, worker = own
    chunks = ["Yours is 4111 ", "1111 ", "1111 ", "1111."]
    await worker.write(*chunks[:2])
    await worker.write(chunks[3], first=3)
    refusal = await worker.peer.call("finish-message", claim=worker.claim)
    await worker.write(*chunks[refusal["nextChunk"] :], first=refusal["nextChunk"])
    await worker.peer.ok("finish-message", claim=worker.claim)
    assert text_of(await ada.record("assistant-message")) == "Yours is [card]."


@pytest.mark.parametrize("is_early", [False, True])
async def test_a_providers_copy_goes_also_if_another_session_saw_the_replacement(
    own, model, is_early
):
    node, ada, worker = own
    again = await node.connect("worker", "agent")
    if is_early:
        await again.ok("model-input", claim=worker.claim)
    await worker.write(f"It is {CARD}. ")
    await ada.until(lambda: ada.streamed)
    await again.ok("finish-message", claim=worker.claim, providerState={"said": CARD})
    await again.ok("open-wait", claim=worker.claim, reason="input", prompt=CARD, roles=["user"])
    await assert_nowhere(node, model, ada)


async def test_a_resent_finish_does_not_clear_the_next_message(own, model):
    node, ada, worker = own
    first = {"id": "first", "claim": worker.claim, "content": "One moment."}
    await worker.peer.ok("finish-message", **first)
    await worker.write(f"It is {CARD}. ")
    await ada.until(lambda: ada.streamed)
    again = await node.connect("worker", "agent")
    await again.ok("finish-message", **first)
    await again.ok("finish-message", claim=worker.claim, providerState={"said": CARD})
    await assert_nowhere(node, model, ada)


async def test_a_providers_copy_goes_only_for_the_message_that_was_changed(own):
    node, _, worker = own
    for number, text in enumerate(["Fine. ", f"It is {CARD}. ", "Done. "]):
        await worker.write(text, first=number)
        await worker.peer.ok("finish-message", claim=worker.claim, providerState={"echo": text})
    everything = await all_stored(node.gateway.settings)
    assert re.findall(r'"echo":"([^"]*)"', everything) == ["Fine. ", "Done. "]


async def post_chunk(node, worker, text):
    chunk = {"type": "write-draft", "conversation": "c", "claim": worker.claim, "chunk": 0}
    async with node.http("worker", "agent") as http:
        return await http.post("/v1/commands", json=chunk | {"text": text})


async def test_a_providers_copy_goes_after_another_session_stored_nothing_of_it(own, model):
    node, ada, worker = own
    (await post_chunk(node, worker, f"It is {CARD}, off the record. ")).raise_for_status()
    again = await node.connect("worker", "agent")
    await again.ok("finish-message", claim=worker.claim, providerState={"said": CARD})
    await assert_nowhere(node, model, ada)


async def test_a_providers_copy_goes_with_a_cut_sentence_on_a_new_node(own, start, model):
    node, ada, worker = own
    worker.peer = await (await start(hooks=MASKING)).connect("worker", "agent")
    await worker.write(f"It is {CARD} and")
    ending = {"status": "truncated", "providerState": {"said": CARD}}
    await worker.peer.ok("finish-message", claim=worker.claim, **ending)
    await assert_nowhere(node, model, ada)


async def test_a_resent_finish_does_not_end_a_sentence_of_the_next_message(own, model):
    node, ada, worker = own
    first = {"id": "first", "claim": worker.claim, "content": "One moment."}
    await worker.peer.ok("finish-message", **first)
    await worker.write("It is 4111 1111 ")
    await worker.peer.ok("finish-message", **first)
    await worker.write("1111 1111. ", first=1)
    await worker.peer.ok("finish-message", claim=worker.claim)
    await assert_nowhere(node, model, ada)


async def test_a_refused_answer_that_was_streamed_and_sent_whole_counts_once(own):
    node, _, worker = own
    text = "It is forbidden".ljust(400, "!")
    await worker.write(text)
    await worker.peer.refused("finish-message", claim=worker.claim, content=text)
    (row,) = (await node.get("/v1/usage", "shop", "app"))["usage"]
    assert row["completionTokens"] == 100


@pytest.fixture(params=["before", "after"])
async def behind(request, own, start, monkeypatch):
    """The worker moves, before or after its first sentence, to a node that never hears of it."""
    node, _, worker = own
    other = await start(hooks=MASKING)
    await other.join("olga", "operator")
    worker.peer = await other.connect("worker", "agent")
    if request.param == "before":
        await worker.peer.ok("model-input", claim=worker.claim)
    monkeypatch.setattr(LiveConversation, "hear", lambda *_: None)
    (await post_chunk(node, worker, f"It is {CARD}. ")).raise_for_status()
    return own


async def test_a_providers_copy_goes_also_on_a_node_that_is_behind(behind, model):
    node, ada, worker = behind
    await worker.peer.ok("finish-message", claim=worker.claim, providerState={"said": CARD})
    await assert_nowhere(node, model, ada)


@pytest.mark.parametrize("first", [0, 1])
async def test_a_refused_answer_is_counted_whole_on_a_node_that_is_behind(behind, first):
    node, _, worker = behind
    await worker.write(*[f"It is {CARD}. ", "It is forbidden. "][first:], first=first)
    await worker.peer.frame("claim-lost")
    (row,) = (await node.get("/v1/usage", "shop", "app"))["usage"]
    assert row["completionTokens"] == len("It is [card]. It is forbidden. ") // 4 + 1


async def test_content_that_was_never_streamed_is_checked_whole(own, model):
    node, ada, worker = own
    await worker.peer.ok("finish-message", claim=worker.claim, content=f"It is {CARD}")
    refusal = await worker.peer.refused("finish-message", claim=worker.claim, content="forbidden x")
    assert (refusal, (await ada.record("run-ended"))["error"]["code"]) == ("refused", "refused")
    await assert_nowhere(node, model, ada)


@pytest.mark.parametrize(
    ("kind", "fields"), [("release-run", {}), ("end-run", {"outcome": "failed"})]
)
async def test_a_worker_that_gives_up_leaves_no_half_sentence(own, kind, fields):
    _, ada, worker = own
    await worker.write("Fine. ", "It is 4111 1111 11")
    await worker.peer.ok(kind, claim=worker.claim, **fields)
    assert text_of(await ada.record("assistant-message")) == "Fine. "


async def test_a_posted_chunk_must_end_a_sentence(own):
    node, ada, worker = own
    half = await post_chunk(node, worker, "It is 4111 1111")
    whole = await post_chunk(node, worker, f"It is {CARD}. ")
    assert (half.status_code, whole.status_code) == (400, 200)
    assert await eventually(lambda: ada.streamed) == "It is [card]. "
