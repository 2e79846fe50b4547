"""`useTalkwayChat`'s helpers and options, in Chromium and in StrictMode."""

import pytest

from harness import node as npm
from harness.gateway import token
from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Length, Say, said_to
from harness.peer import text_of
from tests.adapters.pages import EXAMPLE, Probe
from tests.adapters.scenes import BY_AN_OPERATOR, PNG, ROLLBACK, claimed, encoded, own_agent, write
from tests.web.guards import REFUSAL, guard

pytestmark = pytest.mark.asyncio(loop_scope="session")

IMAGE = {"type": "file", "mediaType": "image/png", "filename": "a.png"} | {
    "url": f"data:image/png;base64,{encoded(PNG)}"
}
LOCATE = {"name": "locate", "client": True, "parameters": {"type": "object"}}
STEER = "{ body: { whenBusy: 'steer' } }"
STAGES = "chat.messages.map(({ id }) => chat.deliveryOf(id) ?? null)"
DELIVERIES = "chat.messages.map(({ metadata }) => metadata?.delivery ?? null)"


@pytest.fixture
def hook(probe_page):
    async def mount(policy=None, options="{}", **tables):
        node, page = await probe_page(policy, **tables)
        return node, await Probe.of_hook(page, node.url, options=options)

    return mount


async def test_its_source_type_checks():
    npm.install(EXAMPLE)
    await npm.run("npx", "tsc", "--project", "tsconfig.react.json")


async def test_a_turn_takes_one_socket_and_has_the_statuses_of_use_chat(hook, model, tabs):
    model.reply(Say("Cut"), Length())
    greeting = "{ id: 'g', role: 'assistant', parts: [] }"
    node, ada = await hook(options=f"{{ messages: [{greeting}], generateId: () => 'mine' }}")
    assert await ada("renders[0].messages[0].id") == "g"

    await ada("chat.sendMessage({ text: 'Hi' }, { body: { context: { page: '/x' } } })")

    assert await ada("heard.onFinish") == ["length"]
    await ada.shows("Hi", "Cut")
    statuses = await ada("renders.map((it) => it.status).filter((it, n, all) => it !== all[n - 1])")
    assert statuses == ["ready", "submitted", "streaming", "ready"]
    sent = next(record for record in await node.records() if record["kind"] == "user-message")
    assert (sent["id"], sent["context"]) == ("mine", {"page": "/x"})
    assert [url.rpartition("/v1/")[2] for url in tabs.requested if "/v1/" in url] == ["ws"]


async def test_only_the_message_that_changes_is_a_new_object(hook, model):
    model.reply(Say("One."))
    model.reply(Say("A "), hold := Hold(), Say("b c d."))
    _, ada = await hook()
    await ada("chat.sendMessage({ text: 'First' })")
    await ada.shows("First", "One.")
    await ada("void (renders.length = 0, chat.sendMessage({ text: 'Second' }))")
    await ada.shows("First", "One.", "Second", "A ", status="streaming")
    assert await ada("chat.messages[3].parts[1].state") == "streaming"
    hold.release()
    await ada.shows("First", "One.", "Second", "A b c d.")
    assert await ada("new Set(renders.flatMap((it) => it.messages.slice(0, 2))).size") == 2


async def test_a_throttle_holds_tokens_back_but_not_the_end(hook):
    node, ada = await hook(options="{ throttle: 3_600_000 }")
    worker, eager = await own_agent(node), await Probe.of_hook(ada.page, node.url, "eager")
    await ada("void chat.sendMessage({ text: 'Go' })")
    claim = await claimed(worker)
    await write(worker, claim, 0, "A")
    await ada.shows("Go", "A", status="streaming")
    await write(worker, claim, 1, "B")
    await eager.shows("Go", "AB", status="streaming")
    await ada.shows("Go", "A", status="streaming")
    await worker.ok("end-run", **claim, outcome="completed")
    await ada.shows("Go", "AB")


