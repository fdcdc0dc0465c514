"""The forms over one box as sparse linear programs: one that holds the region there, and one inside it."""

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.interval.rounding import EPS, TINY
from uvar.solvers.convex import queries as convex
from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.paving.forms import MAY, MUST, NEEDED, OFFSET, OPEN, SLOPES, States
from uvar.solvers.paving.paved import widths_of
from uvar.solvers.paving.problem import Problem

_INSET = 1e-4  # of a row's range, so that the solver's tolerance does not take a point outside


class Relaxation:
    def __init__(self, problem: Problem, box: Floats, states: States) -> None:
        batch, _ = problem.examine(box[None], np.minimum(states[None], OPEN), narrowing=False)
        listed, forms = np.flatnonzero(states >= OPEN), batch.forms[0]
        at, first, count = problem.leaves.places[listed].T
        rows = np.arange(len(listed)).repeat(count)
        along = np.arange(len(rows)) - (np.cumsum(count) - count)[rows]
        entries = forms[at[rows] + SLOPES + along], (rows, problem.leaves.axes[first[rows] + along])
        self._slopes = sparse.csr_array(entries, shape=(len(listed), problem.size))
        self._slopes.eliminate_zeros()
        self._box, self._must = box, forms[at[:, None] + MUST + [0, 1]]
        self._may = np.where(
            states[listed, None] == NEEDED, forms[at[:, None] + MAY + [0, 1]], [-np.inf, np.inf]
        )
        # How much the forms' offsets widen the leaves that have any, on average.
        offsets = widths_of(forms[at[:, None] + OFFSET + [0, 1]])
        shares = np.nan_to_num(
            offsets / np.minimum(widths_of(self._may), abs(self._slopes) @ widths_of(box)), nan=1
        )
        self.blur = float(np.minimum(shares[shares > 1e-6], 1).mean()) if (shares > 1e-6).any() else 0.0
        self._error = (count + 2) * EPS

    def bounds(self, axes: Ints) -> Floats | None:
        return convex.bounds(self._program(self._may, axes))

    def support(self, directions: Floats) -> Floats:
        """Upper bounds along directions of the leading axes."""
        return convex.support(self._program(self._may, np.arange(directions.shape[1])), directions)

    def extremes(self, directions: Floats, sure: bool) -> tuple[Floats, Flags]:
        """Points that are far along directions of the leading axes, and which are proved members.

        If `sure`, they are sought where the leaves must hold, and otherwise where they may.
        """
        inset = _INSET * np.nan_to_num(abs(self._slopes) @ widths_of(self._box), posinf=0)
        inset = np.minimum(inset, 0.1 * widths_of(self._must))
        limits = np.where(sure & (inset[:, None] >= 0), self._must + inset[:, None] * [1, -1], self._may)
        padded = np.pad(directions, [(0, 0), (0, len(self._box) - directions.shape[1])])
        points = convex.extremes(self._program(limits, np.arange(len(self._box))), padded)
        points = np.clip(points[np.isfinite(points).all(axis=1)], *self._box.T)
        values, error = (
            (self._slopes @ points.T).T,
            (abs(self._slopes) @ np.abs(points.T)).T * self._error + TINY,
        )
        return points, ((self._must[:, 0] <= values - error) & (values + error <= self._must[:, 1])).all(
            axis=1
        )

    def _program(self, limits: Floats, outputs: Ints) -> Program:
        eye = sparse.eye_array(len(self._box), format="csr")
        rows, (lo, hi) = (
            sparse.vstack([self._slopes, eye], format="csr"),
            np.concatenate([limits, self._box]).T,
        )
        no_balls = _affine(eye[:0]), np.zeros(1, np.int64)
        return Program(
            _affine(rows), _exact(lo), _exact(hi), np.full(len(lo), np.nan), *no_balls, _affine(eye[outputs])
        )


def _exact(values: Floats) -> Blurred:
    return Blurred(values.copy(), np.zeros(len(values)))


def _affine(matrix: sparse.csr_array) -> Affine:
    return Affine(matrix, np.zeros(matrix.nnz), _exact(np.zeros(matrix.shape[0])))
