"""The one error that is not a refusal."""


class RunFailed(Exception):
    """A run ended as `failed`. A worker raises it to fail its run with words that people see."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