async def test_two_components_share_a_conversation_and_run_a_tool_once(probe_page, model):
    model.reply(Call("locate"))
    node, page = await probe_page()
    jwt = token("ada")
    options = """{ onToolCall({ toolCall: { toolCallId } }) {
        window.runs = (window.runs ?? 0) + 1;
        probes.one.chat.addToolOutput({ toolCallId, output: "Oslo" });
    } }"""
    one, two = [await Probe.of_hook(page, node.url, name, jwt, options) for name in ("one", "two")]
    await one("chat.sendMessage({ text: 'Where?' })")
    for probe in (one, two):
        await probe.shows("Where?", DEFAULT_ANSWER)
    assert (await one("runs"), "Oslo" in said_to(model)[-1]) == (1, True)

    await one("unmount()")
    await two("chat.sendMessage({ text: 'Still?' })")
    await two.shows("Where?", DEFAULT_ANSWER, "Still?", DEFAULT_ANSWER)


async def test_a_decision_goes_out_from_an_earlier_message(hook, model, rollbacks):
    model.reply(ROLLBACK)
    for words in ("Pending.", "Meanwhile.", "Done."):
        model.reply(Say(words))
    _, ada = await hook({"approval": {"roles": ["user"], "blocking": False}})
    for text in ("Roll back", "And?"):
        await ada("chat.sendMessage({ text: value })", text)

    await ada(
        "chat.addToolApprovalResponse({ id: value[0], approved: true })", await ada.approvals()
    )

    await ada.shows("Roll back", "Pending.", "And?", "Meanwhile.", "Done.")
    assert rollbacks == ["secret-api"]


async def test_a_denial_goes_out_while_an_operator_decides_the_same_step(hook, model, rollbacks):
    model.reply(ROLLBACK, Call("locate"))
    gated = {"name": "rollback", "approval": {"roles": ["user", "operator"]}}
    node, ada = await hook(tools=[gated, LOCATE | BY_AN_OPERATOR])
    olga = await node.join("olga", "operator")
    await ada("chat.sendMessage({ text: 'Both' })")
    [own] = await ada.approvals()

    both = "[false, true].map((approved) => chat.addToolApprovalResponse({ id: value, approved }))"
    await ada(both, own)

    assert (await olga.record("resume"))["decision"] == "deny"
    await olga.ok("resume", wait=(await olga.record("wait", nth=2))["id"], decision="approve")
    await ada.has("heard.onToolCall.map((call) => call.toolName)", ["locate"])
    failure = "state: 'output-error', errorText: 'No signal'"
    await ada(f"chat.addToolOutput({{ toolCallId: heard.onToolCall[0].toolCallId, {failure} }})")
    await ada.shows("Both", DEFAULT_ANSWER)
    assert "No signal" in said_to(model)[-1]
    assert (rollbacks, await ada("heard.onError")) == ([], [])


async def test_an_agents_data_and_question_reach_the_callbacks(hook):
    refusing = "jsonSchema({}, { validate: () => ({ success: false, error: new Error('No') }) })"
    node, ada = await hook(options=f"{{ dataPartSchemas: {{ bad: {refusing} }} }}")
    worker = await own_agent(node)
    await ada("void chat.sendMessage({ text: 'Book' })")
    claim = await claimed(worker)
    content = [{"type": "data", "name": name, "data": 2} for name in ("seats", "bad")]
    await worker.ok("finish-message", **claim, content=content)
    question = {"prompt": "How many?", "schema": {"type": "integer"}}
    await worker.ok("open-wait", **claim, reason="input", roles=["user"], **question)
    await ada.has("heard.onToolCall.map((call) => call.input)", [question])
    assert await ada("heard.onData") == [{"type": "data-seats", "data": 2}]
    assert await ada("heard.onFinish") == ["tool-calls"]

    answer = "chat.addToolOutput({ toolCallId: heard.onToolCall[0].toolCallId, output: value })"
    await ada(answer, "three")
    await ada.has("heard.onError", ["AI_TypeValidationError", "invalid"])
    await ada.has("chat.messages[1].parts.at(-1).state", "input-available")
    await ada(answer, 3)
    assert (await worker.record("resume"))["value"] == 3


