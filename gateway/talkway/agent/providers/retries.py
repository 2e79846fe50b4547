"""How long to wait before asking again."""

import random
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

FIRST_BACKOFF_S = 0.5
MAX_BACKOFF_S = 8
MAX_RETRY_AFTER_S = 60


def asked_wait_s(headers: Mapping[str, str], now: datetime) -> float:
    """The providers' own header is the more exact, so it comes first."""
    try:
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    except ValueError:
        return retry_after_s(headers.get("retry-after", ""), now)


def retry_after_s(header: str, now: datetime) -> float:
    """Reads `Retry-After`, in seconds or as a date. Nonsense asks for no wait."""
    try:
        return max(0, float(header))
    except ValueError:
        pass
    try:
        date = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds())


def delay_s(retries: int, asked_s: float) -> float | None:
    """The wait after so many retries, or None if the provider asks for more than a person waits."""
    if asked_s > MAX_RETRY_AFTER_S:
        return None
    # The jitter goes on top, or all who were told the same time would come back together.
    backoff_s = min(MAX_BACKOFF_S, FIRST_BACKOFF_S * (1 << retries))
    return asked_s + backoff_s * random.uniform(0.25, 1)
