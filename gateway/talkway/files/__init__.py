"""Uploads: what kind of file each is, its text, and where it is kept."""

from talkway.files.keeping import Files, ModelCopy, Upload

__all__ = ["Files", "ModelCopy", "Upload"]
