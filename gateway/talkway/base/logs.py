"""Logs as JSON lines on stderr, which hold no message text, token or key.

Talkway's own events name ids and codes. An exception's or a library's message may quote anything,
so the log says what it was and where it came from, and leaves its words out.
"""

import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import structlog
from structlog.typing import EventDict

log = structlog.get_logger()

_MOST_CAUSES = 8


def configure_logs(level: str = "info", *, details: bool = False) -> None:
    """With `details`, nothing is left out."""
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info if details else _exception_without_words,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # One write for a line, so that the lines of several workers don't mix.
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries(details)], force=True)
    logging.captureWarnings(True)
    advice = (
        {} if details else {"advice": "For the error's message, set server.log_details = true."}
    )
    sys.excepthook = lambda kind, error, frames: log.critical("crashed", exc_info=error, **advice)
    sys.unraisablehook = threading.excepthook = _report_uncaught


class _Libraries(logging.Handler):
    def __init__(self, details: bool) -> None:
        super().__init__()
        self._details = details

    def emit(self, record: logging.LogRecord) -> None:
        about = {"logger": record.name, "at": f"{record.pathname}:{record.lineno}"}
        if self._details:
            about["message"] = record.getMessage()
        elif record.name == "uvicorn.error":
            about["message"] = str(record.msg).strip()  # Its values come apart, as arguments.
        report = log.warning if record.levelno < logging.ERROR else log.error
        report("library", exc_info=record.exc_info, **about)


def _report_uncaught(uncaught: Any) -> None:
    log.error("uncaught", exc_info=uncaught.exc_value)


def _exception_without_words(logger: object, method: str, event: EventDict) -> EventDict:
    given = event.pop("exc_info", None)
    if given is True:
        given = sys.exc_info()
    if error := given[1] if isinstance(given, tuple) else given:
        event["exception"] = [
            {"type": type(each).__name__, "frames": _frames_of(each)} for each in _causes(error)
        ]
    return event


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error first, and then what led to it."""
    found = [error]
    for each, _ in zip(found, range(_MOST_CAUSES), strict=False):
        yield each
        if isinstance(each, BaseExceptionGroup):
            found += each.exceptions
        elif cause := each.__cause__ or each.__context__:
            found.append(cause)


def _frames_of(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
