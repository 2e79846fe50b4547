def mend(text: str) -> str:
    """Rejoins surrogate pairs, and puts U+FFFD for each lone half and each NUL."""
    joined = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return joined.replace("\0", "\ufffd")
