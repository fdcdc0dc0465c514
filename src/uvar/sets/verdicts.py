"""Three-valued logic. In an array a verdict is a vote, so that "and" is the least and "or" the greatest."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Ints

Verdict = bool | None
OUT, UNSURE, IN = -1, 0, 1


def any_true(verdicts: Iterable[Verdict]) -> Verdict:
    """It stops at the first True."""
    result: Verdict = False
    for each in verdicts:
        if each:
            return True
        result = None if each is None else result
    return result


def opposite(given: Verdict) -> Verdict:
    return None if given is None else not given


def vote(given: Verdict) -> int:
    return UNSURE if given is None else IN if given else OUT


def verdict(given: int) -> Verdict:
    return None if given == UNSURE else bool(given == IN)


def voted(inside: ArrayLike, outside: ArrayLike) -> Ints:
    return np.where(outside, OUT, np.where(inside, IN, UNSURE))
