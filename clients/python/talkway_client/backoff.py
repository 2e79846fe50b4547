"""How long to wait before trying again."""

import random

FIRST_DELAY_S = 0.25
LONGEST_DELAY_S = 15.0


class Backoff:
    """Doubling delays, each drawn at random so that clients cut off together come back apart."""

    def __init__(self) -> None:
        self._ceiling = FIRST_DELAY_S

    def next_delay(self) -> float:
        delay = random.uniform(self._ceiling / 4, self._ceiling)
        self._ceiling = min(self._ceiling * 2, LONGEST_DELAY_S)
        return delay
