"""Turning any multipliers into bounds.

For any y, cost @ u = y @ (matrix @ u) + (cost - y @ matrix) @ u. The constraints bound the first term.
The second is tiny for good multipliers, but it takes a bound on u, or else a proof that it can be made zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats
from uvar.interval.rounding import EPS, TINY
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import Packed, exactly, upper
from uvar.solvers.convex.equations import right_inverse, solvable
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.program import Blurred

LOOSE = 2.0**12  # a reach beyond this makes the residual of good multipliers cost too much


class Certificates(NamedTuple):
    """cost @ u <= base + residual @ |u|, for each cost."""

    base: Floats
    residual: sparse.csr_array

    def bounds(self, reach: Floats) -> Floats:
        rest = ar.inflated(self.residual @ reach, len(reach)) + TINY
        return upper(Blurred(self.base, rest))


def cleaned(frame: Frame, multipliers: sparse.csr_array, noise: float = 1e-15) -> sparse.csr_array:
    """Without those that are mere noise, or that lean on a limit which is not there."""
    y, rows = multipliers.data, multipliers.indices
    costs = ar.owners(multipliers.indptr)
    least = np.maximum(noise * ar.maxima(costs, np.abs(y), multipliers.shape[0]), TINY)[costs]
    useful = (np.abs(y) > least) & np.isfinite(np.where(y > 0, frame.hi[rows], frame.lo[rows]))
    kept = ar.with_data(multipliers, np.where(useful, y, 0.0))
    kept.eliminate_zeros()
    return kept


def certificates(frame: Frame, costs: Packed, multipliers: Packed) -> Certificates:
    """The multipliers may be blurred too. None of them may be below TINY, lest a product underflow."""
    count, rows, owner = costs.shape[0], multipliers.indices, ar.owners(multipliers.indptr)
    y, steps = ar.entries(multipliers), int(np.diff(multipliers.indptr).max(initial=0)) + 4
    size = np.abs(y.value) + y.error

    lo, hi = frame.lo[rows], frame.hi[rows]
    limit = np.where(y.value > 0, hi, lo)
    extent = np.where(y.error < np.abs(y.value), np.abs(limit), np.maximum(np.abs(lo), np.abs(hi)))
    terms, doubt = y.value * limit, (y.error + steps * EPS * size) * extent
    doubt += np.where(y.error < np.abs(y.value), 0.0, 2 * size * extent)
    base = exactly(np.zeros(count))
    if len(ball := np.flatnonzero(rows >= frame.linear)):
        within, balls = rows[ball] - frame.linear, len(frame.radii)
        terms[ball] = -y.value[ball] * frame.shift[within]
        doubt[ball] = (y.error + steps * EPS * size)[ball] * np.abs(frame.shift[within])
        keys, groups = np.unique(owner[ball] * balls + frame.ball_of[within], return_inverse=True)
        lengths = ar.norms(groups, size[ball], len(keys)) * frame.radii[keys % balls]
        base = exactly(ar.inflated(ar.sums(keys // balls, lengths, count), steps))
    total = Blurred(ar.sums(owner, terms, count), ar.inflated(ar.sums(owner, doubt, count), steps) + TINY)

    residual = abs(ar.values(costs) - ar.values(multipliers) @ frame.matrix) + ar.allowances(costs, 0)
    residual += ar.with_data(multipliers, size) @ ar.allowances(frame.packed, steps)
    if y.error.any():
        residual += ar.with_data(multipliers, y.error) @ abs(frame.matrix)
    residual.data = ar.inflated(residual.data, steps)
    return Certificates(upper(ar.plus(total, base)), residual)


def repaired_bound(frame: Frame, cost: Packed, multipliers: sparse.csr_array) -> float:
    """A bound on one cost, from nearby multipliers that leave no residual at all on the loose variables."""
    rows, y = multipliers.indices, multipliers.data
    touched = np.union1d(frame.packed[rows].indices, cost.indices)
    loose = touched[frame.reach[touched] > LOOSE]
    best = np.inf
    for columns in (loose, loose[np.isinf(frame.reach[loose])]):
        wanted = cost[:, columns].toarray()[0]
        matrix = frame.packed[rows][:, columns].T.tocsr()
        if equations := solvable(matrix, Blurred(wanted.real, wanted.imag), np.ones(len(rows))):
            found = equations.solutions(y[None])
            error = np.where(found.error[0] == 0, 0.0, found.error[0] + TINY) + TINY * (
                np.abs(found.value[0]) < TINY
            )
            reach = frame.reach.copy()
            reach[columns] = 0
            repaired = ar.repacked(multipliers, Blurred(found.value[0], error))
            best = certificates(frame, cost, repaired).bounds(reach)[0]
            break
    return float(best)


def tighten_by_rank(frame: Frame) -> None:
    """Bound the loose variables at once, if the rows with two limits leave them no way out."""
    extent = np.maximum(np.abs(frame.lo), np.abs(frame.hi))
    for rows in (np.flatnonzero(extent <= LOOSE), np.flatnonzero(extent < np.inf)):
        matrix = frame.packed[rows]
        loose = (frame.reach > LOOSE) & (np.bincount(matrix.indices, minlength=len(frame.reach)) > 0)
        if loose.any() and (inverse := right_inverse(matrix[:, np.flatnonzero(loose)].T.tocsr())):
            sizes = ar.with_data(matrix, np.abs(matrix.data.real) + matrix.data.imag)
            rest = ar.inflated(
                extent[rows] + sizes @ np.where(loose, 0.0, frame.reach) + TINY, len(loose) + 2
            )
            reach = ar.inflated(inverse.gain * ar.norms(np.zeros(len(rows), np.int64), rest, 1), 1)
            frame.reach[loose] = np.fmin(frame.reach[loose], reach)
            return


def tighten_by_axes(frame: Frame, costs: Packed, found: Certificates) -> None:
    """Bound at once the variables whose u and -u are among the costs: |u| <= M + |u| / 2 gives |u| <= 2 M."""
    axes = np.flatnonzero(np.diff(costs.indptr) == 1)
    variables, factors = costs.indices[costs.indptr[axes]], costs.data[costs.indptr[axes]]
    width, found = len(frame.reach), Certificates(found.base[axes], found.residual[axes])
    group = np.isin(np.arange(width), np.intersect1d(variables[factors == 1], variables[factors == -1]))
    while group.any():
        most = ar.maxima(variables, found.bounds(np.where(group, 0.0, frame.reach)), width)
        leak = ar.maxima(variables, found.residual @ group.astype(float), width)
        if (kept := group & (most < np.inf) & (leak < 0.25))[group].all():
            reach = 2 * (most + leak * 2 * most[group].max()) + TINY
            frame.reach[group] = np.minimum(frame.reach, reach)[group]
            return
        group = kept
