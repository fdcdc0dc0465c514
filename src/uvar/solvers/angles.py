"""Move angles by whole turns, with no care for rounding. Bounds use `interval/circular.py`."""

import math

import numpy as np

from uvar.compiled import Floats


def turns(angle: Floats) -> Floats:
    """The nearest whole number of turns, in radians."""
    whole: Floats = math.tau * np.rint(angle / math.tau)
    return whole


def wrapped(angle: Floats) -> Floats:
    return angle - turns(angle)
