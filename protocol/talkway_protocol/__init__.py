"""Talkway's wire: records, commands, frames, errors and the transcript. It does no I/O."""
