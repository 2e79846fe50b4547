"""Says in one line what is wrong: with a command, the settings, a tool or the store."""

import structlog
from pydantic import ValidationError

from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable

log = structlog.get_logger()

_LONGEST_PLACE = 200
_MOST_FAULTS = 1000
"""Listing them takes a kilobyte for each, and a frame has room for half a million."""


class UnknownRecord(TalkwayError):
    """A newer release wrote a record that this one can neither read nor skip.

    Another node may know it, so it is retryable. Trying again here won't help.
    """

    def __init__(self, cause: ValidationError) -> None:
        message = "This conversation has a record of a newer release. Try again on a newer node."
        super().__init__("unavailable", message)
        self.cause = cause


def deleted_error() -> TalkwayError:
    return TalkwayError("deleted", "This conversation has been deleted.")


def as_refusal(error: Exception) -> TalkwayError:
    """What to tell the client whose command raised `error`."""
    if isinstance(error, TalkwayError):
        return error
    if isinstance(error, StoreUnavailable):
        return TalkwayError("unavailable", "The store is unavailable. Resend with the same id.")
    log.error("command_failed", exc_info=error)
    return TalkwayError("internal", "Talkway failed on this command. Its log has the cause.")


def first_fault(error: ValidationError, *, skip: int = 0, within: tuple[object, ...] = ()) -> str:
    """Never quotes a value. `skip` drops the path's first steps, and `within` goes before it."""
    if error.error_count() > _MOST_FAULTS:
        return f"{error.error_count()} values are wrong"
    faults = error.errors(include_url=False, include_input=False)
    # A misspelt name is also a missing one, and the misspelling is the cause.
    fault = min(faults, key=lambda each: each["type"] != "extra_forbidden")
    match fault["type"]:
        case "extra_forbidden":
            what = "unknown field"
        case "missing":
            what = "is required"
        case "tuple_type":
            what = "must be a list"
        case "union_tag_invalid":
            tag = fault["ctx"]["discriminator"].strip("'")
            what = f"{tag} must be one of {fault['ctx']['expected_tags']}"
        case "union_tag_not_found":
            what = "type is required"
        case _:
            what = fault["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, within + fault["loc"][skip:]))[:_LONGEST_PLACE]
    return f"{place}: {what}" if place else what


def describe(error: BaseException) -> str:
    """Its type and its own words, which may quote anything and so stay out of the log."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    words = " ".join(str(error).split())
    return f"{type(error).__name__}: {words}" if words else type(error).__name__
