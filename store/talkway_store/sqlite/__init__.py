"""The embedded store: one file, one gateway process."""
