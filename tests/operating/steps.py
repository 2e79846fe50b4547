def finished(steps):
    """The result of work that can be paused, without the pauses."""
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value
