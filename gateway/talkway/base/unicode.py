"""Text as a log can hold it: with no NUL, and no half of a surrogate pair."""


def mend(text: str) -> str:
    """Rejoins surrogate pairs, and puts U+FFFD for each lone half and each NUL."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")
