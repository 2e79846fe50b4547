"""The one way into a log: from a queued command to an append."""
