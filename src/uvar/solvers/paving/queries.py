"""The questions that can be asked of a region.

Each spends a counted amount of work at most. Past that, a set gets wider and a verdict is None.
"""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.solvers.paving.contact import touching
from uvar.solvers.paving.paved import Paved, hull_of
from uvar.solvers.paving.paver import Paver
from uvar.solvers.paving.problem import Problem
from uvar.solvers.paving.projection import projected
from uvar.solvers.paving.rewriting import branches, is_plain
from uvar.solvers.paving.search import extent, has_point, points_of
from uvar.tape.conditions import HIGHEST, LOWEST, Region, Within
from uvar.tape.graph import Number, Tape

__all__ = ["Paved", "bounds", "contains", "is_empty", "members", "pave", "touching"]


@np.errstate(all="ignore")
def pave(region: Region, resolution: ArrayLike | None = None) -> Paved:
    """Inner and undecided boxes. `resolution` is, for each output, the largest width of an undecided one."""
    widths = None if resolution is None else _resolution(resolution, len(region.outputs))
    parts = branches(region)
    if not region.outputs:
        empty = is_empty(region)
        return Paved(np.empty((int(empty is False), 0, 2)), np.empty((int(empty is None), 0, 2)))
    if len(parts) == 1 and is_plain(parts[0]):
        paved = Paver(Problem(parts[0], continuity=False), widths).paved()
    else:
        paved = projected(parts, widths)
    if region.exact:
        return paved
    shares = np.tile([0.0, 1.0], (len(paved.inner) + len(paved.boundary), 1))
    if paved.shares is not None:
        shares[len(paved.inner) :, 1] = paved.shares[:, 1]
    return Paved(paved.inner[:0], np.concatenate([paved.inner, paved.boundary]), paved.complete, shares)


@np.errstate(all="ignore")
def bounds(region: Region) -> Floats | None:
    """Each output's (lo, hi), or None if the region is proved empty."""
    if not region.outputs:
        return None if is_empty(region) else np.empty((0, 2))
    hull = hull_of(np.array([*map(extent, branches(region))]))
    return hull if hull[0, 0] <= hull[0, 1] else None


@np.errstate(all="ignore")
def is_empty(region: Region) -> bool | None:
    """None where neither answer is proved."""
    tape = region.tape
    defined = [Within(slot, LOWEST, HIGHEST) for slot in region.outputs if tape.partial[slot]]
    verdict: bool | None = True
    for found in map(has_point, branches(region.having([*region.conditions, *defined], []))):
        if found:
            return False if region.exact else None
        verdict = None if found is None else verdict
    return verdict


def contains(region: Region, point: ArrayLike) -> bool | None:
    """None where neither answer is proved. A float stands for its shortest decimal too."""
    values = np.ravel(np.asarray(point, dtype=float))
    if len(values) != len(region.outputs) or np.isnan(values).any():
        raise InputError(f"the point must be {len(region.outputs)} numbers, but got {point!r}")
    if np.isinf(values).any():
        return False
    tape = Tape()
    numbers = [tape.number(Number.of(value)) for value in values]
    given = {
        slot: k
        for slot, k in zip(region.outputs, numbers, strict=True)
        if region.tape.nodes[slot].op == "variable"
    }
    region = region.onto(tape, given)
    pairs = zip(region.outputs, numbers, strict=True)
    pins = (Within(slot, *[tape.nodes[k].data] * 2) for slot, k in pairs if slot != k)
    empty = is_empty(region.having([*region.conditions, *pins], []))
    return None if empty is None else not empty


@np.errstate(all="ignore")
def members(region: Region, n: int, rng: np.random.Generator) -> Floats:
    """Up to `n` proved members, from all over the set. For a flat set, each is within rounding of one."""
    if not region.exact or n < 1:
        return np.empty((0, len(region.outputs)))
    found = itertools.zip_longest(*(points_of(part, n, rng) for part in branches(region)))
    points = [point for turn in found for point in turn if point is not None][:n]
    return rng.permutation(np.reshape(points, (len(points), len(region.outputs))))


def _resolution(given: ArrayLike, outputs: int) -> Floats:
    widths = np.ravel(np.asarray(given, dtype=float))
    if len(widths) not in (1, outputs) or not (widths > 0).all():
        raise InputError(f"the resolution must be a positive number, or {outputs} of them, but got {given!r}")
    return np.minimum(np.resize(widths, outputs), 1e300)
