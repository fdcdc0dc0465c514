"""A chain of stages, and sums along its rows that allow for rounding.

Each stage has a vector x of n variables, which lies in a box. A row is n slopes, the n radii within which
they are known, and two limits. A stage's first n rows are its motion: x[i] - slopes @ (the x before) is
within the limits. For each of the others, slopes @ x is within the limits. An absent row has no limits.
"""

from typing import NamedTuple

from uvar.compiled import Floats, inlined, internal, multiply_add
from uvar.interval.rounding import EPS, INF, TINY, Interval, least, most

FAR = 2.0**400  # beyond this counts as unbounded, so that TINY covers a product that underflows


class Chain(NamedTuple):
    rows: Floats  # [stage, row, entry]
    boxes: Floats  # [stage, variable, lo or hi]
    centres: Floats  # [stage, variable]: a path well inside the set, as a guide to what is worth keeping
    states: int  # the leading variables. The others are noises, which are fresh at each stage


@inlined
def copy(target: Floats, source: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inlined
def add_multiple(total: Floats, factor: float, terms: Floats, count: int) -> None:
    for k in range(count):
        total[k] = multiply_add(factor, terms[k], total[k])


@inlined
def dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@inlined
def is_present(row: Floats) -> bool:
    return bool(row[-2] > -INF or row[-1] < INF)


@inlined
def reach(box: Floats, i: int) -> float:
    size = most(-box[i, 0], box[i, 1])
    return size if size < FAR else INF


@inlined
def accrue(total: Interval, factor: float, lo: float, hi: float) -> Interval:
    """Add the most that `factor` times a value in [lo, hi] can be to a sum, held with its error over EPS."""
    term = 0.0 if factor == 0 else factor * (hi if factor > 0 else lo)
    return total[0] + term, total[1] + (abs(term) + abs(total[0] + term))


@inlined
def at_most(total: Interval) -> float:
    return least(total[0] + (2 * EPS * total[1] + TINY), INF)


@internal
def span(slopes: Floats, box: Floats, lo: float, hi: float) -> Interval:
    """Enclose slopes @ x + [lo, hi] over a box."""
    below, above = (-lo, abs(lo)), (hi, abs(hi))
    for i in range(len(box)):
        below = accrue(below, -slopes[i], box[i, 0], box[i, 1])
        above = accrue(above, slopes[i], box[i, 0], box[i, 1])
    return -at_most(below), at_most(above)


@internal
def widened(row: Floats, box: Floats, terms: int) -> tuple[float, float, float]:
    """Limits that hold for the slopes as written, and the size of slopes @ x.

    They also cover the rounding of a multiple of the slopes, in any sum of so many terms.
    """
    n, doubt, size = len(box), 0.0, 0.0
    for i in range(n):
        size += abs(row[i]) * reach(box, i) if row[i] != 0 else 0.0
        doubt += row[n + i] * reach(box, i) if row[n + i] != 0 else 0.0
    slack = (doubt + 0.5 * (terms + 2) * EPS * size) * (1 + 2.0**-30) + TINY
    lo, hi = row[-2] - slack, row[-1] + slack
    return most(lo - EPS * abs(lo), -INF), least(hi + EPS * abs(hi), INF), size


@inlined
def is_still(row: Floats, i: int, n: int) -> bool:
    """Is this the motion of a variable i that stays exactly as it is?"""
    for k in range(2 * n + 2):
        if row[k] != (k == i):
            return False
    return True
