"""What the linear forms of conditions say about a box.

A leaf is one `Within`. Over a box its value lies in slopes . x + offset, so it can hold only where
slopes . x is in an interval that we call "may", and is sure to hold where that is in "must".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Flags, Floats, Ints, inlined
from uvar.interval.rounding import EPS, TINY, Interval, down, least, most, or_entire, up

# What is known of a leaf, or of all of them together, over a box. One that is NEEDED is open too, and
# the region holds no point of the box that fails it.
FALSE, TRUE, OPEN, NEEDED = range(4)
States = NDArray[np.int8]
# A leaf's form, within its box's row of numbers: three intervals, whether it is continuous, and slopes.
OFFSET, MAY, MUST, CONTINUOUS, SLOPES = 0, 2, 4, 6, 7


class Leaves(NamedTuple):
    places: Ints  # [leaf, (start of its form, start of its axes, their number)]
    axes: Ints
    curved: Flags  # beside `axes`: the leaf is not linear in this one
    limits: Floats  # [leaf, (lo.lo, lo.hi, hi.lo, hi.hi)]
    angles: Flags


@inlined
def line(leaves: Leaves, leaf: int, forms: Floats) -> tuple[int, Floats, Ints]:
    """Where a leaf's form starts in a box's row, then its slopes and their axes."""
    at, first, count = leaves.places[leaf, 0], leaves.places[leaf, 1], leaves.places[leaf, 2]
    return at, forms[at + SLOPES : at + SLOPES + count], leaves.axes[first : first + count]


@inlined
def part(forms: Floats, at: int) -> Interval:
    return forms[at], forms[at + 1]


@inlined
def span(box: Floats, slopes: Floats, axes: Ints) -> Interval:
    """The range of slopes . x."""
    lo, hi, below, above = 0.0, 0.0, 0.0, 0.0
    for k in range(len(slopes)):
        axis, slope = np.uint64(axes[k]), slopes[k]
        if slope != 0:
            p, q = slope * box[axis, 0], slope * box[axis, 1]
            p, q = least(p, q), most(p, q)
            lo, hi, below, above = lo + p, hi + q, below + abs(p), above + abs(q)
    error = (len(slopes) + 1) * EPS
    return or_entire((lo - (below * error + TINY), hi + (above * error + TINY)))


@inlined
def cut(box: Floats, slopes: Floats, axes: Ints, reach: Interval, limits: Interval) -> bool:
    """Narrow a box to where slopes . x, whose range is `reach`, is within limits. False if nowhere."""
    rise, fall = limits[1] - reach[0], reach[1] - limits[0]
    if rise < 0 or fall < 0:
        return False
    if limits[0] > reach[0] or limits[1] < reach[1]:
        for k in range(len(slopes)):
            axis, slope = np.uint64(axes[k]), slopes[k]
            lo, hi, step = box[axis, 0], box[axis, 1], (1 + 4 * EPS) / abs(slope) + TINY * TINY
            right, left = (rise, fall) if slope > 0 else (fall, rise)
            # An infinite end or a slope of zero gives NaN or infinity, which changes nothing.
            box[axis, 0] = least(most(down(hi - (left * step + TINY)), lo), hi)
            box[axis, 1] = most(least(up(lo + (right * step + TINY)), hi), box[axis, 0])
    return True


@inlined
def copy_box(source: Floats, target: Floats) -> None:
    for axis in range(len(source)):
        target[axis, 0], target[axis, 1] = source[axis, 0], source[axis, 1]