async def test_files_are_uploaded_once_and_an_edit_keeps_them(hook, model, tabs):
    node, ada = await hook()
    chosen = "const chosen = new DataTransfer(); chosen.items.add(new File(['disk full'], 'n.txt'))"
    await ada(f"(() => {{ {chosen}; return chat.sendMessage({{ files: chosen.files }}); }})()")
    assert "disk full" in said_to(model)[-1]
    await ada("chat.sendMessage({ text: 'Look', files: [value] })", IMAGE)

    reloaded = await Probe.of_hook(ada.page, node.url, "reloaded")
    await reloaded.has("chat.messages[2].parts[0]", IMAGE)
    files = "[chat.messages[0].parts[0], chat.messages[2].parts[0]]"
    await reloaded(
        f"chat.sendMessage({{ text: 'Both', files: {files}, messageId: chat.messages[2].id }})"
    )
    await reloaded.has("chat.messages[2].parts.map((it) => it.filename)", ["n.txt", "a.png", None])
    assert len([url for url in tabs.requested if "/files?" in url]) == 2

    foreign = IMAGE | {"url": "https://example.invalid/a.png"}
    await ada("chat.sendMessage({ text: 'No', files: [value] })", foreign)
    await ada.has(f"[{DELIVERIES}.at(-1), chat.error?.code]", ["failed", "invalid"])


async def test_an_upload_outlasts_an_outage_unless_it_is_stopped(hook):
    _, ada = await hook()
    await ada.page.route("**/files?*", lambda route: route.abort())
    for text, expected in [("Stopped", ["uploading"]), ("Kept", ["failed", "uploading"])]:
        await ada("chat.stop()")
        async with ada.page.expect_event("requestfailed"):
            await ada("void chat.sendMessage(value)", {"text": text, "files": [IMAGE]})
        await ada.has(DELIVERIES, expected)

    await ada.page.unroute("**/files?*")

    await ada.shows("Kept", DEFAULT_ANSWER, "Stopped")
    await ada("chat.regenerate({ messageId: chat.messages[2].id })")
    await ada.shows("Kept", DEFAULT_ANSWER, "Stopped", DEFAULT_ANSWER)


async def test_a_message_sent_in_the_first_effect_goes_out_once(probe_page):
    node, page = await probe_page()
    ada = await Probe.of_hook(page, node.url, options="{ first: 'Early' }")
    await ada.shows("Early", DEFAULT_ANSWER)


async def test_a_message_that_is_refused_before_the_history_has_come_follows_it(probe_page):
    node, page = await probe_page(limits={"record_bytes": 4096})
    await (await node.join("ada")).ask("Earlier")
    ada = await Probe.of_hook(page, node.url, options="{ first: 'x'.repeat(5000) }")
    await ada.has(DELIVERIES, [None, None, "failed"])


async def test_edits_and_regenerations_replace_what_followed(hook, model):
    for number in range(9):
        model.reply(Say(f"A{number}"))
    _, ada = await hook()
    for text in ("One", "Two"):
        await ada("chat.sendMessage({ text: value })", text)
    await ada.shows("One", "A0", "Two", "A1")
    first, older = await ada("chat.messages.slice(0, 2).map(({ id }) => id)")

    await ada("Promise.all([chat.regenerate(), chat.regenerate()])")
    await ada.shows("One", "A0", "Two", "A2")
    await ada("chat.regenerate({ messageId: value })", older)
    await ada.shows("One", "A3")
    for text, answer in [("Uno", "A4"), ("Eins", "A5")]:
        await ada("chat.sendMessage(value)", {"text": text, "messageId": first})
        await ada.shows(text, answer)

    await ada(
        "chat.setMessages(([first]) => [{ ...first, parts: [{ type: 'text', text: 'Un' }] }])"
    )
    await ada.shows("Un")
    await ada("chat.regenerate()")
    await ada.shows("Un", "A6")
    unknown = "chat.sendMessage({ text: 'x', messageId: 'none' }).catch((error) => error.name)"
    assert await ada(unknown) == "AI_InvalidArgumentError"


async def test_a_failed_run_is_an_error_until_it_is_cleared(hook, model):
    model.reply(HttpError(401))
    _, ada = await hook()
    await ada("chat.sendMessage({ text: 'Go' })")
    await ada.shows("Go", "", status="error")
    error = await ada("chat.messages[1].metadata.error")
    assert await ada("chat.error.message") == "{code}: {message}".format(**error)
    assert await ada("[heard.onError, heard.onFinish]") == [[error["code"]], ["error"]]
    await ada("chat.clearError()")
    await ada.shows("Go", "")


