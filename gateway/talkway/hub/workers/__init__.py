"""What the hub does for a worker: it holds its claims and stores its drafts."""
