"""Folds the records about the conversation as a whole."""

from collections.abc import Iterable
from dataclasses import replace

from talkway.conversation.fold.changes import with_run
from talkway.conversation.spending import payer_of
from talkway.conversation.state import Queued, Run, State, SummaryRef
from talkway_protocol import records as r
from talkway_protocol.erasure import erased, scrubbed, spares
from talkway_protocol.settings import merged

_KEPT_OWNERS = 4
_ADJACENT_SUMMARIES = 8


def updated(state: State, record: r.ConversationUpdated) -> State:
    if record.owner and state.owner and record.owner != state.owner:
        former_owners = (*state.former_owners, state.owner)[-_KEPT_OWNERS:]
        state = replace(state, owner_name=None, former_owners=former_owners)
    return replace(state, metadata_seq=record.seq) if "metadata" in record.changed else state


def instructed(state: State, record: r.SystemInstructions) -> State:
    return replace(state, instructions_seq=record.seq)


def configured(state: State, record: r.SettingsChanged) -> State:
    return replace(state, settings=merged(state.settings, record.settings))


def handed_over(state: State, record: r.Handover) -> State:
    if record.author.role == "agent" and record.agent:
        # The customer may still edit, or regenerate: no person has built on the answer.
        assert state.run
        return with_run(state, answered=False, handovers=state.run.handovers + 1)
    taken = record.assignee == record.author.id
    has_reason = record.reason is not None or record.redacted
    return replace(
        state,
        handover=None if record.to == "agent" else record if has_reason else state.handover,
        assignee_name=record.author.name if taken else None,
        taken=taken,
        # Passing an escalation on doesn't send it to the back of the inbox.
        escalated_at=(state.escalated_at or record.at) if record.escalates else None,
        escalated_seq=state.escalated_seq if state.escalated_at else record.seq,
        edit_floor=record.seq,
        placed_seq=state.placed_seq if state.run else record.seq,
    )


def redacted(state: State, record: r.Redaction) -> State:
    def cleared(run: Run) -> Run:
        return replace(
            run,
            principal=erased(run.principal) if run.id == record.record else run.principal,
            requests={id: 0 if id == record.record else size for id, size in run.requests.items()},
            citations=tuple(each for each in run.citations if each.result != record.record),
            steering=blanked(run.steering),
            unanswered=blanked(run.unanswered),
        )

    def blanked(requests: Iterable[Queued]) -> tuple[Queued, ...]:
        return tuple(
            replace(item, principal=erased(item.principal), tokens=0)
            if item.id == record.record and not item.outcome
            else item
            for item in requests
        )

    calls = {
        call.record.id: replace(call, principal=erased(call.principal))
        for call in state.calls_of(record.record)
    }
    return replace(
        state,
        previews=tuple(each for each in state.previews if each.seq != record.record_seq),
        run=state.run and cleared(state.run),
        last_run=state.last_run and cleared(state.last_run),
        handover=state.handover and scrubbed(state.handover, record),
        calls=state.calls | calls,
        queue=blanked(state.queue),
        revised_seq=record.seq,
        redaction_seq=record.seq,
        summaries=tuple(
            ref
            for ref in state.summaries
            if ref.seq < record.record_seq or spares(record, ref.seen_seq)
        ),
    )


def compaction_started(state: State, record: r.CompactionStarted) -> State:
    user = payer_of(state, record.author)
    return replace(
        state,
        compaction_started_at=record.at,
        compaction_started_seq=record.seq,
        compaction_payer=user,
        compaction_trace=record.trace,
    )


def compaction_completed(state: State, record: r.CompactionCompleted) -> State:
    number = state.summaries[-1].number + 1 if state.summaries else 1

    def is_kept(ref: SummaryRef) -> bool:
        """Older ones are kept ever more sparsely. Falling back redoes a quarter more at most."""
        distance = 1 << ((number - ref.number) // _ADJACENT_SUMMARIES).bit_length()
        return ref.number % distance == 0

    newest = SummaryRef(number, record.seq, record.through_seq, record.seen_seq)
    return replace(state, summaries=(*filter(is_kept, state.summaries), newest))
