"""Survey a long, sparse region, such as a trajectory. Propagation takes the place of splitting.

On a tree of scalars that loses nothing. Round a loop, such as the two halves of a vector state make,
boxes forget how values are linked, so linear programs on the forms tighten them.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from uvar.compiled import Flags, Floats, Ints, address
from uvar.solvers.paving.examining import Batch, examine
from uvar.solvers.paving.forms import States
from uvar.solvers.paving.paved import middles_of, scale_of, widths_of
from uvar.solvers.paving.problem import DEFAULT_WORK, Problem
from uvar.solvers.paving.propagation import SLICES, Graph, propagate
from uvar.solvers.paving.relaxation import Relaxation
from uvar.solvers.paving.survey import Found, Survey

_MOST_SHRINKS = 6
_MOST_PROGRAMMED = 1_000_000  # the variables of a linear program, times those that it is asked to bound


class ChainSurvey(Survey):
    batch = 1

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, linear=1.0)
        users, axes, count = problem.users, problem.leaves.axes, len(problem.groups.table)
        # Propagation cannot choose between the parts of an "or", but a narrow output often does.
        choices = problem.outputs <= 3 and not self.needed.all()
        self.splittable = problem.hubs | (np.arange(problem.size) < problem.outputs * choices)
        newest = np.zeros(count, np.int64)  # variables are made in the order of the graph
        np.maximum.at(newest, users, np.array(problem.slots)[axes])
        starts = np.cumsum([0, *np.bincount(axes, minlength=problem.size)])
        order, stale = np.argsort(newest, kind="stable"), np.empty(count, dtype=bool)
        routine = address(
            examine, problem.leaves, problem.groups, problem.bench(), self._slices(), 0, 0, 0, True
        )
        self._graph = Graph(order, starts, users[np.argsort(axes, kind="stable")], stale, float(routine))
        nodes = count + problem.size
        links = sparse.coo_array((np.ones(len(axes)), (users, count + axes)), shape=(nodes, nodes))
        self._loops = len(axes) > nodes - csgraph.connected_components(links, directed=False)[0]

    def start(self) -> Found:
        return self.tightened(super().start())

    def tightened(self, found: Found) -> Found:
        """One box or none, narrowed by linear programs: first where that improves the forms, then outputs."""
        problem = self.problem
        curved, outputs = (
            np.unique(problem.leaves.axes[problem.leaves.curved]),
            np.arange(max(1, problem.outputs)),
        )
        kept = 0.0  # of the widths, by the last pass
        for turn in range(4 * self._loops):
            if not len(found) or found.inside[0]:
                break
            box = found.boxes[0]
            relaxation = Relaxation(problem, box, found.states[0])
            last = (
                turn == 3
                or kept > 0.8
                or relaxation.blur < 0.1
                or not 0 < len(curved) * problem.size <= _MOST_PROGRAMMED
            )
            if len(axes := outputs if last else curved) * problem.size > 4 * _MOST_PROGRAMMED:
                break
            if (ends := relaxation.bounds(axes)) is None:
                return found[:0]
            kept = float(np.mean(np.nan_to_num(widths_of(ends) / widths_of(box[axes]), nan=1)))
            box[axes] = np.clip(ends, box[axes, :1], box[axes, 1:])
            self.charge(len(axes) * problem.size * 500)
            found = self.look(found.boxes, found.states, found.owners)
            if last:
                break
        return found

    def look(self, boxes: Floats, states: States, owners: Ints, goal: Floats | None = None) -> Found:
        left = np.array(
            [self._propagated(*pair, pinning=False) for pair in zip(boxes, states, strict=True)], bool
        )
        return super().look(boxes[left], states[left], owners[left], goal)

    def prove(self, found: Found, guesses: Floats, cells: Floats | None = None) -> tuple[Flags, Floats]:
        better = [self._guess(*row) for row in zip(found.boxes, found.states, guesses, strict=True)]
        return super().prove(found, np.array(better), cells)

    def far_points(self, box: Floats, states: States, directions: Floats) -> tuple[Floats, bool]:
        """Points that lie far along directions of the outputs, and whether their hull is proved inside.

        Forms over a wide box may leave no room, so a smaller and smaller one follows the points.
        """
        trusted, points = box, np.empty((0, len(box)))
        for turn in range(_MOST_SHRINKS):
            relaxation = Relaxation(self.problem, trusted, states)
            found, proved = relaxation.extremes(directions, sure=True)
            self.charge(self.problem.size * (25_000 + 2_000 * len(directions)))
            if proved.any():
                return found[proved], True
            if not self._loops and not turn:
                ends = np.linspace(box[0, 0], box[0, 1], 21)[[1, -2]]
                points = np.array([self._dived(box, states, end) for end in ends])
                lo, hi = points.min(axis=0), points.max(axis=0)
            elif len(
                found := found if len(found) else relaxation.extremes(directions[[0, -1]], sure=False)[0]
            ):
                points = found
                lo = hi = points.mean(axis=0)
            else:
                break
            reach = widths_of(trusted) * (0.25 if lo is hi else 0.05)
            trusted = np.clip(np.stack([lo - reach, hi + reach], axis=1), box[:, :1], box[:, 1:])
        return points, False

    def _guess(self, box: Floats, states: States, guess: Floats) -> Floats:
        """A whole point that is likely to do, and that leans the way the outputs' guess does."""
        if self._loops:
            leading = box[: max(1, self.problem.outputs)]
            widths = scale_of(leading)
            lean = np.clip((guess[: len(leading)] - middles_of(leading)) / widths, -0.5, 0.5)
            points, _ = self.far_points(box, states, np.outer([1, -1], (lean + 1e-3) / widths))
            if len(points):
                return np.asarray(points[-1] + (0.5 + np.abs(lean).max()) * (points[0] - points[-1]))
        return self._dived(box, states, guess[0])

    def _dived(self, box: Floats, states: States, first: float) -> Floats:
        """Fix the first variable, and then each other in turn."""
        box = box.copy()
        box[0] = first if np.isfinite(first) else box[0]
        self._propagated(box, states, pinning=True)
        return middles_of(box)

    def _propagated(self, box: Floats, states: States, pinning: bool) -> bool:
        problem = self.problem
        self._graph.stale[:] = True
        pins = np.argsort(problem.slots)[: problem.size * pinning]
        tables = problem.leaves, problem.groups, problem.bench(), self._slices(), self._graph
        left, work = propagate(*tables, box, states, pins, DEFAULT_WORK // 2)
        self.charge(2 * work + 100_000)
        return left

    def _slices(self) -> Batch:
        states = np.empty((SLICES, len(self.problem.conditions)), np.int8)
        return self.problem.batch(np.empty((SLICES, self.problem.size, 2)), states)
