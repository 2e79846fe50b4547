"""The reading, counting and compacting around `talkway.context`, which is pure."""

from talkway.agent.inputs.preparing import Inputs

__all__ = ["Inputs"]
