"""One run, as the agent that answers it sees it."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any, Literal

from talkway_client.agent.claim import Claim
from talkway_client.agent.tools import Call, Running, Tool, as_json, invoke, running
from talkway_client.conversation import Content, Conversation, Stored
from talkway_protocol import commands
from talkway_protocol.acks import ClaimAck, EndedWait, WaitAck, WriteAck
from talkway_protocol.base import JsonObject, Principal, Usage
from talkway_protocol.content import FilePart, Part, text_of
from talkway_protocol.current_span import as_current_span
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Offer
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import Notice, UserMessage
from talkway_protocol.reporting import Noted, Sources

BLANK_CHECKPOINT: JsonObject = {}
"""What a redaction leaves of one. A release with none would have its decisions told again."""

HAND_OVER_TOOL = "hand_over"
"""The gateway answers a call of it, and may take the claim away."""

Decision = EndedWait
"""A verdict on one of the run's waits."""


class Run:
    def __init__(
        self,
        offer: Offer,
        conversation: Conversation,
        claim: Claim,
        principal: Principal,
        granted: ClaimAck,
        tool_timeout: float,
    ) -> None:
        self.id = offer.run
        self.agent = offer.agent
        self.tenant = offer.tenant or ""
        """Ids are unique only within it. Empty for the default one, and from an older gateway."""
        self.conversation_id = conversation.id
        self.principal = principal
        """The person on whose authority the run acts."""
        self.attempt = granted.attempt + (granted.steered or 0)
        """1, and one more each time that a worker died on this run or a message steered it.

        After either, the conversation holds more than an earlier checkpoint knows.
        """
        self.traceparent = granted.traceparent
        """With traces on, the run's span. In a turn it is OpenTelemetry's current one."""
        self.calls = [Call.model_validate(call.to_wire()) for call in granted.calls or []]
        """The calls that have no result yet."""
        self.decisions: list[Decision] = granted.resumes or []
        """The waits that have ended since the last turn."""
        checkpoint = granted.checkpoint
        self.checkpoint: Any = None if checkpoint == BLANK_CHECKPOINT else checkpoint
        """Any JSON. It is stored when the run stops for people, for the worker that goes on."""
        self._conversation = conversation
        self._causes = set(granted.messages or [])
        self._claimed_attempt = granted.attempt
        self._steered = granted.steered or 0
        self._claim = claim
        self._tool_timeout = tool_timeout
        self._planned: list[JsonObject] = []
        self._running: dict[str, Running] = {}
        self._called = False
        self._asked = False
        self._escalated = False
        self._handed_over = False
        self._model: str | None = None
        self._input_seq: int | None = None

    async def messages(self) -> list[UserMessage]:
        """The messages that this run answers. `model_input` has the history too."""
        found = await self._conversation._find(self._causes)
        return [record for record in found if isinstance(record, UserMessage)]

    async def notices(self) -> list[Notice]:
        """The notices that this run answers."""
        found = await self._conversation._find(self._causes)
        return [record for record in found if isinstance(record, Notice)]

    async def text(self) -> str:
        """What `messages` say."""
        return "\n\n".join(text_of(message.content) for message in await self.messages())

    async def model_input(self, *, model: str | None = None) -> ModelInput:
        """The instructions, history and tools, already windowed or compacted to fit.

        It takes the messages that steer the run, so give your model all of it. In a tool it
        takes none.
        `model` names the one that you will ask, for the log and the usage.
        """
        self._model = model or self._model
        if running.get(None):  # A tool's own model is not the one that makes the run's next calls.
            return await self._peek()
        ack = await self._claim.model_input(self._model, peek=None)
        self._causes.update(ack.messages or [])
        self._input_seq, self._steered = ack.input_seq, ack.steered or 0
        self._count_attempts()
        return ack.input

    async def metadata(self) -> JsonObject:
        """The conversation's."""
        return await self._conversation.metadata()

    async def download(self, file: FilePart | str) -> bytes:
        return await self._conversation.download(file)

    async def write(self, text: str) -> None:
        """Streams text to everyone in the conversation."""
        self._claim.write("text", text)
        await asyncio.sleep(0)

    async def think(self, text: str) -> None:
        """Streams reasoning, which users don't see."""
        self._claim.write("reasoning", text)
        await asyncio.sleep(0)

    def progress(self, text: str, *, call: Call | str | None = None) -> Noted:
        """In a tool: says how far its call is, to whoever may see the result.

        A thread that the tool starts must name the `call`, since several may be running.
        """
        reports = self._reports_of(call)
        return reports.progress.set(text) if reports else Noted()

    def cite(self, url: str, title: str | None = None, *, call: Call | str | None = None) -> Noted:
        """In a tool: has the run's answer show this source to everyone, unless the call fails."""
        reports = self._reports_of(call)
        return reports.sources.cite(url, title) if reports else Noted()

    async def post_notice(
        self, content: Content, *, answer: bool = False, id: str | None = None
    ) -> Stored:
        """It needs no claim, so a background job may call it long after the run has ended."""
        return await self._conversation.post_notice(content, answer=answer, id=id)

    def call(
        self, name: str, arguments: JsonObject | str = "{}", *, external_id: str | None = None
    ) -> None:
        """Adds a tool call to the message. Give a model's JSON as text, to keep its digits."""
        text = arguments if isinstance(arguments, str) else as_json(arguments)
        self._planned.append({"name": name, "argumentsJson": text, "externalId": external_id})

    async def finish(
        self,
        content: str | Sequence[Part] | None = None,
        *,
        usage: Usage | None = None,
        model: str | None = None,
        truncated: bool = False,
        metadata: JsonObject | None = None,
        provider_state: JsonObject | None = None,
    ) -> None:
        """Stores the message with its calls. The end of a turn does so too, with no options."""
        planned, self._planned = self._planned, []
        if any(call["name"] == HAND_OVER_TOOL for call in planned):
            self._handed_over = self._claim.handing_over = True
        ack = await self._claim.finish_message(
            content=content,
            status="truncated" if truncated else "complete",
            usage=usage,
            model=model,
            calls=planned,
            metadata=metadata,
            provider_state=provider_state,
            input_seq=self._input_seq,
        )
        self._steered = ack.steered or 0
        stored = zip(planned, ack.calls, strict=True)
        calls = [Call.model_validate(plan | call.to_wire()) for plan, call in stored]
        self.calls += [call for call in calls if call.status != "closed"]
        self._called = self._called or bool(calls)

    async def execute(self, call: Call | str, tool: Tool) -> str:
        """Runs `tool` on a call's stored arguments if its gate is open, and stores the result.

        `call` may be an id or an external id. Returns what the model should read: the result, or
        why there is none. A call that was denied, or that has run already, doesn't run.
        """
        key = _id_of(call)
        found = next((each for each in self.calls if key in (each.id, each.external_id)), None)
        if found and (text := await self._run_tool(found, tool)) is not None:
            return text
        return await self.result(found.id if found else key)

    async def result(self, call: str) -> str:
        """What the model should read of the call with this id or external id."""
        turns = (await self._peek()).messages
        calls = [each for turn in turns if turn.role == "assistant" for each in turn.calls]
        results = {turn.call: turn.text for turn in turns if turn.role == "tool"}
        # Frameworks reuse their ids, so the newest call with this one counts.
        for each in reversed(calls):
            if call in (each.id, each.external_id):
                return results[each.id]
        raise TalkwayError("not_found", f"the model's input has no call {call}")

    async def ask(
        self,
        prompt: str,
        *,
        schema: JsonObject | None = None,
        roles: Sequence[Literal["user", "operator", "app"]] = ("user",),
        reason: Literal["input", "approval"] = "input",
        external_id: str | None = None,
        expires_in_s: float | None = None,
    ) -> str:
        """Opens a wait and returns its id. The next turn finds the outcome in `decisions`."""
        await self._flush()
        ack = await self._claim.request(
            commands.OpenWait,
            WaitAck,
            reason=reason,
            prompt=prompt,
            answer_schema=schema,
            roles=roles,
            external_id=external_id,
            expires_in_s=expires_in_s,
        )
        self._asked = True
        return ack.wait

    async def escalate(self, *, assignee: str | None = None, reason: str | None = None) -> None:
        """Hands the conversation to a person. This turn is the run's last."""
        await self._flush()
        await self._claim.request(
            commands.HandOver, WriteAck, to="human", assignee=assignee, reason=reason
        )
        self._escalated = True

    async def hand_over(self, agent: str, *, reason: str | None = None) -> None:
        """Has an agent of this one's `hands_to` answer the same request. Write nothing after it."""
        await self._flush()
        self._claim.handing_over = True
        try:
            await self._claim.request(
                commands.HandOver, WriteAck, to="agent", agent=agent, reason=reason
            )
        except TalkwayError:
            self._claim.handing_over = False
            raise
        self._handed_over = True

    @property
    def _must_wait(self) -> bool:
        return self._asked or any(c.status == "waiting" and c.blocking for c in self.calls)

    async def _release(self) -> None:
        checkpoint = BLANK_CHECKPOINT if self.checkpoint is None else self.checkpoint
        await self._claim.request(commands.ReleaseRun, WriteAck, checkpoint=checkpoint)

    async def _peek(self) -> ModelInput:
        return (await self._claim.model_input(self._model, peek=True)).input

    def _count_attempts(self) -> None:
        self.attempt = self._claimed_attempt + self._steered

    async def _begin_turn(self) -> None:
        # Not at `finish`, or the last turn's checkpoint could pass for one that has the message.
        self._count_attempts()
        self._called = False  # A tool may have reported a sub-agent's calls.
        # Only the gateway knows whether a handover has taken effect: it may have refused the
        # model's call, or be waiting for this agent's other calls.
        if self._handed_over:
            await self._claim.confirm()

    async def _end_turn(self) -> bool:
        """Stores what the turn left open, and says whether another turn must follow."""
        await self._flush()
        goes_on = self._called or self._must_wait or self._claim.handing_over
        self._claim.handing_over, self.decisions = False, []
        return goes_on and not self._escalated

    async def _flush(self) -> None:
        if self._claim.has_draft or self._planned:
            await self.finish()

    async def _run_tool(self, call: Call, tool: Tool) -> str | None:
        """None if the call may not start."""
        if not await self._start(call):
            return None
        with self._claim.reporting(call.id) as progress:
            self._running[call.id] = Running(progress, sources := Sources())
            outer = running.set(self._running[call.id])
            try:
                given = {Run: self, Call: call}
                with as_current_span(call.traceparent):
                    status, value = await invoke(tool, call, self._tool_timeout, given)
            finally:
                running.reset(outer)
                del self._running[call.id]
        return await self._report(call, status, value, sources.cited())

    def _reports_of(self, call: Call | str | None) -> Running | None:
        """None once the call has ended, which a thread can outlive."""
        if call:
            return self._running.get(_id_of(call))
        if reports := running.get(None):
            return reports
        raise RuntimeError(
            "progress and sources belong to a running tool's call; in a thread that the tool "
            "starts, pass its Call as call="
        )

    async def _start(self, call: Call) -> bool:
        try:
            await self._claim.request(commands.StartTool, WriteAck, call=call.id)
        except TalkwayError as error:
            if error.code not in ("not_approved", "already_started", "call_closed"):
                raise
            if error.code != "not_approved":
                self._close(call)
            elif call.status == "ready":
                # It was corrected under this claim. The next claim brings the new arguments.
                held = call.model_copy(update={"status": "waiting", "blocking": True})
                self.calls = [held if each.id == call.id else each for each in self.calls]
            return False
        return True

    async def _report(
        self, call: Call, status: str, value: Any, sources: list[commands.Source] | None
    ) -> str:
        result = as_json(value)
        try:
            fields = {"status": status, "result_json": result, "sources": sources}
            await self._claim.request(commands.ReportResult, WriteAck, call=call.id, **fields)
        except TalkwayError as error:
            if error.code not in ("too_large", "invalid"):
                raise
            value = f"{call.name} ran, but its result could not be stored: {error.message}"
            await self._claim.request(
                commands.ReportResult,
                WriteAck,
                call=call.id,
                status="error",
                result_json=json.dumps(value),
            )
        self._close(call)
        return value if isinstance(value, str) else result

    def _close(self, call: Call) -> None:
        self.calls = [each for each in self.calls if each.id != call.id]


def _id_of(call: Call | str) -> str:
    return call.id if isinstance(call, Call) else call
