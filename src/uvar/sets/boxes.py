"""Geometry on arrays of boxes, each [axis, lo or hi]."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import inf, prod

import numpy as np

from uvar.compiled import Flags, Floats
from uvar.sets.box import Box
from uvar.solvers.polyhedra.volumes import rounded

_MAX_CUTS = 30_000


def hull(boxes: Floats | Sequence[Floats]) -> Floats | None:
    if not len(array := np.asarray(boxes)):
        return None
    return np.column_stack([array[..., 0].min(axis=0), array[..., 1].max(axis=0)])


def touch(a: Floats, b: Floats) -> Flags:
    return np.asarray(((a[..., 0] <= b[..., 1]) & (b[..., 0] <= a[..., 1])).all(axis=-1))


def exact_product(factors: Iterable[float | Fraction]) -> Fraction | float:
    """Of sizes. A zero outweighs an infinity, and a negative size counts as zero."""
    sizes = [*factors]
    if not all(size > 0 for size in sizes):
        return Fraction(0)
    return inf if inf in sizes else prod((Fraction(size) for size in sizes), start=Fraction(1))


def volume(parts: Sequence[Box]) -> tuple[float, float]:
    """Bounds on the volume of a union of boxes, which may overlap."""
    solid = [box for box in parts if not box._flat.any()]
    inner = [np.column_stack([b._ends[0].hi, b._ends[1].lo]) for b in solid if b.kind == "exact"]
    outer = [np.column_stack([b._ends[0].lo, b._ends[1].hi]) for b in solid]
    return rounded(_covered(inner, upper=False), 0.0), rounded(_covered(outer, upper=True), inf)


def _covered(boxes: list[Floats], upper: bool) -> Fraction | float:
    """Cut space in two until one box fills each cell. Once work runs out, a cell counts as full or empty."""
    total: Fraction | float = Fraction(0)
    cells, cuts = [np.array(boxes)] if boxes else [], 0
    while cells:
        cell = cells.pop()
        cell = cell[(cell[..., 0] < cell[..., 1]).all(axis=1)]
        if (outline := hull(cell)) is None:
            continue
        inside = cell != outline
        if (filled := not inside.any(axis=(1, 2)).all()) or (cuts := cuts + 1) > _MAX_CUTS:
            sides = (outline if filled or upper else cell[0]).tolist()
            total += exact_product(inf if inf in (-a, b) else Fraction(b) - Fraction(a) for a, b in sides)
            continue
        axis = inside.sum(axis=(0, 2)).argmax()
        faces = np.sort(cell[:, axis][inside[:, axis]])
        for side, clip in enumerate((np.maximum, np.minimum)):
            cells.append(half := cell.copy())
            half[:, axis, side] = clip(half[:, axis, side], faces[len(faces) // 2])
    return total


def cover(own: Floats, others: Floats) -> list[Floats]:
    """A few boxes that hold all of `own` and touch none of `others`. No two of those may touch."""
    if (outline := hull(own)) is None:
        return []
    if not len(near := others[touch(others, outline)]) or len(own) == 1:
        return [outline]
    # Counting distinct faces finds the long axis without comparing units.
    axis = max(range(own.shape[1]), key=lambda k: len(np.unique(own[:: len(own) // 256 + 1, k])))
    halves = np.array_split(own[np.argsort(own[:, axis, 0], kind="stable")], 2)
    return [box for half in halves for box in cover(half, near)]
