"""Brings back what has left an input: for each request, and when the model asks.

The index only proposes. Each passage is cut from its record as the store has that now, so an index
that lags shows nothing that was erased.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import structlog

from talkway.agent.inputs.loader import Snapshot
from talkway.agent.inputs.matching import Search, matches
from talkway.agent.inputs.semantic import SemanticSearch
from talkway.context import recalling
from talkway.context.counting import Counter
from talkway.context.recalling import Quote, Reach
from talkway.context.selection import Recall, SelectedInput
from talkway.conversation.lookups import Found
from talkway.files import Files
from talkway.indexing import ranking
from talkway.indexing.passages import origins_under, passage, text_of_part
from talkway.metrics import Metrics
from talkway_protocol.records import ToolCall, ToolResult
from talkway_store import Posting, StoreUnavailable

log = structlog.get_logger()

_Cost = Callable[[Quote, set[str], Counter], int]

_LOOKUP_TOKENS = 2000
"""The size of a result of `search_history`, unless `recall_tokens` is more."""
_SHARE_OF_RESULTS = 0.25
"""Of the window or the threshold, for all the results of one message."""
_RECORD_BYTES_A_TOKEN = 32
"""A result must fit its record, with its escapes and the ids of what it quotes."""
_READ_BYTES_A_TOKEN = 5
"""It reads more passages than can fit, since their tokens are known only once they are read."""
_LABEL_BYTES = 24
"""About what a quote's author takes."""
_TOKENS_A_SEED, _FEWEST_SEEDS, _MOST_SEEDS = 50, 20, 200
_MOST_FILES = 8
"""Each is read whole for its passages."""
_SHORTEST_QUOTE = 60


class Recaller:
    def __init__(self, files: Files, metrics: Metrics, semantic: SemanticSearch | None) -> None:
        self._semantic = semantic
        self._files = files
        self._metrics = metrics
        self._last_failure = ""

    async def recall(self, snapshot: Snapshot, selected: SelectedInput, counted: int) -> Recall:
        """`counted` is what the input takes without it."""
        tokens = recalling.room_in(selected, counted)
        if tokens <= 0 or not (reach := recalling.reach_of_input(selected)):
            return Recall()
        words, cost = recalling.words_of(recalling.request_of(selected)), recalling.tokens_in_input
        run = selected.spec.run
        try:
            quotes = await self._quotes(snapshot, selected, reach, words, tokens, cost, run)
        except StoreUnavailable:
            return Recall()
        return recalling.as_recall(quotes)

    async def search(
        self, snapshot: Snapshot, selected: SelectedInput, query: str, share: float
    ) -> Found:
        """The result of `search_history`, in that share of its room. Raises `StoreUnavailable`."""
        spec = selected.spec
        tokens = min(
            max(spec.recall_tokens, _LOOKUP_TOKENS),
            snapshot.rules.record_bytes // _RECORD_BYTES_A_TOKEN,
            int((spec.threshold or spec.aim) * _SHARE_OF_RESULTS * share),
        )
        reach, cost = recalling.reach_of_lookup(selected), recalling.tokens_in_result
        return recalling.as_found(
            await self._quotes(snapshot, selected, reach, query, tokens, cost)
        )

    async def _quotes(
        self,
        snapshot: Snapshot,
        selected: SelectedInput,
        reach: Reach,
        words: str,
        tokens: int,
        cost: _Cost,
        run: str | None = None,
    ) -> list[Quote]:
        texts: dict[str, str] = {}  # Not those of `selected`, which may lack their middles.

        async def file_text(file_id: str) -> str:
            if file_id not in texts:
                texts[file_id] = await self._files.text(snapshot.log.key, file_id)
            return texts[file_id]

        semantic = self._semantic
        search = Search(
            log=snapshot.log,
            newest=selected.newest_records,
            file_text=file_text,
            reach=reach,
            origins=origins_under(selected.spec.settings),
            terms=ranking.terms_asked(words),
            seeds=min(max(tokens // _TOKENS_A_SEED, _FEWEST_SEEDS), _MOST_SEEDS),
            nearest=partial(semantic.nearest, request=words, run=run) if semantic else None,
        )
        try:
            ranked = await matches(search) if search.terms else []
            quotes = await _read(_first_within(ranked, tokens * _READ_BYTES_A_TOKEN), search)
        except StoreUnavailable as error:
            self._metrics.failed_recalls.inc()
            if self._last_failure != str(error):
                log.warning("recall_unavailable", advice=str(error))
            self._last_failure = str(error)
            raise
        self._last_failure = ""
        return _fitting(quotes, search.terms, tokens, cost, selected.counter)


def _first_within(ranked: Sequence[Posting], most_bytes: int) -> list[Posting]:
    starts = accumulate((posting.size + _LABEL_BYTES for posting in ranked), initial=0)
    return [posting for posting, start in zip(ranked, starts, strict=False) if start < most_bytes]


async def _read(postings: Sequence[Posting], search: Search) -> list[Quote]:
    records = await search.log.pick({posting.seq for posting in postings})
    calls = await search.log.find_all(r.call for r in records.values() if isinstance(r, ToolResult))
    tools = {call.id: call.name for call in calls if isinstance(call, ToolCall)}
    quotes, files = dict[object, Quote](), dict[str, str]()
    for seq, part, _ in postings:
        record = records.get(seq)
        text = text_of_part(record, part) if record else None
        if not (record and text and text.origin in search.origins):
            continue
        if text.file_id and text.file_id not in files:
            if len(files) == _MOST_FILES:
                continue
            files[text.file_id] = await text.read(search.file_text)
        words = files[text.file_id] if text.file_id else text.words
        found = passage(words, part)
        quoted = found.removeprefix(text.heading)  # The quote's label has the name.
        if quoted.strip() and not search.reach.has(seq, text.file_id, quoted):
            source = tools.get(record.call) if isinstance(record, ToolResult) else text.name
            is_whole = found == words
            quote = Quote(record=record, part=part, text=quoted, is_whole=is_whole, source=source)
            # A file that was attached again is quoted once.
            quotes.setdefault((text.file_id, quoted) if text.file_id else (seq, part), quote)
    return list(quotes.values())


def _fitting(
    quotes: Sequence[Quote],
    terms: Sequence[str],
    tokens: int,
    cost: _Cost,
    counter: Counter,
) -> list[Quote]:
    """The best that fit. Only the very best is shortened to make it."""
    fitting, days = list[Quote](), set[str]()
    for quote in quotes:
        while (needed := cost(quote, days, counter)) > tokens:
            if fitting or len(quote.text) <= _SHORTEST_QUOTE:
                break
            quote = replace(quote, text=ranking.better_half(quote.text, terms), is_whole=False)
        if needed <= tokens:
            tokens -= needed
            fitting.append(quote)
            days.add(quote.day)
    return fitting
