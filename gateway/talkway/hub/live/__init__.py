"""One node's copy of a conversation in use, and its log in the store."""
