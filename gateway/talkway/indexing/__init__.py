"""What search finds: the texts of each record, for each audience, and the words of a text."""

from talkway.indexing.indexer import RecordIndexer

__all__ = ["RecordIndexer"]
