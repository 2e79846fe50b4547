"""Long conversations with questions, in LoCoMo's form. docs/recall.md has the credit."""

import json
from pathlib import Path

from pydantic import BaseModel


class Message(BaseModel):
    id: str
    speaker: str
    text: str

    @property
    def stored(self) -> str:
        return f"{self.speaker}: {self.text}"


class Question(BaseModel):
    question: str
    evidence: list[str]
    """The ids of the messages that hold its answer."""


class Conversation(BaseModel):
    messages: list[Message]
    questions: list[Question]


def load(path: Path) -> dict[str, Conversation]:
    """One file, or those of a folder, by name. Raises `SystemExit` with the cause."""
    files = [path] if path.is_file() else sorted(path.glob("*.[jJ][sS][oO][nN]"))
    if not files:
        raise SystemExit(f"There is no .json file at {path}.")
    return {file.name: _read(file) for file in files}


def _read(file: Path) -> Conversation:
    try:
        conversation = Conversation.model_validate(json.loads(file.read_bytes()))
    except ValueError as error:
        raise SystemExit(f"{file} isn't a conversation with questions: {error}") from None
    ids = {message.id for message in conversation.messages}
    if not conversation.questions or not all(
        each.evidence and ids.issuperset(each.evidence) for each in conversation.questions
    ):
        raise SystemExit(f"{file} needs questions, each with evidence among its messages.")
    return conversation
