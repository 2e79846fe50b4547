"""Finds what has left an input, through the search index."""

from talkway.agent.inputs.loader import Snapshot
from talkway.context.selection import Recall, SelectedInput
from talkway.conversation.lookups import Found


class Recaller:
    async def recall(self, snapshot: Snapshot, selected: SelectedInput, counted: int) -> Recall:
        return Recall()

    async def search(
        self, snapshot: Snapshot, selected: SelectedInput, query: str, share: float
    ) -> Found:
        raise NotImplementedError
