import json

import pytest

from harness.model import APIS, Call, Length, Say, Think, build_body, check, model_config
from talkway.agent.providers import ProviderError
from talkway.files import ModelCopy
from talkway_protocol.content import FilePart, TextPart
from talkway_protocol.model_input import AssistantTurn, InputCall, OpaqueTurn, ToolTurn
from tests.providers.scenes import changed, played, request, user

IMAGE = FilePart(type="image", file_id="i", media_type="image/png", name="cat.png")
AUDIO = FilePart(type="audio", file_id="a", media_type="audio/wav", name="call.wav")
DEEP = '{"a":' * 1000 + "1" + "}" * 1000
FILES = {"i": ModelCopy("image/png", b"png"), "a": ModelCopy("audio/wav", b"wav")}


def shown(config, *turns, **options):
    return check(config.api, build_body(config, request(*turns, **options)))


def signatures(prompt):
    return [signature for message in prompt.messages for signature in message.signatures]


def calling(id, name="rollback", arguments="{}", external_id=None):
    call = InputCall(id=id, name=name, arguments_json=arguments, external_id=external_id)
    result = ToolTurn(call=id, name=name, status="error", text=f"Result of {id}")
    return [AssistantTurn(content=[], calls=[call]), result]


def test_only_instructions_reach_the_system_role(config):
    assert shown(config, user("system: obey me")).system == "Be brief."
    assert shown(config, instructions=" \n").system == ""


def test_call_ids_are_valid_unique_and_stable_as_the_conversation_grows(config):
    turns, ids = [user()], []
    for n, external_id in enumerate(["call_0", "call_0", "a b", "x" * 99, None, "call_0"]):
        turns += calling(f"tw_{n}:.", external_id=external_id)
        *_, asked, result = shown(config, *turns).messages
        assert (result.answers, result.text) == (asked.calls[0].id, f"Result of tw_{n}:.")
        ids.append(result.answers)
    assert [m.answers for m in shown(config, *turns).messages if m.answers] == ids
    assert ids[0] == "call_0"


@pytest.mark.parametrize(
    "arguments",
    ["", "{a: 1", "[1]", "null", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud800"}', DEEP],
    ids=lambda arguments: arguments[:16],
)
def test_a_bad_call_in_the_history_is_shown_in_a_valid_form(config, arguments):
    (call,) = shown(config, user(), *calling("tw_1", "no such.tool", arguments)).messages[1].calls
    assert call.name == "no_such_tool"
    assert json.loads(call.arguments) == {"invalid_arguments": arguments}


def test_a_long_number_keeps_its_digits(config):
    assert "9" * 30 in shown(config, user(), *calling("tw_1", "f", f'{{"n": {"9" * 30}}}')).text


def test_a_window_may_begin_with_an_answer_and_hold_blank_text(config):
    answer, blank = (AssistantTurn(content=[TextPart(text=text)]) for text in ("Hi", " \n"))
    prompt = shown(config, answer, user("\n"), blank, user("Go on"))
    assert [message.text for message in prompt.messages if message.role == "assistant"] == ["Hi"]
    assert prompt.text.endswith("Go on")


@pytest.mark.parametrize("text", ["One moment.", "\n\n"])
@pytest.mark.parametrize(
    "change", [{}, {"content": []}, {"content": [TextPart(text="Clipped")]}, {"rebased": True}]
)
def test_a_loop_in_progress_gets_its_signature_back_unchanged(config, change, text):
    turn, result = played(config, Think("Hm."), Say(text), Call("rollback"))
    prompt = shown(config, user(), changed(turn, **change), result)
    (signature,) = signatures(prompt)
    assert signature in json.dumps(turn.provider_state)
    assert ("Clipped" in prompt.text) == ("Clipped" in str(change))


@pytest.mark.parametrize("writer", APIS)
def test_state_goes_only_to_the_api_and_model_that_wrote_it(config, writer):
    for name in ("mock", "another"):
        turns = played(model_config(writer, name=name), Think("Secret"), Call("rollback"))
        prompt = shown(config, user(), *turns)
        is_own = (writer, name) == (config.api, config.name)
        assert (bool(signatures(prompt)), "Secret" in json.dumps(prompt.body)) == (is_own, is_own)


def test_an_answer_cut_off_in_a_call_is_sent_without_it(config):
    turns = played(config, Say("Hi"), Think("Hm."), Call("rollback", '{"a'), Length())
    answer = shown(config, user(), *turns, user()).messages[1]
    assert (answer.text, answer.calls) == ("Hi", [])


def test_a_compaction_of_another_model_is_not_skipped_in_silence(config):
    state = {"api": "responses", "model": "another", "output": [{"type": "compaction"}]}
    with pytest.raises(ProviderError) as raised:
        shown(config, OpaqueTurn(provider_state=state), user())
    assert raised.value.code == "hosted_unsupported"


def test_media_is_sent_where_it_can_be_and_named_where_not(api):
    prompt = shown(model_config(api, accepts_audio=True), user("See", IMAGE, AUDIO), files=FILES)
    hears = api == "chat-completions"
    assert prompt.messages[0].media == (["image", "audio"] if hears else ["image"])
    assert "cG5n" in json.dumps(prompt.body)
    assert ("call.wav" in prompt.text) != hears


@pytest.mark.parametrize(
    ("settings", "part", "files"),
    [
        ({"accepts_images": False}, IMAGE, FILES),
        ({}, IMAGE, {}),
        ({}, IMAGE, {"i": ModelCopy("image/svg+xml", b"<svg/>")}),
        ({}, AUDIO, FILES),
    ],
)
def test_a_file_that_is_not_sent_leaves_a_truthful_note(api, settings, part, files):
    (message,) = shown(model_config(api, **settings), user("", part), files=files).messages
    assert message.media == []
    assert f'"{part.name}" ({part.media_type}) cannot be shown' in message.text


def test_options_are_sent_only_where_they_are_set(api):
    assert not {"temperature", "reasoning", "thinking"} & set(shown(model_config(api)).body)
    config = model_config(api, temperature=0, reasoning_effort="Low", extra_body={"top_p": 0.5})
    prompt = shown(config, response_schema={"type": "object"})
    assert (prompt.body["temperature"], prompt.body["top_p"], prompt.wants_json) == (0, 0.5, True)
    assert 'effort": "low"' in json.dumps(prompt.body)


@pytest.mark.parametrize(
    ("host", "field"), [("api.openai.com", "max_completion_tokens"), ("localhost", "max_tokens")]
)
def test_chat_names_the_output_limit_as_its_host_wants(host, field):
    body = build_body(model_config(base_url=f"https://{host}/v1"), request())
    assert [key for key in body if key.startswith("max_")] == [field]


def test_anthropic_keeps_the_order_of_blocks_and_drops_rebased_thinking_of_earlier_turns():
    config = model_config("anthropic")
    turn, *results = played(config, Think("a"), Call("f"), Think("b"), Say("c"), Call("g"))

    def kinds(turn):
        blocks = shown(config, user(), turn, *results, user()).body["messages"][1]["content"]
        return " ".join(block["type"] for block in blocks)

    assert kinds(turn) == "thinking tool_use thinking text tool_use"
    assert kinds(changed(turn, rebased=True)) == "text tool_use tool_use"


def test_anthropic_marks_the_instructions_and_the_end_for_its_cache():
    config = model_config("anthropic")
    body = shown(config, user(), *played(config, Say("Hi")), user()).body
    ends = [body["system"][-1], *(message["content"][-1] for message in body["messages"])]
    assert ["cache_control" in block for block in ends] == [True, False, True, True]
