"""For trying Talkway: example tools, a sample site, and scripts that stand in for a model."""
