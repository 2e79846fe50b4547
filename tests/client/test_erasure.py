"""What was erased is nowhere in a client, whether it saw the erasure or was offline."""

import contextlib
import gc
import json
from types import ModuleType

import pytest

from harness.model import SUMMARY, Call, HttpError, Say
from harness.waiting import eventually
from talkway_client import RunFailed, TalkwayError
from talkway_client.session import Session
from tests.client.stage import of_kind

SECRET = "ZX-4111-QQ"

offline_or_not = pytest.mark.parametrize("offline", [False, True], ids=["live", "offline"])


def holds(subscription, text):
    """Whether `text` is in any string that it refers to, private ones included."""
    seen, left = set(), [subscription]
    while left:
        each = left.pop()
        if isinstance(each, str) and text in each:
            return True
        is_shared = callable(each) or isinstance(each, Session | ModuleType)
        if id(each) not in seen and not is_shared and "asyncio" not in type(each).__module__:
            seen.add(id(each))
            left += gc.get_referents(each)
    return False


@contextlib.asynccontextmanager
async def erasing(proxy, offline, *subscriptions):
    """They have the secret before the block, and lose it after."""
    await eventually(lambda: all(holds(each, SECRET) for each in subscriptions))
    if offline:
        proxy.cut()
    yield
    proxy.restore()
    await eventually(lambda: not any(holds(each, SECRET) for each in subscriptions))


@offline_or_not
async def test_a_denials_reason_leaves_the_result_that_quoted_it_and_the_inbox(stage, offline):
    stage.model.reply(Call("rollback", {"service": "api"}))
    proxy, olga = await stage.proxy(), await stage.join("olga", "operator")
    omar = await stage.connect("omar", "operator", via=proxy)
    chat, inbox = await omar.join("c"), await omar.inbox()
    sent = await olga.send("Roll the api back")
    wait = await olga.next_wait()
    denied = await olga.deny(wait, reason=f"Card {SECRET}")
    await chat.answer(sent)
    assert SECRET in of_kind(chat, "tool-result")[0].result_json

    async with erasing(proxy, offline, chat):
        await olga.redact(denied.id)

    assert of_kind(chat, "tool-result")[0].redacted
    await inbox.until(lambda: inbox.by_id["c"].redaction_seq)
    assert not holds(inbox, SECRET)


@offline_or_not
@pytest.mark.settings(model=None)
async def test_a_failure_loses_its_words_and_still_raises(stage, offline):
    async def turn(run):
        raise RunFailed("declined", f"Card {SECRET} was declined.")

    await stage.serve(turn)
    proxy, app = await stage.proxy(), await stage.join("backend", "app")
    await app.create(owner="ada", agent="default")
    chat = await stage.join("ada", via=proxy)
    sent = await chat.send("Pay")
    with pytest.raises(RunFailed, match=SECRET):
        await chat.answer(sent)

    async with erasing(proxy, offline, chat):
        await app.redact(of_kind(chat, "run-ended")[0].id)

    with pytest.raises(RunFailed) as caught:
        await chat.answer(sent)
    assert (str(caught.value), caught.value.message) == ("declined", "")


@offline_or_not
async def test_summaries_and_a_providers_words_go_with_an_earlier_message(stage, offline):
    proxy, olga = await stage.proxy(), await stage.join("olga", "operator")
    await olga.configure(
        {"contextStrategy": "CONTEXT_STRATEGY_COMPACTION", "compactionConfig": {"keepRecent": 1}}
    )
    chat = await stage.join("omar", "operator", via=proxy)
    compactions = await chat.compactions()
    card = await olga.append(f"My card is {SECRET}")
    for _ in range(3):
        await olga.append("The deploy log says nothing new. " * 60)
    stage.model.reply(HttpError(401, body={"error": {"message": f"Bad: {SECRET}"}}), json=True)
    failed = await compactions.outcome(await olga.compact())
    stage.model.reply(Say(json.dumps(SUMMARY | {"goal": f"Charge {SECRET}"})), json=True)
    completed = await compactions.outcome(await olga.compact())
    assert SECRET in failed.error.detail
    assert SECRET in completed.summary.goal

    async with erasing(proxy, offline, chat, compactions):
        await olga.redact(card.id)

    assert list(compactions.by_id) == [failed.id, completed.id]


@offline_or_not
async def test_a_title_and_a_preview_leave_the_inbox(stage, offline):
    proxy, app = await stage.proxy(), await stage.join("backend", "app")
    omar = await stage.connect("omar", "operator", via=proxy)
    chat, inbox = await omar.join("c"), await omar.inbox()
    created = await app.create(owner="ada", title=f"Card {SECRET}")
    await app.append("Hello")
    card = await app.append(f"It is {SECRET}")

    async with erasing(proxy, offline, chat, inbox):
        await app.redact(created.id)
        await app.redact(card.id)

    assert await inbox.until(lambda: inbox.by_id["c"].preview) == "Hello"


@offline_or_not
async def test_nothing_is_kept_of_a_deleted_conversation(stage, offline):
    proxy, app = await stage.proxy(), await stage.join("backend", "app")
    await app.create(owner="ada", title=f"Card {SECRET}")
    await app.configure(
        {"contextStrategy": "CONTEXT_STRATEGY_COMPACTION", "compactionConfig": {"keepRecent": 1}}
    )
    for _ in range(3):
        await app.append("The deploy log says nothing new. " * 60)
    omar = await stage.connect("omar", "operator", via=proxy)
    chat, inbox = await omar.join("c"), await omar.inbox()
    compactions = await chat.compactions()
    stage.model.reply(Say(json.dumps(SUMMARY | {"goal": f"Charge {SECRET}"})), json=True)
    await app.compact()

    async with erasing(proxy, offline, chat, inbox, compactions):
        await app.delete()

    with pytest.raises(TalkwayError, match="deleted"):
        await chat.next_wait()
