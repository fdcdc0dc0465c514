"""The questions that can be asked of a region."""

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, Ints
from uvar.solvers.paving.contact import touching
from uvar.solvers.paving.paved import Paved
from uvar.tape.conditions import Condition, Region, Within, flattened, leaves
from uvar.tape.evaluation import over_boxes
from uvar.tape.expr import Expr, _and_defined, lift
from uvar.tape.graph import Number, Tape

__all__ = ["Paved", "bounds", "contains", "is_empty", "members", "pave", "touching"]


def _bisected(region: Region, resolution: Floats | None) -> tuple[Floats, Floats]:
    """The outputs' ranges over boxes that are inside, and over boxes that are undecided."""
    region = region.onto(tape := Tape())
    slots = region.variables()
    names = [tape.nodes[slot].data.name for slot in slots]
    roots = [*region.outputs, *(leaf.slot for leaf in leaves(region.conditions))]
    tests = {root: _and_defined(lift(tape, 1), Expr(tape, root)).slot for root in roots}
    wanted = [*tests, *tests.values()]
    boxes = np.tile([-np.inf, np.inf], (1, max(len(slots), 1), 1))
    for c in flattened(region.conditions):
        if isinstance(c, Within) and c.slot in slots and not c.angle and c.lo.lo <= c.hi.hi:
            boxes[0, slots.index(c.slot)] = c.lo.lo, c.hi.hi

    def verdict(c: Condition) -> Ints:
        if not isinstance(c, Within):
            votes = np.array([verdict(part) for part in c.parts]).reshape(len(c.parts), len(boxes))
            return np.where((votes > 0).sum(0) >= c.needed, 1, -1 * ((votes >= 0).sum(0) < c.needed))
        lo, hi = found[c.slot]
        inside = (lo >= c.lo.hi) & (hi <= c.hi.lo) & (found[tests[c.slot]][0] > 0)
        return np.where(inside, 1, 0 if c.angle else -1 * ~((hi >= c.lo.lo) & (lo <= c.hi.hi)))

    inner = []
    for turn in range(400):
        found = dict(zip(wanted, over_boxes(tape, wanted, names, boxes.transpose(1, 2, 0)), strict=True))
        votes = np.min([np.ones(len(boxes)), *map(verdict, region.conditions)], axis=0)
        images = np.array([found[slot] for slot in region.outputs]).transpose(2, 0, 1)
        votes[np.isnan(images).any(axis=(1, 2))] = -1
        for slot in region.outputs:
            votes = np.minimum(votes, found[tests[slot]][0] > 0)
        inner.append(images[(votes > 0) & region.exact])
        kept = (votes == 0) | ((votes > 0) & (not region.exact))
        boxes, images = boxes[kept], images[kept]
        if not 0 < len(boxes) < 20_000 or (
            resolution is not None and (np.diff(images)[..., 0] <= resolution).all()
        ):
            break
        lo, hi = boxes[:, (axis := turn % boxes.shape[1])].T
        cut = np.where(hi == np.inf, np.where(lo < 0, 0, 4 * lo + 1), np.where(hi > 0, 0, 4 * hi - 1))
        cut = np.where(np.isfinite(hi - lo), lo / 2 + hi / 2, cut)
        boxes = np.concatenate([boxes, boxes])
        boxes[: len(cut), axis, 1] = boxes[len(cut) :, axis, 0] = cut
    return np.concatenate(inner), images


@np.errstate(all="ignore")
def pave(region: Region, resolution: Floats | None = None) -> Paved:
    """Inner and undecided boxes. `resolution` is, for each output, the largest width of an undecided one."""
    if sorted(region.outputs) == sorted(region.variables()):
        return Paved(*_bisected(region, resolution))
    none = np.empty((0, len(region.outputs), 2))
    return Paved(none, none if (hull := bounds(region)) is None else hull[None], False)


@np.errstate(all="ignore")
def bounds(region: Region) -> Floats | None:
    """Each output's (lo, hi), or None if the region is proved empty."""
    boxes = np.concatenate(_bisected(region, None))
    return np.stack([boxes[:, :, 0].min(0), boxes[:, :, 1].max(0)], axis=1) if len(boxes) else None


@np.errstate(all="ignore")
def is_empty(region: Region) -> bool | None:
    """None where neither answer is proved."""
    inner, boundary = _bisected(region, None)
    return False if len(inner) else None if len(boundary) else True


def contains(region: Region, point: ArrayLike) -> bool | None:
    """None where neither answer is proved."""
    values = [Number.of(x) for x in np.ravel(np.asarray(point, dtype=float))]
    pins = (Within(slot, x, x) for slot, x in zip(region.outputs, values, strict=True))
    empty = is_empty(region.having([*region.conditions, *pins]))
    return None if empty is None else not empty


def members(region: Region, n: int, rng: np.random.Generator) -> Floats:
    """Up to `n` proved members."""
    inner = pave(region).inner
    inner = inner[np.isfinite(inner).all(axis=(1, 2))]
    chosen = inner[rng.integers(len(inner), size=n)] if len(inner) else inner
    return np.clip(rng.uniform(chosen[..., 0], chosen[..., 1]), chosen[..., 0], chosen[..., 1])
