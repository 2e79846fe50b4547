"""Stored data as a whole: erasing it, and moving it out of and into a store."""