async def test_a_refused_message_is_sent_again_or_discarded_only_on_request(hook, model):
    model.reply(Say("Busy "), hold := Hold())
    node, ada = await hook()
    shop = await node.join("shop", "app")
    await shop.ok("create-conversation", owner="ada")
    await shop.ok("configure", settings={"whenBusy": "reject"})
    await ada("void chat.sendMessage({ text: 'First' })")
    await ada.shows("First", "Busy ", status="streaming")
    for text in ("Kept", "Dropped"):
        await ada("chat.sendMessage({ text: value })", text)
    assert await ada("heard.onError") == ["busy", "busy"]
    hold.release()
    await ada.shows("First", "Busy ", "Kept", "Dropped", status="error")

    await ada("chat.setMessages((messages) => messages.slice(0, -1))")
    await ada.shows("First", "Busy ", "Kept")
    await ada("chat.regenerate()")
    await ada.shows("First", DEFAULT_ANSWER, "Kept")
    await ada("chat.regenerate({ messageId: chat.messages[2].id })")
    await ada.has(DELIVERIES, [None] * 4)
    assert [text_of(record) for record in shop.records("user-message")] == ["First", "Kept"]


async def test_a_refused_message_stays_where_it_was_written_and_finishes_its_request(hook, model):
    node, ada = await hook(limits={"record_bytes": 4096})
    long = "x" * 5000
    for text in ("First", long, ""):
        await ada("chat.sendMessage({ text: value })", text)
    await ada("chat.sendMessage({ text: 'Short' })")
    await ada.shows("First", DEFAULT_ANSWER, long, "Short", DEFAULT_ANSWER)

    await ada("chat.sendMessage({ text: value })", long)
    await ada("(chat.clearError(), chat.regenerate())")
    assert len(model.prompts) == 2
    await (await node.join("olga", "operator")).ok("hand-over", to="human")
    await ada.has("chat.state.handler", "human")
    await ada("chat.sendMessage({ text: 'Anyone?' })")
    await ada.has("heard.onFinish", ["stop", "error", "error", "stop", "error", "error", "stop"])


async def test_a_reload_keeps_the_words_of_a_message_whose_file_was_on_its_way(hook):
    node, ada = await hook()
    await ada.page.route("**/files?*", lambda route: route.abort())
    await ada("void chat.sendMessage(value)", {"text": "See this", "files": [IMAGE]})
    await ada.has(DELIVERIES, ["uploading"])

    await ada.page.reload()

    ada = await Probe.of_hook(ada.page, node.url)
    await ada.shows("See this")
    assert await ada(DELIVERIES) == ["failed"]


async def test_a_page_that_loads_with_an_expired_token_keeps_what_is_typed(hook):
    node, ada = await hook()
    await ada("chat.setInput('Half')")
    await ada.page.reload()
    expired = token("ada", lifetime_s=-3600)
    first = await Probe.of_hook(ada.page, node.url, "first", expired, loads=False)
    await first.has("chat.refusal?.code", "unauthorized")
    ada = await Probe.of_hook(ada.page, node.url, jwt=expired, loads=False)
    await ada.has("chat.input", "Half")
    await ada("chat.setInput('Half a thought')")
    await ada("chat.sendMessage({ text: 'Late' })")

    await ada.page.reload()

    ada = await Probe.of_hook(ada.page, node.url)
    await ada.shows("Late", DEFAULT_ANSWER)
    assert await ada("chat.input") == "Half a thought"


async def test_a_refusal_to_join_is_told_and_breaks_no_page(probe_page):
    node, page = await probe_page()
    await (await node.join("ada")).ask("Mine")
    for name, jwt, code, unsent in [
        ("stranger", token("bob"), "forbidden", 1),
        ("bad", "not a token", "unauthorized", 1),
        ("on the closed client", "not a token", "unauthorized", 2),
    ]:
        probe = await Probe.of_hook(page, node.url, name, jwt, loads=False)
        await probe.has("chat.refusal?.code", code)
        await probe("chat.sendMessage({ text: 'Let me in' })")
        await probe.has("heard.onError", [code] * unsent)


