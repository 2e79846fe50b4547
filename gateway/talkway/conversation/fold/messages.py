"""Folds what people and apps write."""

from dataclasses import replace

from talkway.conversation.fold.changes import previews_with, replacing, with_run, without_edits
from talkway.conversation.state import Queued, State
from talkway_protocol import records as r
from talkway_protocol.base import Principal
from talkway_protocol.content import text_of


def _precedes(request: Queued, message_seq: int) -> bool:
    """In the transcript, where the end of an approval sits under its call."""
    return request.place <= message_seq and request.seq != message_seq


def _edited(state: State, first_seq: int, by_seq: int) -> State:
    state = without_edits(state, (first_seq, by_seq - 1))
    return replace(
        replacing(state, first_seq, by_seq, state.calls_after(first_seq)),
        queue=tuple(item for item in state.queue if _precedes(item, first_seq)),
        previews=tuple(each for each in state.previews if each.seq < first_seq),
        last_run=None,
        failed=False,
    )


def user_wrote(state: State, record: r.UserMessage) -> State:
    since = record.at
    if first_seq := record.supersedes_seq:
        # To correct a message doesn't send its author to the back of the inbox.
        replaced = (item for item in state.queue if not _precedes(item, first_seq))
        since = min((item.at for item in replaced if not item.outcome), default=since)
        state = _edited(state, first_seq, record.seq)
    if record.author.id != state.speaker:
        state = replace(state, speaker=record.author.id, edit_floor=record.seq - 1, superseded=())
    request = replace(request_of(record), at=since, follows_seq=state.spoke_seq)
    if record.steers and (run := state.run):
        first = {} if run.steering else {"stale_steps": 0, "steered": run.steered + 1}
        state = with_run(state, steering=(*run.steering, request), **first)
    else:
        state = _placed(state, record)
    return replace(
        state,
        owner_name=record.author.name if record.author.id == state.owner else state.owner_name,
        previews=previews_with(state, record),
        queue=(*state.queue, request) if record.answer else state.queue,
        spoke_seq=record.seq,
    )


def withdrawn(state: State, record: r.MessageWithdrawn) -> State:
    run = state.run
    assert run
    old = {item.id: item for item in state.queue}[record.message]
    edits = (item for item in state.queue if item.id == record.replacement)
    new = [replace(item, at=old.at, place=old.place) for item in edits]

    def swapped(requests: tuple[Queued, ...]) -> tuple[Queued, ...]:
        ids = [item.id for item in requests]
        place = ids.index(old.id) if old.id in ids else len(ids)
        others = [item for item in requests if item.id not in (old.id, record.replacement)]
        kept = [item for item in new if item.id in ids]
        return (*others[:place], *kept, *others[place:])

    is_steering = any(item.id == record.replacement for item in run.steering)
    for item in new:
        if item.follows_seq != old.seq or not state.can_edit(old.seq):
            # It has moved ahead of older records, and an edit sets aside by `seq`.
            state = without_edits(state, (item.seq, item.seq))
        if run.held_seq and state.placed_seq < item.place < run.held_seq and not is_steering:
            state = with_run(state, held_seq=item.place)
    return replace(
        with_run(without_edits(state, (old.seq, old.seq)), steering=swapped(run.steering)),
        queue=swapped(state.queue),
        previews=tuple(each for each in state.previews if each.seq != old.seq),
    )


def notice_posted(state: State, record: r.Notice) -> State:
    # The inbox goes on showing a message that waits for a person.
    if not (state.handler == "human" and state.queue):
        state = replace(state, previews=previews_with(state, record))
    if record.answer:
        state = replace(state, queue=(*state.queue, request_of(record)), edit_floor=record.seq)
    return _placed(state, record)


def request_of(record: r.UserMessage | r.Notice) -> Queued:
    return Queued(
        id=record.id,
        seq=record.seq,
        place=record.seq,
        at=record.at,
        principal=Principal(**record.author.model_dump(), claims=record.claims),
        tokens=len(text_of(record.content).encode()) // 4,
        trace=record.trace,
    )


def _placed(state: State, record: r.Posted) -> State:
    if state.run:
        return with_run(state, held_seq=state.run.held_seq or record.seq)
    return replace(state, placed_seq=record.seq)


def operator_replied(state: State, record: r.OperatorMessage) -> State:
    if record.author.id == state.shared.assignee:
        state = replace(state, assignee_name=record.author.name, taken=True)
    queue = tuple(item for item in state.queue if item.outcome or item.seq > record.answers_up_to)
    escalated_at = state.escalated_at if state.escalated_seq > record.answers_up_to else None
    is_answered = not escalated_at and all(item.outcome for item in queue)
    return replace(
        _placed(state, record) if state.run else state,
        queue=queue,
        escalated_at=escalated_at,
        failed=False,
        edit_floor=record.seq,
        # The inbox goes on showing the message that waits.
        previews=previews_with(state, record) if is_answered else state.previews,
    )
