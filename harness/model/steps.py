"""The steps that a scripted reply is made of."""

import asyncio
import json
import re
from dataclasses import dataclass, field


class _Tokens:
    def __init__(self, *tokens):
        self.text = "".join(tokens)
        self.tokens = tokens if len(tokens) > 1 else re.findall(r"\S+\s*|\s+", self.text)
        self.text = json.loads(json.dumps(self.text))  # rejoins a split surrogate pair


class Say(_Tokens):
    """Text. One string streams word by word; several stream as they are."""


class Think(_Tokens):
    """Reasoning. It is signed, and a turn in progress must give the signature back."""


class Call:
    """A tool call. Arguments are a dict, exact text (which may be cut short) or a list of deltas.

    Without an `id`, each reply counts from `call_0` again, as some providers do.
    """

    def __init__(self, name, arguments="{}", id=None):
        if isinstance(arguments, dict):
            arguments = json.dumps(arguments)
        if isinstance(arguments, str):
            arguments = [arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]]
        self.name, self.id = name, id
        self.deltas, self.arguments = arguments, "".join(arguments)


class Compact:
    """On the Responses API, a compaction item. A passed `compact_threshold` adds one by itself."""


@dataclass
class Hold:
    """Stops the reply until `release()`, or until `event` is set."""

    event: asyncio.Event = field(default_factory=asyncio.Event)
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set if the client closed the request while it was held."""

    def release(self):
        self.event.set()


@dataclass
class Pause:
    seconds: float


@dataclass
class HttpError:
    """In place of the 200, so only a `Hold` or a `Pause` may come before it."""

    status: int
    headers: dict = field(default_factory=dict)
    body: dict | str | None = None


@dataclass
class Eof:
    """The stream ends here, without its closing events."""


@dataclass
class StreamError:
    """An error event ends the stream. A `passing` one says that the provider is overloaded."""

    message: str = "Something went wrong."
    passing: bool = False


@dataclass
class Length:
    """The output limit cuts the answer off here."""


@dataclass
class NoUsage:
    """The reply reports no usage."""


@dataclass
class ReportUsage:
    """The reply reports these figures, not the true ones. `cached` is part of `prompt`."""

    prompt: int
    completion: int = 1
    cached: int = 0


@dataclass
class Raw:
    """One event as a dict, or bytes that go on the wire as they are."""

    event: dict | bytes


class Reply:
    """A script, with what its opening and closing events need to know."""

    def __init__(self, steps, prompt, number):
        self.prompt, self.number = prompt, number
        self.steps = []
        for step in steps:
            self.steps.append(step)
            if isinstance(step, Length):
                break
        self.calls = self.only(Call)
        self.cut_off = bool(self.only(Length))
        written = sum(len(step.tokens) for step in self.only(_Tokens)) + len(self.calls)
        usage = [ReportUsage(prompt.tokens, written), *self.only(ReportUsage)][-1]
        self.usage = None if self.only(NoUsage) else usage

    def only(self, kind):
        return [step for step in self.steps if isinstance(step, kind)]

    def runs(self):
        """Each block of the reply as its steps, and those of them that give its content.

        Text that goes on after a `Hold` is one block, and an `Eof` falls inside the block before.
        """
        runs = [([], [])]
        for step in self.steps:
            is_content = isinstance(step, _Tokens | Call) or (
                isinstance(step, Compact) and self.prompt.api == "responses"
            )
            content = runs[-1][1]
            if is_content and content:
                goes_on = isinstance(step, _Tokens) and type(step) is type(content[0])
                if not goes_on:
                    runs.append(([], []))
            runs[-1][0].append(step)
            if is_content:
                runs[-1][1].append(step)
        return runs

    def id_of(self, call):
        return call.id or f"call_{self.calls.index(call)}"
