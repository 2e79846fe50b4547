"""Which of a command's texts a hook sees, and the command once it has changed them."""

import hashlib
import re
from collections.abc import Callable
from typing import Any, Literal

from talkway.conversation.actor import Actor
from talkway.conversation.claims import holds
from talkway.conversation.state import State
from talkway_protocol import commands as c
from talkway_protocol.content import Part, TextPart, text_of
from talkway_protocol.errors import TalkwayError

HookEvent = Literal["user-message", "answer"]

MOST_TEXTS = 64
"""In one command, as in a form's answer. Each is a call of every hook."""

_TYPED = ("title", "comment", "reason", "value")
_Message = c.SendMessage | c.AppendMessage | c.PostNotice
_Change = Callable[[str], str]
_WORD = re.compile(r"[A-Za-z0-9]+|\S")


def event_of(command: object, actor: Actor, state: State) -> HookEvent | None:
    match command:
        case c.SendMessage() | c.AppendMessage():
            return "user-message"
        case c.PostNotice():
            return "answer"
        case c.GiveFeedback() | c.UpdateConversation() if actor.role == "user":
            return "user-message"
        case c.ResumeWait() if actor.role == "user":
            wait = state.wait(command.wait)
            is_typed = wait and wait.reason != "client-tool" and "user" in wait.roles
            return "user-message" if is_typed else None
        case c.FinishMessage(content=list()) | c.OpenWait() if holds(state, actor, command.claim):
            return "answer"
    return None


def texts_of(command: c.WritingCommand) -> list[str]:
    texts: dict[str, None] = {}
    with_texts(command, lambda text: texts.setdefault(text) or text)
    if len(texts) > MOST_TEXTS:
        raise TalkwayError("too_large", f"A hook checks up to {MOST_TEXTS} texts of one command.")
    return list(texts)


def with_texts(command: c.WritingCommand, change: _Change) -> c.WritingCommand:
    if isinstance(command, _Message):
        return _with_message(command, change)
    if isinstance(command, c.FinishMessage):
        content = command.content or []
        kept = _with_text(content, change) if text_of(content) else content
        if kept == content:
            return command
        return without_provider_state(command).model_copy(update={"content": kept})
    if isinstance(command, c.OpenWait):
        return command.model_copy(update={"prompt": _in_json(command.prompt, change)})
    typed = {name: _in_json(value, change) for name, value in command if name in _TYPED}
    changed = command.model_copy(update=typed)
    if isinstance(changed, c.ResumeWait):
        changed._value_json = None
    return changed


def without_provider_state(command: c.FinishMessage) -> c.FinishMessage:
    """It may repeat the text that a hook has replaced. Its blank shows that it was lost."""
    return command.model_copy(update={"provider_state": command.provider_state and {}})


def outline(original: str, stored: str) -> str:
    """A digest of `original` with only the shape of each word that a hook took out."""
    kept = set(_WORD.findall(stored))
    words = (word if word in kept else _shape_of(word) for word in _WORD.findall(original))
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:24]


def _shape_of(word: str) -> str:
    return "".join("\0" if character.isdigit() else "\1" for character in word)


def _with_message(command: _Message, change: _Change) -> c.WritingCommand:
    if (content := _with_text(list(command.content), change)) == command.content:
        return command
    if not content:
        raise TalkwayError("refused", "Nothing of this message can be kept.")
    changed = command.model_copy(update={"content": content})
    changed._outline = outline(text_of(command.content), text_of(content))
    return changed


def _with_text(content: list[Part], change: _Change) -> list[Part]:
    """The text parts are checked as one, as they are read. A new text takes the first's place."""
    if (text := change(said := text_of(content))) == said:
        return content
    others: list[Part] = [part for part in content if not isinstance(part, TextPart)]
    place = next((n for n, part in enumerate(content) if isinstance(part, TextPart)), 0)
    return [*others[:place], *([TextPart(text=text)] if text.strip() else []), *others[place:]]


def _in_json(value: Any, change: _Change) -> Any:
    match value:
        case str() if value:
            return change(value)
        case list():
            return [_in_json(item, change) for item in value]
        case dict():
            return {key: _in_json(item, change) for key, item in value.items()}
    return value
