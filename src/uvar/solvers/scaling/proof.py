"""Branch and bound, which proves a point estimate of a few variables the best, or finds a better one."""

from collections.abc import Callable

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.scaling.local import Found, Landscape, Sizes
from uvar.tape.evaluation import over_boxes

GAP = 1e-4  # a proved estimate costs at most this much more than the best, or this share if it costs over 1
_WORK = 3e7  # boxes times operations
_BATCH, _ROUNDS = 1024, 300
_DESCENTS = 6


def prove(
    landscape: Landscape,
    box: Floats,
    best: Found | None,
    near: Floats,
    descend: Callable[[Floats], Found | None] | None,
) -> tuple[Found | None, bool]:
    """The best point, and whether no other beats it by the gap. Boxes of least bound are split first.

    `descend` leads from a promising point to a local optimum. Without it, such a point ends the proof.
    """
    near = near if best is None else best.z
    sizes, descents, tried = landscape.sizes(near), _DESCENTS, np.inf
    boxes, bounds = box[:, :, None], np.zeros(1)
    work = _WORK / len(landscape.sides.tape.ancestors(landscape.sides.excesses + landscape.sides.scales))
    for _ in range(_ROUNDS):
        ceiling = np.inf if best is None else best.cost - GAP * max(best.cost, 1)
        order = np.argsort(bounds, kind="stable")[: np.count_nonzero(bounds < ceiling)]
        if not len(order) or work < _BATCH:
            return best, not len(order)
        new, points = _halves(boxes[:, :, order[:_BATCH]], near, sizes)
        boxes = np.concatenate([boxes[:, :, order[_BATCH:]], new], axis=2)
        bounds = np.concatenate([bounds[order[_BATCH:]], _least_costs(landscape, new)])
        work -= max(new.shape[2], _BATCH // 8)  # assembling the code costs as much as that
        scores = landscape.scores(points, sizes)
        if descents and (score := scores.min()) < min(ceiling, 0.7 * tried):
            if descend is None:
                break
            if (found := descend(points[:, scores.argmin()])) and found.beats(best):
                best = found
            else:
                descents, tried = descents - 1, score
    return best, False


def _halves(boxes: Floats, near: Floats, sizes: Sizes) -> tuple[Floats, Floats]:
    """Each box cut across its widest side, and a point of each. Cuts grow apart away from `near`."""
    lo, hi, origin, units = boxes[:, 0], boxes[:, 1], near[:, None], sizes.units[:, None]
    # On this scale, distances near the origin are in units and those far off are ratios.
    left, right = np.arcsinh((lo - origin) / units / 10), np.arcsinh((hi - origin) / units / 10)
    far = np.where(hi == np.inf, np.maximum(1.5 * left, 0) + 1, np.minimum(1.5 * right, 0) - 1)
    cuts = origin + 10 * units * np.sinh(np.where(np.isfinite(right - left), left / 2 + right / 2, far))
    cuts = np.clip(cuts, lo, hi)
    # An unbounded side counts for less the further off it is, so that the others get their turns.
    widths = np.where(np.isfinite(right - left), right - left, 4 / (1 + np.abs(far)))
    axes, each = widths.argmax(axis=0), np.arange(boxes.shape[2])
    lower, upper = boxes.copy(), boxes.copy()
    lower[axes, 1, each] = upper[axes, 0, each] = cuts[axes, each]
    return np.concatenate([lower, upper], axis=2), cuts


def _least_costs(landscape: Landscape, boxes: Floats) -> Floats:
    """A bound under the cost in each box, which is infinite if no point there is feasible."""
    sides = landscape.sides
    widths = [side.excess if side.width is None else side.width for side in sides.all]
    names = [sides.tape.nodes[slot].data.name for slot in sides.variables]
    ranges = over_boxes(sides.tape, [*sides.excesses, *sides.scales, *widths], names, boxes)
    excess, scale, width = ranges.transpose(1, 2, 0).reshape(2, -1, 3, len(widths)).transpose(2, 0, 1, 3)
    may_hold = (excess[0] <= 0) & (~sides.equations | (excess[1] >= 0))
    as_scaled = np.where(sides.scaled & (width[1] > 0) & (scale[0] <= scale[1]), scale[0].clip(0), np.inf)
    least = np.where(may_hold & ~(sides.scaled & (width[0] > 0)), 0, as_scaled)
    scales = sides.by_owner(np.where(may_hold | (not landscape.within), least, np.inf).T).T
    return np.where(np.isfinite(scales).all(axis=1), landscape.costs.total(scales), np.inf)
