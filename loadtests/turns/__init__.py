"""Whole turns, on Talkway and on what you might write in its place."""
