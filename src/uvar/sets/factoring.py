"""An ellipsoid's shape matrix Q as conditions on y = x - centre, enclosed against rounding."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.interval.rounding import EPS
from uvar.sets.near import Near, quiet
from uvar.solvers.convex.arithmetic import power_of_two
from uvar.solvers.convex.program import Blurred

_NOISE = 1e-10  # the asymmetry or negative eigenvalue, at a unit diagonal, that is put down to rounding
_MAX_EXACT_SIZE = 30


class Factors(NamedTuple):
    """At level 1, sum(weights * (whitening @ y)^2) <= 1, and each item of abs(ties @ y) <= its thickness.

    There is a tie for each axis that the others settle. Its thickness is zero if Q is exactly singular.
    With the axes in the order of the rows, [whitening, ties] is triangular with `pivots` and ones.
    """

    whitening: Floats
    pivots: Floats
    weights: Near
    ties: Floats
    thickness: Floats


@quiet
def semidefinite(Q: Near) -> Near:
    """A matrix whose errors reach a symmetric one with no negative eigenvalue."""
    sizes = np.sqrt(np.diag(Q.value))
    units = np.outer(sizes, sizes)
    scaled = np.where(Q.value == 0, 0.0, Q.value / units)
    if np.isfinite(scaled).all() and np.abs(scaled - scaled.T).max() > _NOISE:
        raise InputError(f"an Ellipsoid's shape must be symmetric, but got {Q.value.tolist()!s:.200}")
    if not np.isfinite(scaled).all() or (lowest := np.linalg.eigvalsh(scaled)[0]) < -_NOISE:
        raise InputError(
            f"an Ellipsoid's shape must be positive semidefinite, but got {Q.value.tolist()!s:.200}"
        )
    Q = Q.where(Q.value == Q.value.T, Near.between(np.minimum(Q.lo, Q.lo.T), np.maximum(Q.hi, Q.hi.T)))
    return Q if lowest > -4 * len(sizes) * EPS else Near.made(Blurred(Q.value, Q.error - 2 * lowest * units))


@quiet
def factors(Q: Near) -> Factors:
    size, units = Q.shape[0], power_of_two(np.sqrt(np.diag(Q.value)))
    scaled = Q.value / units / units[:, None]
    order, lower = _cholesky(scaled)
    for rank in range(len(order), -1, -1):
        axes, inverse = order[:rank], np.tril(np.linalg.inv(lower[order[:rank], :rank]))
        whitening = np.zeros((rank, size))
        whitening[:, axes] = inverse / units[axes]
        # By Gershgorin, the whitened Q lies between the diagonal matrices of 1 - misses and 1 + misses.
        W = Near.exact(whitening)
        misses = abs(W @ Q @ W.T - Near.exact(np.eye(rank))).sum().hi
        if (misses < 0.5).all():
            break
    rest = [axis for axis in range(size) if axis not in axes]
    ties = np.eye(size)[rest]
    ties[:, axes] = -np.linalg.solve(scaled[np.ix_(axes, axes)], scaled[np.ix_(axes, rest)]).T
    ties *= units[rest, None] / units
    sizes = Near.exact(1) + Near.between(-misses, misses)
    weights = Near.between(
        (Near.exact(1) / Near.exact(sizes.hi)).lo, (Near.exact(1) / Near.exact(sizes.lo)).hi
    )
    return Factors(whitening, whitening[range(rank), axes], weights, ties, _thickness(Q, ties))


def _cholesky(Q: Floats) -> tuple[list[int], Floats]:
    """The axes that have room of their own, most first, and the factor's column for each."""
    order, lower, left = list[int](), np.zeros_like(Q), np.diag(Q).copy()
    while left.max() > 8 * len(Q) * EPS:
        axis = int(left.argmax())
        lower[:, len(order)] = column = (Q[axis] - lower @ lower[axis]) / np.sqrt(left[axis])
        order.append(axis)
        left -= column**2
        left[order], lower[order[:-1], len(order) - 1] = 0, 0
    return order, lower


def _thickness(Q: Near, ties: Floats) -> Floats:
    """sqrt(t' Q t) for each tie t. The root magnifies rounding, so an exact Q gets exact arithmetic."""
    if Q.error.any() or Q.shape[0] > _MAX_EXACT_SIZE or not len(ties):
        return ((Near.exact(ties) @ Q) * Near.exact(ties)).sum().root().hi
    exact_Q, exact_ties = (np.vectorize(Fraction, [object])(array) for array in (Q.value, ties))
    squares = (exact_ties @ exact_Q * exact_ties).sum(axis=1)
    return Near.exact([np.nextafter(float(x), np.inf) if x > 0 else 0.0 for x in squares]).root().hi
