"""Proved members of a set and proved planes around it, which settle most points with no solver."""

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import exactly
from uvar.solvers.convex.program import Blurred
from uvar.solvers.convex.solver import Solver
from uvar.solvers.convex.squares import Squares, product

_PATIENCE = 4  # unsettled points, for each round of learning
_BUDGET = 3000  # a small program learns more directions from each such point: this over its entries
_MAX_DIRECTIONS = 4000


class Sandwich:
    """The set holds the hull of the solver's origin + `points`, and has directions @ x <= limits."""

    def __init__(self, solver: Solver) -> None:
        self._solver, nothing = solver, np.zeros((0, solver.outputs.shape[0]))
        self.points, self.planes = exactly(nothing), (nothing, np.zeros(0))
        self._unsettled: list[Floats] = []

    def learn(self, directions: Floats) -> None:
        """Add the plane across each direction, and a member near it."""
        limits, farthest = self._solver.farthest(directions)
        bounded = np.isfinite(limits)
        self.planes = (
            np.vstack([self.planes[0], directions[bounded]]),
            np.append(self.planes[1], limits[bounded]),
        )
        farthest = farthest[bounded & np.isfinite(farthest).all(axis=1)]
        self.points = ar.joined(self.points, self._solver.members_near(farthest))

    def contains(self, point: Blurred) -> bool | None:
        """True or False only where proved. The points that it cannot settle tell it where to learn."""
        (directions, limits), members = self.planes, self.points
        heights = product(exactly(directions), Blurred(point.value[:, None], point.error[:, None]))
        if (
            ar.lower(Blurred(heights.value, heights.error + ar.UNDERFLOW * len(point.value)))[:, 0] > limits
        ).any():
            return False
        inside, away = False, np.zeros(len(point.value))
        if len(members.value):
            inside, away = _in_hull(members, ar.plus(point, ar.negated(self._solver.origin)))
        if inside:
            return True
        self._unsettled.append(away)
        if len(self._unsettled) >= _PATIENCE:
            wanted, self._unsettled = np.array(self._unsettled), []
            if len(limits) < _MAX_DIRECTIONS:
                self._learn_around(wanted)
        return None

    def _learn_around(self, wanted: Floats) -> None:
        members, size = self.points.value, wanted.shape[1]
        if not len(self.planes[1]):
            return self.learn(np.vstack([np.eye(size), -np.eye(size)]))
        wanted = wanted[np.isfinite(wanted).all(axis=1) & wanted.any(axis=1)]
        if len(members) and len(wanted):
            copies, units = _BUDGET // (200 + self._solver.constraints.matrix.nnz), _units(members)
            nudges = np.random.default_rng(len(members)).normal(size=(copies, *wanted.shape)) / units / size
            self.learn(np.vstack([wanted, *(wanted + nudges * np.abs(wanted * units).max(axis=1)[:, None])]))


def _units(points: Floats) -> Floats:
    return ar.power_of_two(np.ptp(points, axis=0))


def _in_hull(members: Blurred, point: Blurred) -> tuple[bool, Floats]:
    """Whether a simplex of members is proved to hold the point, or else a direction that parts them."""
    from scipy.optimize import nnls

    units, size = _units(members.value), len(point.value)
    offsets = ar.rescaled(ar.plus(members, ar.negated(point)), 1 / units)
    rows = np.column_stack([offsets.value, np.ones(len(offsets.value))])
    target = np.eye(size + 1)[size]
    try:
        weights, distance = nnls(rows.T, target)
    except (RuntimeError, ValueError):  # out of steps, or overflow
        return False, np.zeros(size)
    if distance > 1e-10:
        away = -weights @ offsets.value
        return False, away / np.abs(away).max() / units * units.min()
    if len(corners := np.flatnonzero(weights)) != size + 1:
        return False, np.zeros(size)
    simplex = Squares(
        Blurred(rows[None, corners], np.pad(offsets.error[None, corners], [(0, 0), (0, 0), (0, 1)]))
    )
    return bool((ar.lower(simplex.weights(exactly(target[:, None]))) >= 0).all()), np.zeros(size)
