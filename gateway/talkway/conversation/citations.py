"""Takes the sources that tools cite to the answer that follows."""

from collections.abc import Iterable
from itertools import accumulate

from talkway.conversation.transaction import Transaction
from talkway_protocol.content import SourcePart, text_of
from talkway_protocol.records import AssistantMessage, Record


def with_sources(tx: Transaction, answer: AssistantMessage) -> AssistantMessage:
    """Each address once. The answer loses nothing of its own to make room for them."""
    assert tx.state.run
    citations = tx.state.run.citations
    if not (citations and text_of(answer.content).strip()):
        return answer
    given = {part.url for part in answer.content if isinstance(part, SourcePart)}
    by_url = {source.url: source for _, source in citations if source.url not in given}
    causes = [*answer.causes, *dict.fromkeys(result for result, _ in citations)]
    linked = answer.model_copy(update={"causes": causes})
    if not (sources := fitting(by_url.values(), linked, tx.rules.record_bytes)):
        return answer
    return linked.model_copy(update={"content": [*answer.content, *sources]})


def fitting(sources: Iterable[SourcePart], record: Record, limit: int) -> list[SourcePart]:
    """The first of them, as far as `record` has room."""
    sources, room = list(sources), limit - len(record.to_json()) - len(',"sources":[]')
    sizes = accumulate(len(source.to_json()) + 1 for source in sources)
    return [source for source, size in zip(sources, sizes, strict=True) if size <= room]
