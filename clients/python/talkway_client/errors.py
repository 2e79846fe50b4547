"""The one error that is not a refusal."""

from datetime import datetime


class RunFailed(Exception):
    """A run ended as `failed`. A worker raises it to fail its run with words that people see."""

    def __init__(self, code: str, message: str, *, resets_at: datetime | None = None) -> None:
        super().__init__(f"{code}: {message}" if message else code)
        self.code = code
        self.message = message
        """Empty once the run's end has been redacted."""
        self.resets_at = resets_at
        """With `budget_exceeded`, when there is a new budget."""
