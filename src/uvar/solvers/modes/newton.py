"""Levenberg and Marquardt's method, with geodesic acceleration, and Newton's where the cost calls for it."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from uvar.compiled import Floats
from uvar.solvers.modes.terms import EPSILON, Cost, Model
from uvar.solvers.scaling.matrices import Matrix, Solver, definite_solver, stretched

_LEAST, _LEAST_SPARSE, _MOST = 1e-28, 1e-15, 1e30  # dampings
_FLAT = 1e-13  # a direction with less than this share of the steepest slope has only rounding in it
_PROBE, _SWERVE = 0.1, 0.75  # the share of a step that measures its bend, and the most that it may bend
_SLOW = 25  # steps after which a sum of squares gets second derivatives too
_REFUSALS, _TINY = 30, 1e-300


def descend(cost: Cost, z: Floats, steps: int, enough: float = 0.0) -> tuple[Floats, bool]:
    """A local minimum, and whether it was reached. It will do once a full step gains less than `enough`."""
    model, sizes, damping, last = cost.model, np.zeros(len(z)), 1e-3, math.inf
    terms = cost.terms(values := model.values(z))
    for count in range(steps):
        is_curved = not cost.is_squares or (count > _SLOW and last < 1e-5 * terms.sum())
        local = _Local(cost, z, values, sizes, is_curved)
        sizes, growth = local.sizes / 2, 2.0
        if not any(local.gradient.tolist()):
            return z, bool(np.isfinite(terms.sum()))
        while True:
            step, gain = local.step(damping)
            if step is not None:
                own = cost.terms(moved := model.values(z + step))
                if (saving := float((terms - own).sum())) > 1e-4 * gain - local.error:
                    break
            if gain < local.error or damping > _MOST or (cost.refusals > _REFUSALS and not cost.mu):
                return z, local.is_least(enough)
            damping, growth = max(damping * growth, min(local.weakest, 1e3 * damping**0.5)), growth * 2
        z, values, terms = z + step, moved, own
        if gain < enough and local.step(local.least)[1] < enough:
            if damping <= local.weakest or growth > 2:
                return z, True
            damping = local.least  # one full step doubles the digits
        elif gain < local.error:
            is_gaining = 1e-6 * local.error < gain < 0.8 * last
            if damping <= local.weakest and not is_gaining:
                return z, True
            if growth > 2:  # a longer step has failed
                return z, local.is_least(enough)
            damping /= 1e3
        else:
            damping *= max(0.2, 1 - (2 * min(saving / gain, 1) - 1) ** 3)
        damping, last = max(damping, local.least), gain
    return z, False


def spread(model: Model, z: Floats) -> Floats | None:
    """A square root of the inverse of the cost's Hessian, if that is positive definite."""
    local = _Local(Cost(model), z, model.values(z), np.zeros(len(z)), True)
    axes, matrix = (own.toarray() if sparse.issparse(own) else own for own in (local.axes, local.matrices[0]))
    factor, failed = lapack.dpotrf(matrix)
    if failed or axes.shape[1] < len(z) or not (np.isfinite(factor).all() and local.sizes.all()):
        return None
    return np.asarray(axes @ lapack.dtrtri(factor)[0])


class _Local:
    """A cost's quadratic model at a point, on axes along which its curvature is at most about 1."""

    def __init__(self, cost: Cost, z: Floats, values: Floats, sizes: Floats, is_curved: bool) -> None:
        self.model, self.z, self.values = cost.model, z, values
        jacobian, (slopes, bends, ties, error) = self.model.jacobian(z), cost.expansion(values)
        moves, pulls = abs(jacobian).dot(abs(z)), abs(slopes)
        self.error = error + 4 * EPSILON * float(pulls.dot(moves + np.sign(moves) * abs(values)))
        hessian = self.model.hessian(z, slopes) if is_curved else None
        self.weights = spans = bends
        extra: Any = 0
        if not cost.is_squares:
            # A term that does not bend has a natural length too: that over which it changes by 1.
            self.weights, extra = abs(bends), 0 if hessian is None else abs(hessian.diagonal())
            spans = np.where(bends != 0, self.weights, slopes**2)
        self.sizes = np.maximum(sizes, np.sqrt((jacobian * jacobian).T.dot(spans) + extra))
        units, is_dense = np.sign(self.sizes) / (self.sizes + _TINY), isinstance(jacobian, np.ndarray)
        self.axes: Matrix
        if is_dense:
            # On the principal axes, the normal equations lose none of the digits that squaring would.
            rows = jacobian * units
            turn = lapack.dsyev((rows.T * spans).dot(rows))[1]
            self.rows, self.axes, self.least = turn.T.dot(rows.T).T, units[:, None] * turn, _LEAST
            lengths = spans.dot(self.rows * self.rows)
            lengths = (lengths if cost.is_squares else lengths + (extra * units**2).dot(turn**2)).tolist()
            if min(lengths) <= (flat := _FLAT**2 * max(lengths)):
                kept = np.greater(lengths, flat)
                self.rows, self.axes = self.rows[:, kept], self.axes[:, kept]
        else:
            self.rows, self.least = stretched(jacobian, np.ones(len(values)), units), _LEAST_SPARSE
            self.axes = sparse.diags_array(units, format="csr")
        self.gradient, self.pulled = self.rows.T.dot(slopes), stretched(self.rows, self.weights).T
        self.matrices = [self.pulled.dot(self.rows)]
        if hessian is not None:
            exact = self.matrices[0] if cost.is_squares else self.rows.T @ stretched(self.rows, bends)
            for first, second, twists in ties:
                tie = self.rows[first].T @ stretched(self.rows[second], twists)
                exact = exact + tie + tie.T
            self.matrices.insert(0, exact + self.axes.T @ hessian @ self.axes)
        self.weakest = self.least  # a damping that holds nothing back
        if is_dense:
            self.weakest = max(1e-2 * min([1, *map(abs, self.matrices[0].diagonal().tolist())]), self.least)

    def is_least(self, enough: float) -> bool:
        return self.step(self.least)[1] < max(1e3 * self.error, enough, 1e-9)

    def step(self, damping: float) -> tuple[Floats | None, float]:
        """A step, unless the rows bend too much along it, and what it should gain."""
        for matrix in self.matrices:
            if solve := definite_solver(matrix, damping):
                velocity = -solve(self.gradient)
                length = float(velocity.dot(velocity))
                gain = (damping * length - float(self.gradient.dot(velocity))) / 2
                if gain > 1e6 * self.error and matrix is self.matrices[-1]:
                    return self._bent(solve, velocity, length), gain
                return self.axes.dot(velocity), gain
        return None, math.inf

    def _bent(self, solve: Solver, velocity: Floats, length: float) -> Floats | None:
        probe = _PROBE * velocity
        bend = self.model.values(self.z + self.axes.dot(probe)) - self.values - self.rows.dot(probe)
        if not math.isfinite(bend.dot(bend)):
            bend[self.weights == 0] = 0
        swerve = solve(self.pulled.dot(bend)) / _PROBE**2  # half of the acceleration
        if 4 * swerve.dot(swerve) <= _SWERVE**2 * length:
            return np.asarray(self.axes.dot(velocity - swerve))
        return None
