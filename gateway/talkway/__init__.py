"""Talkway: a realtime gateway for AI conversations that several clients share."""
