"""Certified answers about a program. Each holds for every choice of its blurred numbers."""

import dataclasses

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.constraints import Constraints
from uvar.solvers.convex.locating import locate
from uvar.solvers.convex.maxima import maxima
from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.convex.sampling import Sampler


@np.errstate(all="ignore")
def support(program: Program, directions: Floats) -> Floats:
    """An upper bound along each direction: inf if none is proved, and -inf if the set is proved empty."""
    found = _support(program, sparse.csr_array(np.asarray(directions, float)))
    return np.full(len(directions), -np.inf) if found is None else found


@np.errstate(all="ignore")
def bounds(program: Program) -> Floats | None:
    """A lower and an upper bound on each output, or None if the set is proved empty."""
    axes = sparse.eye_array(program.dimension, format="csr")
    found = _support(program, sparse.vstack([-axes, axes], format="csr"))
    if found is None:
        return None
    ends = np.column_stack([0.0 - found[: program.dimension], found[program.dimension :]])
    return None if (ends[:, 0] > ends[:, 1]).any() else ends


def _support(program: Program, directions: sparse.csr_array) -> Floats | None:
    constraints, costs = Constraints(program), ar.product(directions, ar.packed(program.outputs))
    if constraints.plain_conflict() is not None:
        return None
    if constraints.uncoupled():
        found = constraints.uncoupled_support(costs)
    else:
        location = locate(constraints)
        if location.conflict is not None:
            return None
        found = constraints.box_support(costs)
        if len(moving := np.flatnonzero(np.diff(costs.indptr))):
            found[moving] = np.minimum(found[moving], maxima(location.frame, costs[moving]))
    return ar.upper(ar.plus(ar.exactly(found), ar.applied(directions, program.outputs.offset)))


@np.errstate(all="ignore")
def extremes(program: Program, directions: Floats) -> Floats:
    """The solver's farthest point along each direction, or NaN. It may lie a little outside the set."""
    costs = ar.product(sparse.csr_array(np.asarray(directions, float)), ar.packed(program.outputs))
    location = locate(Constraints(program))
    if location.conflict is not None or not len(directions):
        return np.full((len(directions), program.dimension), np.nan)
    points = np.full((len(directions), program.variables), np.nan)
    if program.variables:
        maxima(location.frame, costs, points)
    return np.where(np.isnan(points).any(axis=1)[:, None], np.nan, _outputs(program, points))


@np.errstate(all="ignore")
def is_empty(program: Program) -> bool | None:
    """True with a checked certificate, False with a proved member, and otherwise None."""
    constraints = Constraints(program)
    if constraints.plain_conflict() is not None:
        return True
    middle = np.where(
        np.isinf(constraints.box_hi - constraints.box_lo), 0, constraints.box_lo / 2 + constraints.box_hi / 2
    )
    guess = np.clip(middle, constraints.box_lo, constraints.box_hi)
    if not constraints.verdicts(ar.exactly(guess[None]))[0][0]:
        location = locate(constraints)
        if location.conflict is not None:
            return True
        if not len(Sampler(location).member()):
            return None
    return False if program.exact else None


@np.errstate(all="ignore")
def refutation(program: Program) -> tuple[Ints, Ints] | None:
    """Some rows and balls that are proved not to hold together, if there are any."""
    constraints = Constraints(program)
    rows = locate(constraints).conflict
    if rows is None:
        return None
    linear = rows < constraints.linear
    return rows[linear], np.unique(constraints.ball_of[rows[~linear] - constraints.linear])


@np.errstate(all="ignore")
def contains(program: Program, point: Floats) -> bool | None:
    """True or False only where proved. The point's floats stand for their shortest decimals too."""
    given, outputs = Blurred.of(point), ar.packed(program.outputs)
    if not np.isfinite(given.value).all():
        return False
    plain = (np.diff(outputs.indptr) == 1).all() and (outputs.data == 1).all()
    if plain and np.array_equal(np.sort(outputs.indices), np.arange(program.variables)):
        z = ar.part(ar.plus(given, ar.negated(program.outputs.offset)), np.argsort(outputs.indices))
        passes, fails = Constraints(program).verdicts(Blurred(z.value[None], z.error[None]))
        return False if fails[0] else True if passes[0] and program.exact else None
    matrix = sparse.vstack([ar.packed(program.rows), outputs], format="csr")
    rows = Affine(ar.values(matrix), matrix.data.imag, ar.joined(program.rows.offset, program.outputs.offset))
    lo, hi = ar.joined(program.lo, given), ar.joined(program.hi, given)
    centres = np.full(len(lo.value), np.nan)
    empty = is_empty(dataclasses.replace(program, rows=rows, lo=lo, hi=hi, centres=centres))
    return None if empty is None else not empty


@np.errstate(all="ignore")
def members(program: Program, n: int, rng: np.random.Generator) -> Floats:
    """`n` points, each within rounding of a proved member; or none, if no member can be proved."""
    location = locate(Constraints(program))
    if location.conflict is not None or not program.exact:
        return np.zeros((0, program.dimension))
    return _outputs(program, Sampler(location).members(n, rng))


def _outputs(program: Program, points: Floats) -> Floats:
    return np.asarray((program.outputs.matrix @ points.T).T + program.outputs.offset.value)
