"""What became of a call or a wait, in words for a model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from talkway.context.labels import as_json, defused
from talkway.context.results import result_text, spilled_to
from talkway_protocol.base import Author
from talkway_protocol.model_input import InputCall, ToolTurn
from talkway_protocol.records import (
    Correction,
    Record,
    ResultStatus,
    Resume,
    ToolCall,
    ToolResult,
    ToolStarted,
    Vote,
    Wait,
)

_STATUS_WORDS: Mapping[ResultStatus, str] = {
    "ok": "",
    "error": "The call failed.",
    "denied": "The call was denied and did not run.",
    "cancelled": "The call was cancelled and did not run.",
    "unknown": "The call was cut short. Whether it took effect is unknown.",
}
_PENDING = "The call waits for a person's decision and has not run. You will be told the outcome."
_VERBS = {"approve": "approved", "deny": "denied", "answer": "answered"}
_BRIEF_CHARACTERS = 240


class Calls:
    """The calls and waits among some records, with all that followed from each."""

    def __init__(self, records: Iterable[Record], file_texts: Mapping[str, str]) -> None:
        self._file_texts = file_texts
        self._calls: dict[str, ToolCall] = {}
        self._waits: dict[str, Wait] = {}
        self._wait_of: dict[str, Wait] = {}
        self._votes: dict[str, list[Vote]] = defaultdict(list)
        self._corrections: dict[str, Correction] = {}
        self._resumes: dict[str, Resume] = {}
        self._started: set[str] = set()
        self._results: dict[str, ToolResult] = {}
        for record in records:
            match record:
                case ToolCall():
                    self._calls[record.id] = record
                case Wait():
                    self._waits[record.id] = self._wait_of[record.call or ""] = record
                case Correction():
                    self._corrections[record.id] = record
                case Vote():
                    self._votes[record.wait].append(record)
                case Resume():
                    self._resumes[record.wait] = record
                case ToolStarted():
                    self._started.add(record.call)
                case ToolResult():
                    self._results[record.call] = record

    def ran(self, call: ToolCall) -> bool:
        """Whether it may have had an effect."""
        result = self._results.get(call.id)
        return call.id in self._started or (result is not None and result.status == "ok")

    def result(self, call: ToolCall) -> ToolResult | None:
        return self._results.get(call.id)

    def call_decided_by(self, resume: Resume) -> ToolCall | None:
        wait = self._waits.get(resume.wait)
        return self._calls.get(wait.call or "") if wait else None

    def answer(self, call: ToolCall, *, with_result: bool) -> ToolTurn:
        """The turn that follows a call. A later run tells the outcome of a non-blocking one."""
        if (wait := self._wait_of.get(call.id)) and not wait.blocking:
            resume = self._resumes.get(wait.id)
            if resume is None or resume.decision != "cancelled":
                return ToolTurn(call=call.id, name=call.name, status="pending", text=_PENDING)
        status, text = self._outcome(call, with_result)
        return ToolTurn(call=call.id, name=call.name, status=status, text=defused(text))

    def report(self, call: ToolCall, *, with_result: bool) -> str:
        """A call and its outcome, for where they can't be turns of their own."""
        return f"{call.name}({call.arguments_json or ''}): {self._outcome(call, with_result)[1]}"

    def question(self, wait: Wait) -> str:
        """A wait that has no call."""
        resume = self._resumes.get(wait.id)
        if resume is None or resume.decision not in _VERBS:
            outcome = f"Nobody answered ({resume.decision if resume else 'still open'})."
        else:
            outcome = self._decided(resume, "it")
        return f"Asked: {wait.prompt or '(erased)'}\n{outcome}"

    def decision(self, resume: Resume) -> str | None:
        """A person's decision in one short line. None where no person decided."""
        wait = self._waits.get(resume.wait)
        if wait is None or wait.reason == "client-tool" or resume.decision not in _VERBS:
            return None
        if call := self._calls.get(wait.call or ""):
            subject = f"{call.name}({_brief(call.arguments_json or '')})"
        else:
            subject = as_json(_brief(wait.prompt or ""))
        return _brief(self._decided(resume, subject), 3 * _BRIEF_CHARACTERS)

    def _decided(self, resume: Resume, subject: str) -> str:
        # Those that a correction made lapse are no causes.
        counted = (vote for vote in self._votes[resume.wait] if vote.id in resume.causes)
        votes = [*counted] if resume.decision == "approve" else []
        deciders: list[Vote | Resume] = [*votes, resume]
        people = " and ".join(_person(record.author) for record in deciders)
        line = f"{people} {_VERBS[resume.decision]} {subject}"
        if correction := self._correction(resume):
            line += f" as corrected to {_brief(correction.arguments_json or '(erased)')}"
        if resume.value is not None:
            line += f" with {as_json(resume.value)}"
        reasons = [as_json(record.reason) for record in deciders if record.reason]
        return f"{line}, because {' and '.join(reasons)}." if reasons else f"{line}."

    def _correction(self, resume: Resume | None) -> Correction | None:
        """The one that was approved."""
        causes = resume.causes if resume and resume.decision == "approve" else ()
        return next(filter(None, map(self._corrections.get, causes)), None)

    def _outcome(self, call: ToolCall, with_result: bool) -> tuple[ResultStatus, str]:
        result = self._results.get(call.id)
        wait = self._wait_of.get(call.id)
        resume = self._resumes.get(wait.id) if wait else None
        status: ResultStatus
        if result:
            status = result.status
        elif resume and resume.decision in ("deny", "expired"):
            status = "denied"
        elif call.id in self._started:
            return "unknown", "The call was started, but has no result. Its effect is unknown."
        else:
            return "cancelled", "The call has not run, and has no result."

        if status == "denied" and resume:
            expired = resume.decision == "expired"
            body = "Nobody decided in time." if expired else self._decided(resume, "it")
        elif result and result.redacted:
            body = "[The result was erased.]"
        elif not with_result:
            body = "[The result is left out.]"
        else:
            body = self._text_of(result) if result else ""
        text = " ".join(filter(str.strip, [_STATUS_WORDS[status], body]))
        text = text or "[The result is empty.]"
        if correction := self._correction(resume):
            arguments = correction.arguments_json or "(erased)"
            who = _person(correction.author)
            text = f"{who} corrected the arguments to {arguments}, and those were approved.\n{text}"
        return status, text

    def _text_of(self, result: ToolResult) -> str:
        whole = self._file_texts.get(spilled_to(result) or "")
        return whole or result_text(result.result_json or "", failed=result.status != "ok")


def input_call(call: ToolCall) -> InputCall:
    return InputCall(
        id=call.id,
        name=call.name,
        arguments_json=call.arguments_json or "{}",
        external_id=call.external_id,
    )


def _person(author: Author) -> str:
    return f"{author.name or author.id} ({author.role})"


def _brief(text: str, characters: int = _BRIEF_CHARACTERS) -> str:
    line = " ".join(text[: 2 * characters].split())
    return line if len(text) <= characters else line[:characters] + "…"
