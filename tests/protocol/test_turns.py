from talkway_protocol.content import ReasoningPart, TextPart
from talkway_protocol.model_input import AssistantTurn, UserTurn


def test_a_turn_has_its_text_without_reasoning_and_does_not_send_it_twice():
    user = UserTurn(content=[TextPart(text="Hello")])
    assistant = AssistantTurn(content=[ReasoningPart(text="Hmm"), TextPart(text="Hi")])
    assert (user.text, assistant.text) == ("Hello", "Hi")
    assert "text" not in user.to_wire() | assistant.to_wire()
