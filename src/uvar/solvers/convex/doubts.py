"""Bounds on a program in which a few groups of rows, out of many, need not hold.

A bound rests on few groups. Proved with those alone, it stands whichever others fail. So only those few are
left out in turn.
"""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.maxima import binding
from uvar.solvers.convex.program import Program
from uvar.solvers.convex.solver import Solver

MAX_AXES = 16
MAX_SOLVES = 500
MAX_WORK = 2_000_000  # solves times variables


class Doubted(NamedTuple):
    """A group may fail if every budget that it is in has room. One that is in none always holds."""

    program: Program
    row_groups: Ints
    ball_groups: Ints
    members: Flags  # [budget, group]
    budgets: Ints

    def without(self, failed: Flags) -> tuple[Program, Ints]:
        """The program that is left, and the group of each of its rows, with those of the balls last."""
        whole, rows = self.program, np.flatnonzero(~failed[self.row_groups])
        sizes, in_balls = np.diff(whole.ball_starts), self.ball_groups[ar.owners(whole.ball_starts)]
        program = dataclasses.replace(
            whole,
            rows=ar.picked(whole.rows, rows),
            lo=ar.part(whole.lo, rows),
            hi=ar.part(whole.hi, rows),
            centres=whole.centres[rows],
            balls=ar.picked(whole.balls, np.flatnonzero(~failed[in_balls])),
            ball_starts=np.append(0, np.cumsum(sizes[~failed[self.ball_groups]])),
        )
        return program, np.concatenate([self.row_groups[rows], in_balls[~failed[in_balls]]])


@np.errstate(all="ignore")
def reaches(doubted: Doubted) -> Floats | None:
    """Upper bounds on minus each output and then on each output, or None if that is too much work."""
    members, dimension = doubted.members, doubted.program.dimension
    if not 0 < dimension <= MAX_AXES:
        return None
    directions = sparse.csr_array(np.vstack([-np.eye(dimension), np.eye(dimension)]))
    most = min(MAX_SOLVES, MAX_WORK // max(1, doubted.program.variables))
    best, seen = np.full(2 * dimension, -np.inf), {frozenset[int]()}
    # Breadth first, so that a search that is too large shows it early.
    queue = collections.deque[tuple[frozenset[int], Solver | None]]([(frozenset(), None)])
    while queue:
        gone, inner = queue.popleft()
        failed = np.isin(np.arange(members.shape[1]), [*gone])
        is_full = members[:, failed].sum(axis=1) >= doubted.budgets
        spare = members.any(axis=0) & ~members[is_full].any(axis=0) & ~failed
        program, groups = doubted.without(failed)
        solver = Solver(program, inner=inner)
        if spare.any():
            inner = None if solver.is_refuted else solver
            for rows in _guesses(solver, directions):
                needed = np.isin(np.arange(len(spare)), groups[rows])
                solver = Solver(doubted.without(failed | (spare & ~needed))[0], inner=inner)
                if inner or solver.is_refuted:
                    break
            new = {gone | {k} for k in np.flatnonzero(needed & spare).tolist()} - seen
            queue += [(own, inner) for own in sorted(new, key=sorted)]
            seen |= new
            if len(seen) > most:
                return None
        if (found := solver.support(directions)) is not None:
            best = np.maximum(best, found)
    return best


def _guesses(solver: Solver, directions: sparse.csr_array) -> list[Ints]:
    """Ever wider guesses at the rows that give the bounds, or that leave no point."""
    if solver.constraints.is_plainly_empty:
        return [solver.constraints.plain_conflict()]
    location = solver.location()
    if location.refutation is None:
        return [binding(location.frame, ar.product(directions, solver.outputs))]
    # Beside a wild reading, the multipliers of those that contradict it may be as small as noise.
    sizes = np.abs(location.refutation)
    return [np.flatnonzero(sizes >= share * sizes.max()) for share in (1e-6, 1e-8, 1e-10, 0)]
