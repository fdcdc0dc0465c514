"""The questions that can be asked of a region.

Each spends a counted amount of work at most. Past that, a set gets wider and a verdict is None.
"""

import dataclasses
import itertools

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.solvers.paving.chains import ChainSurvey
from uvar.solvers.paving.contact import touching
from uvar.solvers.paving.paved import Paved, hull_of
from uvar.solvers.paving.paver import Paver
from uvar.solvers.paving.problem import DEFAULT_WORK, FEW, Problem
from uvar.solvers.paving.projection import projected
from uvar.solvers.paving.rewriting import branches, is_plain, with_one_turn
from uvar.solvers.paving.search import extent, has_point, points_of
from uvar.solvers.paving.shadows import shadow
from uvar.solvers.paving.survey import Survey
from uvar.tape.conditions import HIGHEST, LOWEST, Region, Within, any_of, fresh, leaves
from uvar.tape.expr import Expr
from uvar.tape.graph import Number, Tape

__all__ = ["Paved", "bounds", "contains", "is_empty", "members", "pave", "touching"]


@np.errstate(all="ignore")
def pave(region: Region, resolution: ArrayLike | None = None) -> Paved:
    """Inner and undecided boxes. `resolution` is, for each output, the largest width of an undecided one."""
    widths = None if resolution is None else np.minimum(np.resize(resolution, len(region.outputs)), 1e300)
    if not region.outputs:
        empty = is_empty(region)
        return Paved(np.empty((int(empty is False), 0, 2)), np.empty((int(empty is None), 0, 2)))
    paved = _paved(branches(region), widths)
    if len(region.outputs) == 1:
        paved = dataclasses.replace(paved, inner=_merged(paved.inner))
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
    hull = hull_of(np.array([extent(_survey(part, 0.02)) for part in branches(region)]))
    return hull if hull[0, 0] <= hull[0, 1] else None


@np.errstate(all="ignore")
def is_empty(region: Region) -> bool | None:
    """None where neither answer is proved."""
    tape = region.tape
    defined = [Within(slot, LOWEST, HIGHEST) for slot in region.outputs if tape.partial[slot]]
    verdict: bool | None = True
    region = region.having([*region.conditions, *defined], [])
    # Taking variables out costs more than it saves, unless there are many or it solves an equation.
    if len(variables := region.variables()) <= FEW and all(c.lo != c.hi for c in leaves(region.conditions)):
        region = region.having(with_one_turn(region).conditions, variables)
    for part in branches(region):
        if found := has_point(_survey(part, 0.1)):
            return False if region.exact else None
        verdict = None if found is None else verdict
    return verdict


def contains(region: Region, point: ArrayLike) -> bool | None:
    """None where neither answer is proved. A float stands for its shortest decimal too."""
    values = np.ravel(np.asarray(point, dtype=float))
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
    found = itertools.zip_longest(*(points_of(_survey(part, 1.0), n, rng) for part in branches(region)))
    points = [point for turn in found for point in turn if point is not None][:n]
    return rng.permutation(np.reshape(points, (len(points), len(region.outputs))))


def _survey(region: Region, linear: float) -> Survey:
    problem = Problem(region, continuity=True)
    return ChainSurvey(problem) if problem.is_chain() else Survey(problem, linear)


def _paved(parts: list[Region], widths: Floats | None) -> Paved:
    if len(parts) == 1 and is_plain(parts[0]) and len(parts[0].outputs) <= FEW:
        return Paver(Problem(parts[0], continuity=False), widths).paved()
    surveys = [_survey(part, 0.0) for part in parts]
    if len(chains := [survey for survey in surveys if isinstance(survey, ChainSurvey)]) < len(surveys):
        return projected(surveys, widths)
    tape = Tape()
    outputs = [Expr(tape, fresh(tape)) for _ in parts[0].outputs]
    union = any_of(shadow(survey, outputs) for survey in chains)
    region = Region(tape, (union,), tuple(output.slot for output in outputs))
    return Paver(Problem(region, continuity=False), widths, DEFAULT_WORK // 16).paved()


def _merged(intervals: Floats) -> Floats:
    """Intervals that do not overlap, with those that touch made one."""
    lo, hi = np.sort(intervals[:, 0], axis=0).T
    firsts = lo > np.concatenate([[np.nan], hi])[:-1]
    firsts[:1] = True
    return np.stack([lo[firsts], hi[np.roll(firsts, -1)]], axis=1)[:, None]
