"""How stored settings lie over the configured defaults."""

from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway_protocol.settings import ConversationSettings, merged


def effective_settings(state: State, rules: Rules) -> ConversationSettings:
    if not state.settings:
        return rules.defaults
    return ConversationSettings.model_validate(merged(rules.defaults.to_wire(), state.settings))
