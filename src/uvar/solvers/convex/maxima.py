"""Certified maxima of many costs over one set."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex import certificates as proof
from uvar.solvers.convex import hints
from uvar.solvers.convex.active_set import Answers
from uvar.solvers.convex.arithmetic import Packed, exactly
from uvar.solvers.convex.clusters import Clusters
from uvar.solvers.convex.faces import TooHard
from uvar.solvers.convex.frame import SCALES, Frame
from uvar.solvers.convex.hubs import HubBand, hubs_of
from uvar.solvers.convex.windows import Band

ROUNDS = 10
GAP = 1e-8  # between a bound and the solver's value, relative to the set's size
ROUNDING = 1e-14
FEW_VARIABLES = 32
MANY_COSTS = 16
KERNEL_WORK = 10_000  # effort times costs. Below this, HiGHS is done before a kernel is loaded
SETUP_WORK = 50_000


class Solutions(NamedTuple):
    """What a solver found for each cost. `value` is NaN where it found nothing."""

    multipliers: sparse.csr_array
    value: Floats
    size: Floats  # |cost| @ |point|
    suspects: dict[int, Floats]  # the points for which another frame may do better


def maxima(frame: Frame, costs: Packed, points: Floats | None = None) -> Floats:
    """Upper bounds on each cost @ z. The solver's maximisers are written to `points`, if that is given."""
    best, todo = np.full(costs.shape[0], np.inf), np.arange(costs.shape[0])
    for _ in range(ROUNDS):
        local, unit = _in_frame(frame, chosen := costs[todo])
        reached = None if points is None else np.full((len(todo), len(frame.centre)), np.nan)
        found = _solutions(frame, ar.values(local), reached)
        bounds = _bounds(frame, local, found)
        at_centre = ar.applied(chosen, exactly(frame.centre))
        total = ar.upper(ar.plus(at_centre, ar.rescaled(exactly(bounds), unit)))
        if points is not None and reached is not None:
            better = (total <= best[todo]) & ~np.isnan(found.value)
            points[todo[better]] = frame.centre + frame.scale * reached[better]
        best[todo] = np.minimum(best[todo], total)
        retries = {k: retry for k in found.suspects if (retry := _retry(frame, found, k, bounds[k]))}
        if not retries:
            break
        frame, todo = next(iter(retries.values()))(), todo[list(retries)]
    return best


def binding(frame: Frame, costs: Packed) -> Ints:
    """The rows on which the solver's maxima rest. Nothing is proved."""
    found = _solutions(frame, ar.values(_in_frame(frame, costs)[0])).multipliers
    return np.unique(proof.cleaned(frame, found, GAP).indices)


def _in_frame(frame: Frame, costs: Packed) -> tuple[Packed, Floats]:
    """The costs on the frame's variables, each in a unit that makes it about 1, and those units."""
    sizes = np.abs(costs.data.real) * frame.scale[costs.indices]
    unit = ar.power_of_two(np.clip(ar.maxima(ar.owners(costs.indptr), sizes, costs.shape[0]), *SCALES))
    return ar.scaled(costs, 1 / unit, frame.scale), unit


def _retry(frame: Frame, found: Solutions, k: int, bound: float) -> Callable[[], Frame] | None:
    """A way to a better frame for a cost whose answer may have suffered from this one."""
    point = found.suspects[k]
    extent = np.abs(point).max()
    settled = bound - found.value[k] <= GAP * found.size[k] and frame.violation(point) <= GAP * extent
    if _misfit(point) and not settled:
        return lambda: frame.zoomed(np.maximum(np.abs(point), min(1.0, extent)))
    if _too_coarse(frame, point):
        return lambda: frame.moved(point).fitted(ROUNDING * extent * frame.unit)
    return None


def _misfit(point: Floats) -> bool:
    return bool((extent := np.abs(point).max()) > 64 or 0 < extent < 1 / 64)


def _too_coarse(frame: Frame, point: Floats) -> bool:
    """An unbounded set has no size or middle to fit a frame to, so a corner may need one of its own."""
    unbounded = ~np.isfinite(frame.reach)
    if len(frame.radii) or not unbounded.any():
        return False
    cancelled = (
        np.abs(frame.centre) > 256 * np.abs(frame.centre + frame.scale * point) + frame.scale.min() * 256
    )
    return bool((cancelled & unbounded).any() or frame.violation(point) > ROUNDING * np.abs(point).max())


