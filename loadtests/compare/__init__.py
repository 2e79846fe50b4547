"""One token stream through Talkway and its peers."""
