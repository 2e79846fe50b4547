"""Live conversations: commits, fan-out, drafts, leases and deadlines, for any transport."""