async def test_a_title_and_feedback_are_the_same_in_each_component(hook):
    node, ada = await hook()
    await ada("chat.sendMessage({ text: 'Hi' })")
    await ada("chat.rename('Greeting')")
    await ada("chat.giveFeedback(chat.messages[1].id, 'up')")
    await ada("chat.giveFeedback(chat.messages[1].id, 'down', { comment: 'Curt' })")

    other = await Probe.of_hook(ada.page, node.url, "other", token("ada", lifetime_s=99))
    for probe in (ada, other):
        await probe.has("chat.title", "Greeting")
        await probe.has(
            "chat.messages.map(({ id }) => chat.feedbackOn(id)?.comment)", [None, "Curt"]
        )
    await ada("chat.giveFeedback(chat.messages[0].id, 'up')")
    await ada.has("chat.error?.code", "invalid")


async def test_a_hooks_refusal_and_a_spent_budget_leave_failed_messages(hook):
    budgets = [{"per": "user", "tokens": 1, "every": "day"}]
    _, ada = await hook(hooks=[guard("user-message")], budgets=budgets)
    await ada("chat.sendMessage({ text: 'A secret' })")
    await ada.has("chat.messages[0].metadata.error", {"code": "refused", "message": REFUSAL})
    await ada("chat.sendMessage({ text: 'Card 4111' })")
    await ada.shows("A secret", "Card ####", DEFAULT_ANSWER)

    await ada("chat.sendMessage({ text: 'More' })")

    await ada.has("heard.onError", ["refused", "budget_exceeded"])
    resets_at = await ada("chat.error.resetsAt")
    assert resets_at == await ada("chat.messages[3].metadata.error.resetsAt") is not None


async def test_an_approval_is_only_for_the_arguments_that_it_names(hook, model, rollbacks):
    model.reply(ROLLBACK)
    approval = {"roles": ["user", "operator"], "quorum": 2, "editable": ["service"]}
    node, ada = await hook({"approval": approval})
    olga = await node.join("olga", "operator")
    await ada("chat.sendMessage({ text: 'Roll back' })")
    [wait] = await ada.approvals()
    approve = "chat.addToolApprovalResponse({ approved: true, ...value })"
    await ada(approve, {"id": wait, "argumentsJson": '{"service":"db"}'})
    await olga.record("vote")

    await olga.ok("resume", wait=wait, decision="approve", argumentsJson='{"service":"web"}')

    await ada.has("chat.messages[1].parts[1].input", {"service": "web"})
    await ada.approvals()
    await ada(approve, {"id": wait})
    await ada.has("chat.error?.code", "arguments_changed")
    await ada.approvals()
    await ada(approve, {"id": wait, "argumentsJson": '{"service":"web"}'})
    await olga.record("run-ended")
    assert rollbacks == ["web"]


async def test_a_run_that_spends_the_budget_says_when_it_resets(hook, model):
    model.reply(ROLLBACK)
    budgets = [{"per": "user", "tokens": 1, "every": "day"}]
    _, ada = await hook({"approval": False}, budgets=budgets)

    await ada("chat.sendMessage({ text: 'Roll back' })")

    await ada.has("chat.error?.code", "budget_exceeded")
    resets_at = await ada("chat.error.resetsAt")
    assert resets_at == await ada("chat.messages[1].metadata.error.resetsAt") is not None


@pytest.mark.parametrize(("asker", "offered"), [("visitor", ["locate"]), ("guest", [])])
async def test_a_new_owner_runs_the_former_owners_tool_and_nobody_elses(
    probe_page, model, asker, offered
):
    model.reply(Call("locate"))
    node, page = await probe_page()
    shop = await node.join("shop", "app")
    await shop.ok("create-conversation", owner="visitor")
    await (await node.join(asker, conversations=["c"])).ok("send-message", content="Where?")
    await shop.record("wait")
    await shop.ok("update-conversation", owner="ada")

    ada = await Probe.of_hook(page, node.url)

    await ada.has("heard.onToolCall.map((call) => call.toolName)", offered)
    if offered:
        await ada("chat.addToolOutput({ toolCallId: heard.onToolCall[0].toolCallId, output: 1 })")
        await ada.shows("Where?", DEFAULT_ANSWER)


