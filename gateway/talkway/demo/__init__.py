"""What `talkway demo` runs: an example tool, and a scripted stand-in for a model."""
