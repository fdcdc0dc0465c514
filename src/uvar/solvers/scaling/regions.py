"""The search for a region's best point estimate: where to start, and when to stop."""

import functools

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.paving import queries as paving
from uvar.solvers.scaling import proof
from uvar.solvers.scaling.local import Found, Landscape
from uvar.solvers.scaling.sides import Sides
from uvar.tape.conditions import Region, Within, flattened
from uvar.tape.graph import Number
from uvar.tape.structure import winding

_SAMPLES, _MEMBERS = 512, 32
_FEW, _SOME = 4, 8  # variables up to which a proof is tried, and up to which paving finds members
_STARTS = 6
_CUTS, _NARROW = 8, 30  # a range of more units than this may span islands
_SETTLED = 3  # rough optima that are made exact, if they are near the best


def search(landscape: Landscape, guesses: Floats) -> tuple[Found | None, bool]:
    """The best point found, and whether it is proved the best of all."""
    sides, size = landscape.sides, len(landscape.sides.variables)
    if not size:
        return landscape.settle(np.zeros(0)), True
    convex = landscape.costs.convex and sides.is_convex()

    def is_best(found: Found | None) -> bool:
        return found is not None and ((convex and found.converged) or found.cost < proof.GAP)

    turns = _one_turn(sides) if size <= _SOME else []
    whole = Region(sides.tape, (*sides.region.conditions, *turns), (*sides.variables,))
    hull = functools.cache(lambda: paving.bounds(whole))

    def samples() -> Floats:
        return _samples(stated if (box := hull()) is None else box)

    stated = _stated(whole)
    middle = _samples(stated)[0]
    is_whole = np.isfinite(stated[~np.isin(sides.variables, sides.region.outputs)]).all()
    fills = [middle if is_whole and np.isfinite(guess).all() else samples()[0] for guess in guesses]
    best = _best_from(landscape, [*map(landscape.matching, fills, guesses)])
    if best is None and convex:
        best = _best_from(landscape, [middle])
    guided = best is not None and len(guesses) > 0
    if not guided and not is_best(best):
        if hull() is None and landscape.within:
            return None, True
        points = samples()
        if (box := hull()) is not None and size <= _SOME:
            points = np.concatenate([points, paving.members(whole, _MEMBERS, np.random.default_rng(0))])
        elif box is not None:
            points[1] = _samples(_island(whole, box, landscape.sizes(points[0]).units))[0]
        starts = _varied(landscape, points, _STARTS if size <= 50 else 2)
        best, middle = _best_from(landscape, starts, best), starts[0]
    if is_best(best) or size > _FEW or not sides.all:
        return best, is_best(best)
    return proof.prove(
        landscape,
        _stated(whole.having(turns)),
        best,
        middle,
        None if guided else lambda z: _best_from(landscape, [z]),
    )


def _best_from(landscape: Landscape, starts: list[Floats], best: Found | None = None) -> Found | None:
    """The best optimum that some starts lead to. Of equal ones, the first wins."""
    rough = [landscape.approach(z) for z in starts]
    sizes = [landscape.sizes(z) for z in rough]
    scores = np.array([landscape.scores(z, own) for z, own in zip(rough, sizes, strict=True)])
    # Scores this close are equal, as far as a rough optimum tells.
    blur = 0.01 * (1 + len(landscape.costs.levels))
    settled: list[Floats] = []
    for k in np.argsort(np.where(scores <= scores.min(initial=np.inf) + blur, 0, scores), kind="stable"):
        if best and (len(settled) >= _SETTLED or scores[k] > best.cost + 2 * blur):
            break
        if all((np.abs(rough[k] - z) > 0.01 * sizes[k].units).any() for z in settled):
            settled.append(rough[k])
            if (found := landscape.settle(rough[k])) and found.beats(best):
                best = found
    return best


def _island(region: Region, hull: Floats, units: Floats) -> Floats:
    """The bounds of a part of the region. The middle of the whole may lie between islands, far from any."""
    for _ in range(_CUTS):
        widths = np.nan_to_num((hull[:, 1] - hull[:, 0]) / units, posinf=0)
        if widths[k := widths.argmax()] < _NARROW:
            break
        lo, middle, hi = map(Number.of, (hull[k, 0], hull[k].mean(), hull[k, 1]))
        for half in (Within(region.outputs[k], middle, hi), Within(region.outputs[k], lo, middle)):
            if (box := paving.bounds(part := region.having([*region.conditions, half]))) is not None:
                region, hull = part, box
                break
        else:
            break
    return hull


def _one_turn(sides: Sides) -> list[Within]:
    """Limits for the variables that a whole turn makes no difference to."""
    roots = [*sides.excesses, *sides.scales]
    periodic = (v for v in sides.variables if all(winding(sides.tape, root, v) == 0 for root in roots))
    return [Within(slot, Number.of(-3.1416), Number.of(3.1416)) for slot in periodic]


def _stated(region: Region) -> Floats:
    """The limits that conditions put on the variables themselves, as [variable, lo or hi]."""
    box = dict.fromkeys(region.outputs, (-np.inf, np.inf))
    for c in flattened(region.conditions):
        if isinstance(c, Within) and c.slot in box:
            box[c.slot] = c.lo.value, c.hi.value
    return np.array([*box.values()])


def _samples(box: Floats) -> Floats:
    """Points of a box. The first is near the middle, but not on it, where symmetry could hold it still."""
    rng, (lo, hi) = np.random.default_rng(0), box.T
    share = rng.uniform(size=(_SAMPLES, len(box)))
    spread = 10 ** rng.uniform(-4, 4, share.shape if len(box) <= _SOME else (_SAMPLES, 1))
    share[0], spread[0] = 0.5 + 0.01 * share[0], 1
    one_sided = np.where(lo > -np.inf, lo + share * spread, hi - share * spread)
    unbounded = np.where(np.isfinite(one_sided), one_sided, (share - 0.5) * spread)
    return np.where(np.isfinite(hi - lo), lo + share * (hi - lo), unbounded)


def _varied(landscape: Landscape, samples: Floats, count: int) -> list[Floats]:
    """The best samples that are not near a better one."""
    scores = landscape.scores(samples.T, landscape.sizes(samples[0]))
    left, chosen = samples[np.argsort(scores, kind="stable")], list[Floats]()
    apart = 0.2 * np.subtract(*np.quantile(samples, [0.75, 0.25], axis=0))
    while len(left) and len(chosen) < count:
        chosen.append(left[0])
        left = left[(np.abs(left - left[0]) > apart).any(axis=1)]
    return chosen
