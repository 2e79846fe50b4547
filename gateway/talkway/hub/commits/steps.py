"""The chain of steps before a commit: all the slow work that a command may need.

A step runs outside the conversation's lock, so only the command's own lane waits for it. It is due
when the command's turn has come, and it is known to be authorised and no resend. It refuses the
command by raising `TalkwayError`.
"""

from abc import ABC, abstractmethod
from contextlib import suppress

import orjson

from talkway.base.traces import carrying
from talkway.conversation import lookups, screening, traces
from talkway.conversation.checks import checks_for
from talkway.conversation.claims import holds
from talkway.conversation.manage import agent_for, require_existing_or_creator
from talkway.conversation.rules import RECORD_OVERHEAD, Rules
from talkway.conversation.schemas import Check, are_quick
from talkway.conversation.state import State
from talkway.hub.commits.batch import loose_fingerprint
from talkway.hub.commits.checker import Checker
from talkway.hub.commits.queue import Submission
from talkway.hub.commits.redaction import RedactionScan
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.node import Node
from talkway_protocol.base import WireModel
from talkway_protocol.commands import (
    ClaimedCommand,
    FinishMessage,
    PostNotice,
    Redact,
    ReportResult,
    SendMessage,
    WritingCommand,
)
from talkway_protocol.content import FilePart
from talkway_store import StoreUnavailable


class Step(ABC):
    starts_on_arrival = False
    """It reads no state, so it needn't wait for the command's turn."""
    repeats_after_redaction = False
    repeats = False
    """For as long as it applies."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @abstractmethod
    def applies(self, submission: Submission, state: State, rules: Rules) -> bool: ...

    @abstractmethod
    async def run(self, submission: Submission, live: LiveConversation) -> None: ...


class Chain:
    def __init__(self, node: Node) -> None:
        kinds = (
            _FlushDraft,
            _RunHooks,
            _ResolveFiles,
            _SpillResult,
            _CheckSchemas,
            _SearchHistory,
            _ScanForRedaction,
            _Admit,
        )
        self._steps = [kind(node) for kind in kinds]

    def next_step(
        self, submission: Submission, state: State, rules: Rules, *, on_arrival: bool = False
    ) -> Step | None:
        for step in self._steps:
            if on_arrival and not step.starts_on_arrival:
                break
            passed = submission.passed.get(step)
            is_stale = step.repeats_after_redaction and passed != state.redaction_seq
            if (passed is None or is_stale or step.repeats) and step.applies(
                submission, state, rules
            ):
                return step
        return None


class _FlushDraft(Step):
    """A message is finished only with all its chunks."""

    starts_on_arrival = True

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        return submission.flush is not None

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        assert submission.flush
        submission.command = await submission.flush()


class _RunHooks(Step):
    """Before any step that could store the text, or show it to a model."""

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        actor = submission.actor
        event = screening.event_of(submission.command, actor, state) if actor else None
        return event is not None and self.node.ports.hooks.check(event)

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        command, actor, state = submission.command, submission.actor, live.state
        assert actor
        assert isinstance(command, WritingCommand)
        require_existing_or_creator(state, actor, live.rules)
        is_claimed = isinstance(command, ClaimedCommand)
        is_answer = is_claimed or isinstance(command, PostNotice)
        event: screening.HookEvent = "answer" if is_answer else "user-message"
        agent = state.answering if is_claimed else agent_for(state, actor)
        trace = traces.of_hooks(command, state)
        passed = {
            text: await self.node.ports.hooks.run(event, live.key, agent, actor.author, text, trace)
            for text in screening.texts_of(command)
        }
        if any(text != kept for text, kept in passed.items()):
            submission.command = screening.with_texts(command, passed.__getitem__)
            submission.fingerprint = loose_fingerprint(actor, command)


class _ResolveFiles(Step):
    """Describes attachments as they were uploaded, and not as the sender says."""

    repeats_after_redaction = True  # It may have erased one of them.

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        content = getattr(submission.command, "content", None) or ()
        return any(isinstance(part, FilePart) for part in content)

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        command = submission.command
        assert isinstance(command, WireModel)
        content = await self.node.ports.files.resolve(live.key, vars(command)["content"])
        submission.command = command.model_copy(update={"content": content})


class _SpillResult(Step):
    """Turns a result that is too large for a record into a file and an excerpt."""

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        command = submission.command
        if not isinstance(command, ReportResult):
            return False
        # One that will be refused must leave no file.
        if not holds(state, submission.actor, command.claim) or command.call not in state.calls:
            return False
        room = self.node.rules.record_bytes - RECORD_OVERHEAD
        room -= min(sum(len(source.to_json()) for source in command.sources or ()), room // 2)
        return len(orjson.dumps(command.result_json[:room])) > room

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        command = submission.command
        assert isinstance(command, ReportResult)
        excerpt = await self.node.ports.files.spill(live.key, command.call, command.result_json)
        submission.command = command.model_copy(update={"result_json": excerpt})


class _CheckSchemas(Step):
    """Makes the checks that could hold up the node. The rules make the quick ones themselves."""

    repeats = True  # An MCP server may have brought other schemas meanwhile.

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._checker = Checker(node.tasks)

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        return not are_quick(self._missing(submission, state, rules))

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        actor, run = submission.actor, live.state.run
        assert actor
        person = run.principal.id if actor.role == "agent" and run else actor.id
        for check in self._missing(submission, live.state, live.rules):
            submission.findings[check] = await self._checker.run(check, (actor.tenant, person))

    def _missing(self, submission: Submission, state: State, rules: Rules) -> list[Check]:
        checks = checks_for(state, rules, submission.command)
        return [check for check in checks if check not in submission.findings]


class _SearchHistory(Step):
    """Finds the results of a message's calls of `search_history`, so they are stored with it."""

    repeats_after_redaction = True  # It may have erased what they quote.

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        command = submission.command
        if not (isinstance(command, FinishMessage) and lookups.queries_in(command)):
            return False
        return holds(state, submission.actor, command.claim) and bool(
            lookups.tool_for(state, rules)
        )

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        assert isinstance(submission.command, FinishMessage)
        queries = lookups.queries_in(submission.command)
        submission.lookups = found = dict.fromkeys(queries)
        with suppress(StoreUnavailable):  # The model is told, and its message is stored.
            for query in found:
                found[query] = await self.node.ports.inputs.search_history(
                    live, query, 1 / len(queries)
                )


class _ScanForRedaction(Step):
    """Reads the long part of the log now, so that the commit reads only what came meanwhile."""

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        return isinstance(submission.command, Redact)

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        assert isinstance(submission.command, Redact)
        files = self.node.ports.files
        submission.scan = await RedactionScan.begin(live, files, submission.command.record)


class _Admit(Step):
    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        command, inputs = submission.command, self.node.ports.inputs
        return isinstance(command, SendMessage) and inputs.needs_admission(state, rules, command)

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        assert submission.actor
        assert isinstance(submission.command, SendMessage)
        with carrying(submission.command._trace):
            await self.node.ports.inputs.admit(live, submission.actor, submission.command)
