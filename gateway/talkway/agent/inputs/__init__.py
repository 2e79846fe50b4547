"""The reading, counting and compacting around `talkway.context`, which is pure."""

from talkway.agent.inputs.pipeline import Inputs

__all__ = ["Inputs"]
