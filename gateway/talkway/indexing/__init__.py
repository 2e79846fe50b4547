"""What search and recall find of each record, what a word is, and how passages are ranked."""

from talkway.indexing.indexer import RecordIndexer

__all__ = ["RecordIndexer"]
