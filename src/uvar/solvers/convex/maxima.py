"""Certified maxima of many costs over one set."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex import certificates as proof
from uvar.solvers.convex import hints
from uvar.solvers.convex.arithmetic import Packed, exactly
from uvar.solvers.convex.frame import SCALES, Frame

ROUNDS = 10
GAP = 1e-8  # between a bound and the solver's value, relative to the set's size
FEW_VARIABLES = 32


class Solutions(NamedTuple):
    """What a solver found for each cost. `value` is NaN where it found nothing."""

    multipliers: sparse.csr_array
    value: Floats
    size: Floats  # |cost| @ |point|
    misfits: dict[int, Floats]  # the points that lie far from 1 in size, and so call for another frame


def maxima(frame: Frame, costs: Packed, points: Floats | None = None) -> Floats:
    """Upper bounds on each cost @ z. The solver's maximisers are written to `points`, if that is given."""
    best, todo = np.full(costs.shape[0], np.inf), np.arange(costs.shape[0])
    for _ in range(ROUNDS):
        chosen = costs[todo]
        sizes = np.abs(chosen.data.real) * frame.scale[chosen.indices]
        unit = ar.power_of_two(np.clip(ar.maxima(ar.owners(chosen.indptr), sizes, len(todo)), *SCALES))
        local = ar.scaled(chosen, 1 / unit, frame.scale)
        reached = None if points is None else np.full((len(todo), len(frame.centre)), np.nan)
        found = _solutions(frame, ar.values(local), reached)
        bounds = _bounds(frame, local, found)
        at_centre = ar.applied(chosen, exactly(frame.centre))
        total = ar.upper(ar.plus(at_centre, ar.rescaled(exactly(bounds), unit)))
        if points is not None and reached is not None:
            better = (total <= best[todo]) & ~np.isnan(found.value)
            points[todo[better]] = frame.centre + frame.scale * reached[better]
        best[todo] = np.minimum(best[todo], total)
        unsettled = [
            k
            for k, point in found.misfits.items()
            if not bounds[k] - found.value[k] <= GAP * found.size[k]
            or frame.violation(point) > GAP * np.abs(point).max()
        ]
        if not unsettled:
            break
        extent = np.abs(found.misfits[unsettled[0]])
        frame, todo = frame.zoomed(np.maximum(extent, min(1.0, extent.max()))), todo[unsettled]
    return best


def _solutions(frame: Frame, costs: sparse.csr_array, points: Floats | None = None) -> Solutions:
    count, width = costs.shape
    value, size, misfits = np.full(count, np.nan), np.zeros(count), {}
    rows, multipliers = [np.zeros(0, np.int64)] * count, [np.zeros(0)] * count
    solve = hints.maximiser(frame)
    for k in range(count):
        cost, span = np.zeros(width), slice(*costs.indptr[k : k + 2])
        cost[costs.indices[span]] = costs.data[span]
        if hint := solve(cost):
            rows[k] = np.flatnonzero(hint.multipliers)
            multipliers[k] = hint.multipliers[rows[k]]
            value[k], size[k] = cost @ hint.point, np.abs(cost) @ np.abs(hint.point)
            if (extent := np.abs(hint.point).max()) > 64 or 0 < extent < 1 / 64:
                misfits[k] = hint.point
            if points is not None:
                points[k] = hint.point
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array(
        (np.concatenate(multipliers), np.concatenate(rows), starts), shape=(count, len(frame.lo))
    )
    return Solutions(proof.cleaned(frame, matrix), value, size, misfits)


def _bounds(frame: Frame, costs: Packed, found: Solutions) -> Floats:
    """Check the multipliers, with dearer means only while the residual still costs too much."""
    checked = proof.certificates(frame, costs, found.multipliers)

    def wanting() -> Ints:
        spent = checked.bounds(frame.reach) - checked.base
        return np.flatnonzero(~(spent <= GAP * np.maximum(found.size, 0.01)) & ~np.isnan(found.value))

    if len(wanting()):
        proof.tighten_by_rank(frame)
    loose = np.flatnonzero(frame.reach > proof.LOOSE)
    if len(left := wanting()) and 0 < len(loose) <= max(FEW_VARIABLES, len(left)):
        axes = sparse.eye_array(len(frame.reach), format="csr")[loose]
        axes = sparse.vstack([axes, -axes], format="csr")
        proof.tighten_by_axes(
            frame, loose, proof.certificates(frame, axes, _solutions(frame, axes).multipliers)
        )
    bounds = checked.bounds(frame.reach)
    for k in wanting():
        for noise in (1e-13, 1e-7):
            repaired = proof.repaired_bound(
                frame, costs[[k]], proof.cleaned(frame, found.multipliers[[k]], noise)
            )
            bounds[k] = min(bounds[k], repaired)
            if repaired < np.inf:
                break
    return bounds
