"""The search for a region's best local point estimate."""

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.scaling.local import Found, Landscape
from uvar.tape.conditions import Within, flattened

_SAMPLES = 512
_STARTS, _SETTLED = 8, 3


def search(landscape: Landscape, starts: Floats) -> tuple[Found | None, bool]:
    """The best point found, and whether it is proved the best of all."""
    convex = landscape.costs.convex and landscape.sides.is_convex()
    samples = _samples(landscape)
    best = _best_from(landscape, [landscape.matching(samples[0], start) for start in starts])
    if best is None:
        best = _best_from(landscape, samples[:_STARTS])
    return best, convex


def _best_from(landscape: Landscape, starts: list[Floats]) -> Found | None:
    rough = [landscape.approach(z) for z in starts]
    best = None
    for z in sorted(rough, key=lambda z: float(landscape.scores(z, landscape.sizes(z))))[:_SETTLED]:
        if (found := landscape.settle(z)) and found.beats(best):
            best = found
    return best


def _samples(landscape: Landscape) -> list[Floats]:
    sides, rng = landscape.sides, np.random.default_rng(0)
    box = dict.fromkeys(sides.variables, (-np.inf, np.inf))
    for c in flattened(sides.region.conditions):
        if isinstance(c, Within) and c.slot in box:
            box[c.slot] = c.lo.value, c.hi.value
    lo, hi = np.array([*box.values()]).reshape(-1, 2).T
    share = rng.uniform(size=(_SAMPLES, len(lo)))
    spread = 10 ** rng.uniform(-2, 3, (_SAMPLES, 1))
    free = np.where(
        lo > -np.inf, lo + share * spread, np.where(hi < np.inf, hi - share * spread, (share - 0.5) * spread)
    )
    points = np.where(np.isfinite(hi - lo), lo + share * (hi - lo), free)
    return [*points[np.argsort(landscape.scores(points.T, landscape.sizes(points[0])), kind="stable")]]
