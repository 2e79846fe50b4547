"""Compares embeddings. A passage's is quantised to its signs, one bit for each dimension."""

import math
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from statistics import fmean

from talkway_store import Posting

Vector = Sequence[float]

_NEAREST = 300
_SAMPLE = 200
_STEP, _HEAVIEST = 0.4, 7
"""A dimension's weight is a whole number of steps, in three bits."""


def signs(vector: Vector) -> bytes:
    return _bits(value > 0 for value in vector).to_bytes((len(vector) + 7) // 8)


def nearest(request: Vector, passages: Mapping[Posting, bytes]) -> dict[Posting, float]:
    """The passages that are nearer to the request than the average, and by how much.

    It is a weighted Hamming distance: a dimension counts by its magnitude in the request.
    """
    if not passages:
        return {}
    stored = [int.from_bytes(each) for each in passages.values()]
    weights = _centred(request, stored[:: len(stored) // _SAMPLE + 1])
    wanted = _bits(weight > 0 for weight in weights)
    steps = [min(round(abs(weight) / _STEP), _HEAVIEST) for weight in weights]
    # One mask for each bit of the weights, so that three popcounts give the weighted sum.
    ones, twos, fours = (_bits(step & bit for step in steps) for bit in (1, 2, 4))
    scores = [
        -(
            (differing & ones).bit_count()
            + 2 * (differing & twos).bit_count()
            + 4 * (differing & fours).bit_count()
        )
        for differing in (each ^ wanted for each in stored)
    ]
    floor = max(fmean(scores), nlargest(_NEAREST, scores)[-1])
    return {p: score - floor for p, score in zip(passages, scores, strict=True) if score > floor}


def _centred(request: Vector, sample: Sequence[int]) -> list[float]:
    """Subtracts the conversation's mean vector, or its blandest passage would match everything."""
    size = len(request)
    scale = math.hypot(*request) / math.sqrt(size) or 1
    digits = "".join(f"{each:0{size}b}" for each in sample)
    usual = (2 * digits[index::size].count("1") / len(sample) - 1 for index in range(size))
    return [value / scale - mean for value, mean in zip(request, usual, strict=True)]


def _bits(flags: Iterable[object]) -> int:
    return int("".join("1" if flag else "0" for flag in flags), 2)
