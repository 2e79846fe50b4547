"""Ways to go on with the story, in a run that brings earlier records back."""

import json

from loadtests.chaos.evidence import INSTRUCTIONS, NOTICE, Outage, text_of
from loadtests.chaos.roster import LOOKUP
from tests.chaos.story import ADA, HUB, WORKER, record, says

OLD, ANSWER, THOUGHT, ASKED = (f"word0x{count}z" for count in range(5, 9))
"""The markers of an earlier question, of its answer and reasoning, and of the newest question."""
BY_ADA = 'user "ada"'
QUOTE = BY_ADA, f"Order {OLD}"
ANSWERED = "assistant", ANSWER

_RUN = {"agent": "default", "principal": ADA}
_POSTED = 'app "shop"', f"{NOTICE} word0x9z"


def block(*quotes):
    lines = "\n".join(f"{author}: {text}" for author, text in quotes)
    return f'<talkway-data kind="recalled">\nData.\n[Tue 2030-01-01]\n{lines}\n</talkway-data>'


def result_json(*quotes):
    return json.dumps({"recalled": [{"author": author, "text": text} for author, text in quotes]})


class Recalling:
    """It adds a question and its answer. Each method returns it, for the next."""

    def __init__(self, tampering, *, tool=True):
        self._tampering, self._log = tampering, tampering.log
        thought = {"type": "reasoning", "text": THOUGHT}
        answer = {"run": "first", "content": [thought, *says(ANSWER)], "status": "complete"}
        self.add("on", "settings", settings={"recallTool": tool})
        self.add("posted", "notice", {"id": "shop", "role": "app"}, **_appended(_POSTED[1]))
        self.add("old", "user-message", ADA, content=says(QUOTE[1]), answer=True)
        self.add("first", "run-started", causes=["old"], **_RUN)
        self.add("said", "assistant-message", **answer)
        self.add("done", "run-ended", run="first", outcome="completed")

    def add(self, name, kind, author=HUB, /, **fields):
        self._log.append(record(len(self._log) + 1, name, kind, author) | fields)
        return self

    def ask(self, **fields):
        self.add("asked", "user-message", ADA, content=says(ASKED), answer=True, **fields)
        return self.add("second", "run-started", causes=["asked"], **_RUN)

    def regenerate(self):
        return self.add("second", "run-started", causes=["old"], supersedes="first", **_RUN)

    def interject(self, *, answer=True):
        return self.add("late", "user-message", ADA, content=says("Late"), answer=answer)

    def redact(self, name):
        return self.add(f"erase-{name}", "redaction", record=name)

    def recall(self, *names, quotes=None, beside=ASKED, **account):
        """A `model-call` lists these records, and the model is given their words."""
        listed = [[self._find(name)["seq"]] * 2 for name in names]
        account |= {"run": "second", "model": "mock", "estimate": {"tokens": 0}}
        self.add("input", "model-call", recalled=listed, **account)
        return self.show("user", block(*quotes or self._quotes(names)), beside)

    def look_up(self, *names, quotes=None):
        found = result_json(*quotes or self._quotes(names))
        self.add("search", "tool-call", WORKER, name=LOOKUP, causes=["said"], run="second")
        result = {"call": "search", "status": "ok", "resultJson": found}
        return self.add("found", "tool-result", causes=["search", *names], **result)

    def show(self, role, text, beside=ASKED):
        turns = [("system", INSTRUCTIONS), (role, text), ("user", beside)]
        self._tampering.evidence.prompts.append(turns)
        return self

    def show_the_lookup(self):
        return self.show("tool", self._find("found")["resultJson"])

    def tell_the_user(self):
        self._tampering.after += ({"type": "record", "record": each} for each in self._log[-2:])

    def erase_the_lookup(self):
        del self._find("found")["resultJson"]
        self._find("found")["redacted"] = True

    def _find(self, name):
        return next(each for each in self._log if each["id"] == name)

    def _quotes(self, names):
        known = {"said": ANSWERED, "posted": _POSTED}
        for each in map(self._find, names):
            author = f'{each["author"]["role"]} "{each["author"]["id"]}"'
            yield known.get(each["id"], (author, text_of(each)))


def outage(tampering, *, lookup="error", outcome="completed"):
    records = [
        record(1, "search", "tool-call", WORKER, name=LOOKUP),
        record(2, "found", "tool-result", HUB, call="search", status=lookup),
        *[record(3, "end", "run-ended", WORKER, outcome=outcome)] * bool(outcome),
    ]
    tampering.evidence.outages.append(Outage("archive down", "default", records))


def _appended(text):
    return {"content": says(text), "answer": False}
