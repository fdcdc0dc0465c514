"""Certified answers about a program. Each holds for every choice of its blurred numbers."""

import dataclasses
import weakref

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.program import Blurred, Program
from uvar.solvers.convex.sampling import Sampler
from uvar.solvers.convex.sandwich import Sandwich
from uvar.solvers.convex.solver import Solver

# What is known about a program lasts as long as the program does, and is never pickled.
_solvers = weakref.WeakKeyDictionary[Program, Solver]()
_sandwiches = weakref.WeakKeyDictionary[Program, Sandwich]()
_wholes = weakref.WeakKeyDictionary[Program, Program]()  # of projections


@np.errstate(all="ignore")
def solver_of(program: Program) -> Solver:
    if program not in _solvers:
        whole = _wholes.get(program)
        _solvers[program] = Solver(program, solver_of(whole) if whole else None)
    return _solvers[program]


def projected(program: Program, axes: Ints) -> Program:
    """With only some of the outputs. It shares the work on the rows."""
    part = dataclasses.replace(program, outputs=ar.picked(program.outputs, axes))
    _wholes[part] = _wholes.get(program, program)
    return part


@np.errstate(all="ignore")
def support(program: Program, directions: Floats, errors: Floats | float = 0.0) -> Floats:
    """An upper bound along each direction: inf if none is proved, and -inf if the set is proved empty."""
    found = solver_of(program).support(sparse.csr_array(directions + 1j * errors))
    return np.full(len(directions), -np.inf) if found is None else found


@np.errstate(all="ignore")
def bounds(program: Program) -> Floats | None:
    """A lower and an upper bound on each output, or None if the set is proved empty."""
    axes = sparse.eye_array(program.dimension, format="csr")
    found = solver_of(program).support(sparse.vstack([-axes, axes], format="csr"))
    if found is None:
        return None
    ends = np.column_stack([0.0 - found[: program.dimension], found[program.dimension :]])
    return None if (ends[:, 0] > ends[:, 1]).any() else ends


@np.errstate(all="ignore")
def extremes(program: Program, directions: Floats) -> Floats:
    """The solver's farthest point along each direction, or NaN. It may lie a little outside the set."""
    limits, points = (solver := solver_of(program)).farthest(directions)
    return np.where(
        (np.isnan(points).any(axis=1) | (limits == -np.inf))[:, None], np.nan, solver.outputs_at(points)
    )


@np.errstate(all="ignore")
def is_empty(program: Program) -> bool | None:
    """True with a checked certificate, False with a proved member, and otherwise None."""
    solver = solver_of(program)
    if not solver.constraints.is_plainly_empty and solver.has_member():
        return False if program.exact else None
    return solver.is_refuted or None


@np.errstate(all="ignore")
def contains(program: Program, point: Floats) -> bool | None:
    """True or False only where proved. The point's floats stand for their shortest decimals too."""
    given, solver = Blurred.of(point), solver_of(program)
    if not np.isfinite(given.value).all():
        return False
    outputs = solver.outputs
    plain = (np.diff(outputs.indptr) == 1).all() and (outputs.data == 1).all()
    if plain and np.array_equal(np.sort(outputs.indices), np.arange(program.variables)):
        z = ar.part(ar.plus(given, ar.negated(solver.offset)), np.argsort(outputs.indices))
        passes, fails = solver.constraints.verdicts(Blurred(z.value[None], z.error[None]))
        return False if fails[0] else True if passes[0] and program.exact else None
    if (known := _sandwiches.setdefault(program, Sandwich(solver)).contains(given)) is not None:
        return known
    lo, hi = ar.joined(program.lo, given), ar.joined(program.hi, given)
    rows, centres = ar.stacked(program.rows, program.outputs), np.full(len(lo.value), np.nan)
    empty = is_empty(dataclasses.replace(program, rows=rows, lo=lo, hi=hi, centres=centres))
    return None if empty is None else not empty


@np.errstate(all="ignore")
def members(program: Program, n: int, rng: np.random.Generator) -> Floats:
    """`n` points, each within rounding of a proved member; or none, if no member can be proved."""
    if not program.exact or (solver := solver_of(program)).is_refuted:
        return np.zeros((0, program.dimension))
    return solver.outputs_at(Sampler(solver.location()).members(n, rng))
