"""What search finds: the texts of each record, for each audience, and the words of a text."""

from talkway.indexing.indexer import READERS, RecordIndexer

__all__ = ["READERS", "RecordIndexer"]