async def test_a_steering_message_is_stored_and_then_taken(hook, model, rollbacks):
    model.reply(Say("On prod"), hold := Hold(), ROLLBACK)
    model.reply(Say("On sta"), later := Hold(), Say("ging."))
    _, ada = await hook()
    await ada("void chat.sendMessage({ text: 'Go' })")
    await ada.shows("Go", "On prod", status="streaming")
    await ada(f"void chat.sendMessage({{ text: 'No, staging' }}, {STEER})")
    await ada.has(STAGES, ["taken", None, "steering"])
    hold.release()

    await ada.shows("Go", "On prod", "No, staging", "On sta", status="streaming")
    assert await ada(STAGES) == ["taken", None, "taken", None]
    assert (await ada("chat.messages[1].parts.at(-1).state"), rollbacks) == ("output-error", [])
    later.release()
    await ada.shows("Go", "On prod", "No, staging", "On staging.")
    assert await ada("heard.onFinish") == ["stop"]

    await ada("chat.regenerate()")
    await ada.shows("Go", "No, staging", DEFAULT_ANSWER)


async def test_a_queued_message_is_edited_in_place_or_withdrawn(hook, model):
    model.reply(Say("Busy"), hold := Hold())
    _, ada = await hook()
    for text in ("Go", "Two", "Three"):
        await ada("void chat.sendMessage({ id: value, text: value })", text)
    await ada.has(STAGES, ["taken", None, "queued", "queued"])
    await ada.shows("Go", "Busy", "Two", "Three", status="streaming")
    assert await ada("['Go', 'Two'].map(chat.canWithdraw)") == [False, True]

    await ada("renders.length = 0")
    for text in ("2", "II"):  # The page still has the first id.
        await ada("void chat.sendMessage({ text: value, messageId: 'Two' })", text)
        await ada.shows("Go", "Busy", text, "Three", status="streaming")
        await ada.has(STAGES, ["taken", None, "queued", "queued"])
    assert await ada("renders.every(({ messages }) => messages.some(({ id }) => id === 'Three'))")
    await ada("chat.withdraw('Three')")
    hold.release()

    await ada.shows("Go", "Busy", "II", DEFAULT_ANSWER)
    await ada("chat.withdraw('Two')")
    await ada.has("heard.onError", ["too_late"])


async def test_a_queued_message_is_edited_twice_and_withdrawn_before_any_ack(hook, model):
    model.reply(Say("Busy"), Hold())
    _, ada = await hook()
    for text in ("Go", "Two", "Three"):
        await ada("void chat.sendMessage({ id: value, text: value })", text)
    await ada.has(STAGES, ["taken", None, "queued", "queued"])
    await ada("renders.length = 0")

    edits = "['2', 'II'].map((text) => chat.sendMessage({ text, messageId: 'Two' }))"
    await ada(f"({edits}, chat.withdraw('Two'))")

    assert await ada("heard.onError") == []
    await ada.shows("Go", "Busy", "Three", status="streaming")
    assert await ada("renders.every(({ messages }) => messages.some(({ id }) => id === 'Three'))")


async def test_a_notice_is_a_system_message_and_its_run_is_followed(hook, model):
    node, ada = await hook()
    await ada("chat.sendMessage({ text: 'When?' })")
    shop = await node.connect("shop", "app")
    await shop.ok("post-notice", content="Packed.")
    await ada.shows("When?", DEFAULT_ANSWER, "Packed.")
    assert await ada("chat.messages[2].role") == "system"

    model.reply(Say("Again."))
    await ada("chat.regenerate()")
    await ada.shows("When?", "Packed.", "Again.")
    assert len([each for each in await node.records() if each["kind"] == "user-message"]) == 1

    model.reply(Say("Good "), hold := Hold(), Say("news."))
    await shop.ok("post-notice", content="Left.", answer=True)
    await ada.shows("When?", "Packed.", "Again.", "Left.", "Good ", status="streaming")
    hold.release()
    await ada.has("heard.onFinish", ["stop"] * 3)