def _solutions(frame: Frame, costs: sparse.csr_array, points: Floats | None = None) -> Solutions:
    count, width = costs.shape
    value, size, suspects = np.full(count, np.nan), np.zeros(count), {}
    rows, multipliers = [np.zeros(0, np.int64)] * count, [np.zeros(0)] * count
    local, left = sparse.csr_array((count, len(frame.lo))), np.arange(count)
    if _effort(frame) * (count + 20) >= KERNEL_WORK and points is None and not len(frame.radii):
        value, local = _local_maxima(frame, costs)
        left, size = np.flatnonzero(np.isnan(value)), np.abs(value)
        value[np.isinf(value)] = np.nan
    if len(left):
        solve = hints.maximiser(frame, len(left) < MANY_COSTS)
    for k in left:
        cost, span = np.zeros(width), slice(*costs.indptr[k : k + 2])
        cost[costs.indices[span]] = costs.data[span]
        if hint := solve(cost):
            rows[k] = np.flatnonzero(hint.multipliers)
            multipliers[k] = hint.multipliers[rows[k]]
            value[k], size[k] = cost @ hint.point, np.abs(cost) @ np.abs(hint.point)
            if _misfit(hint.point) or _too_coarse(frame, hint.point):
                suspects[k] = hint.point
            if points is not None:
                points[k] = hint.point
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array(
        (np.concatenate(multipliers), np.concatenate(rows), starts), shape=(count, len(frame.lo))
    )
    return Solutions(proof.cleaned(frame, matrix + local), value, size, suspects)


def _effort(frame: Frame) -> int:
    """About what one solve costs: the number of variables, and more if the rows are dense."""
    return len(frame.centre) + int(frame.matrix.nnz) // 16


def _local_maxima(frame: Frame, costs: sparse.csr_array) -> Answers:
    """The value is NaN for a cost that no part of the program settles."""
    (count, width), height, hubs = costs.shape, len(frame.lo), len(hubs_of(frame))
    values, groups, rows = np.full(count, np.nan), [np.zeros(0, np.int64)], [sparse.csr_array((0, height))]
    # Hubs and clusters take as long to set up as so many whole solves.
    many = max(MANY_COSTS, SETUP_WORK / _effort(frame))
    for_hubs = max(many, 4 * 4**hubs) if hubs in (1, 2) and width >= 64 * 4**hubs else np.inf
    for kind, least in ((Band, 1), (Clusters, many), (HubBand, for_hubs)):
        left = np.flatnonzero(np.isnan(values))
        if len(left) >= least and (parts := _split(frame, kind)):
            for group, found in parts.maxima(costs, left):
                values[group] = found.values
                groups.append(group)
                rows.append(found.multipliers)
    done = np.concatenate(groups)
    place = sparse.csr_array((np.ones(len(done)), (done, np.arange(len(done)))), shape=(count, len(done)))
    return Answers(values, place @ sparse.vstack(rows, format="csr"))


def _split(frame: Frame, kind: type[Band | Clusters]) -> Band | Clusters | None:
    if kind not in frame.kept:
        try:
            frame.kept[kind] = kind(frame)
        except TooHard:
            frame.kept[kind] = None
    return frame.kept[kind]  # type: ignore[no-any-return]


def _bounds(frame: Frame, costs: Packed, found: Solutions) -> Floats:
    """Check the multipliers, with dearer means only while the residual still costs too much."""
    checked = proof.certificates(frame, costs, found.multipliers)

    def wanting() -> Ints:
        spent = checked.residual @ np.where(frame.reach > proof.LOOSE, frame.reach, 0.0)
        return np.flatnonzero(~(spent <= GAP * np.maximum(found.size, 0.01)) & ~np.isnan(found.value))

    if len(wanting()) or np.isnan(found.value).any():
        proof.tighten_by_rank(frame)
    proof.tighten_by_axes(frame, costs, checked)
    loose = np.flatnonzero(frame.reach > proof.LOOSE)
    if len(left := wanting()) and 0 < len(loose) <= max(FEW_VARIABLES, len(left)):
        axes = sparse.eye_array(len(frame.reach), format="csr")[loose]
        axes = sparse.vstack([axes, -axes], format="csr")
        proof.tighten_by_axes(
            frame, axes, proof.certificates(frame, axes, _solutions(frame, axes).multipliers)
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
