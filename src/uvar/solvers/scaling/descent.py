"""A local minimum of a sum of costs, each of the largest of some smooth rows.

This is a primal-dual barrier method with exact second derivatives. Rows form groups, and each group has a
ceiling above all its rows. An owner's ceiling is its scale. A hard row is a group too, whose ceiling costs
a penalty that grows until the row holds. Any point therefore has a barrier value, and may be a start.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.scaling.costs import Costs
from uvar.solvers.scaling.matrices import Matrix, Solver, definite_solver, stretched
from uvar.solvers.scaling.units import DOMAIN, EQUATION, ROUNDING

_FINEST = 1e-10  # the last barrier weight, which is about the error of the answer
_DENSE = 120  # unknowns up to which dense algebra is faster
_STEPS, _ALL_STEPS = 60, 600  # for each barrier weight, and for all
_FIRST_PENALTY, _LAST_PENALTY = 10.0, 1e9


class Rows(Protocol):
    """Smooth functions of a point, whose sizes are about 1. Corners may be rounded off over a `blur`."""

    def values(self, z: Floats, blur: float) -> Floats: ...

    def slopes(self, z: Floats, blur: float) -> tuple[Matrix, Callable[[Floats], Matrix]]:
        """The Jacobian, and a function from weights to the Hessian of the rows' weighted sum."""


class _State(NamedTuple):
    z: Floats
    values: Floats
    ceilings: Floats
    slacks: Floats
    merit: float


class _Newton(NamedTuple):
    jacobian: Matrix
    weights: Floats
    solve: Solver
    step: Floats


class Descent:
    """The path from a start to a minimum. `z` is the latest point, and `mu` the barrier weight."""

    def __init__(
        self, rows: Rows, owners: Ints, costs: Costs, start: Floats, units: Floats, mu: float | None = None
    ) -> None:
        self._rows, self._costs, self._units, self.z = rows, costs, units, start
        self._owners, owned = np.unique(owners[owners >= 0], return_inverse=True)
        scaled, hard = len(self._owners), np.flatnonzero(owners < 0)
        groups = np.empty(len(owners), dtype=np.int64)
        groups[owners >= 0], groups[hard] = owned, scaled + np.arange(len(hard))
        # Each group gets one more row: an owner's floor, 0 for a hard row, or the negative of an equation.
        self._groups = np.concatenate([groups, np.arange(scaled + len(hard))])
        self._source = np.concatenate([np.arange(len(owners)), np.zeros(scaled, dtype=np.int64), hard])
        self._signs = np.concatenate(
            [np.ones(len(owners)), np.zeros(scaled), -1.0 * (owners[hard] == EQUATION)]
        )
        self._floors = np.concatenate([np.zeros(len(owners)), costs.floors[self._owners], 0.0 * hard])
        self._hard, self._firm, values = hard, owners[hard] == EQUATION, self._values(start, 0.0)
        is_wall = (owners[hard] == DOMAIN) & (values[hard] < 0)
        self._penalties = np.where(is_wall, _LAST_PENALTY, _FIRST_PENALTY)
        self._counts = np.bincount(self._groups)
        self._dense = len(start) + len(self._counts) <= _DENSE
        member = sparse.csr_array((-np.ones(len(self._groups)), (np.arange(len(self._groups)), self._groups)))
        self._members = member.toarray() if self._dense else member
        self._duals: Floats | None = None
        self._previous: tuple[Floats, float] | None = None
        self._damping = 0.0 if mu else np.nan
        self._shift = self._noise = 0.0
        self._steps, self._gain, self.converged = _ALL_STEPS, np.inf, False
        tops = self._tops(values).clip(0)
        tops[:scaled] *= self._prices(tops + 1e-3)[1][:scaled]
        self.mu = mu or 0.03 * max(float(tops.mean()), 0.1)

    def path(self, until: float = 0.0) -> Iterator[Floats]:
        """The minimum for each barrier weight in turn. It ends early if the hard rows cannot be met."""
        before = np.inf
        while True:
            state = self._centre()
            yield self.z
            extra, size = len(state.values) - len(self._hard), 1 + len(self._owners)
            failures = np.maximum(state.values[self._hard], state.values[extra:])
            # A row holds strictly once it bears under half its penalty. In a flat set none does, so try once.
            close = (state.slacks[self._hard] < 2 * state.slacks[extra:]) & ~self._firm & (self.mu < 1e-4)
            if not self._steps:
                return
            if failures.max(initial=0) > 3 * max(min(self.mu, 0.1), self._noise):
                fine, penalty = float(self._penalties @ failures), self._penalties.min()
                outweighs = min(fine / (abs(state.merit - fine) + size), penalty / size) > 20
                if penalty >= _LAST_PENALTY or (outweighs and failures.sum() > 0.9 * before):
                    return
                self._penalties *= 10
                self.converged = False
                before, self.mu = failures.sum(), max(self.mu, 0.1 * fine / len(self._counts))
            elif close.any():
                self._penalties[close] *= 10
                self._firm |= close
            else:
                # Once Newton's step gains less than the weight, the barrier leaves a gap of a weight a row.
                is_fine = self.mu * len(state.values) < 1e-6 * (size + abs(state.merit))
                self.converged |= is_fine and self._gain < self.mu and not self._damping
                if self.mu <= max(last := max(until, _FINEST), self._noise):
                    return
                self._advance(self.mu / 10 if self.mu > 20 * last else last)

    def _advance(self, mu: float) -> None:
        """Lower the weight. The path ends nearly straight, so its last two points suggest the next."""
        previous, self._previous, self.mu = self._previous, (self.z, self.mu), mu
        self._damping *= mu > 1e-4
        if previous and previous[1] > self._previous[1]:
            ahead = self.z + (self.z - previous[0]) * (self._previous[1] - mu) / (
                previous[1] - self._previous[1]
            )
            self.z = ahead if self._state(ahead).merit < self._state(self.z).merit else self.z

    def _values(self, z: Floats, blur: float) -> Floats:
        return np.asarray(self._signs * self._rows.values(z, blur)[self._source] + self._floors)

    def _tops(self, values: Floats) -> Floats:
        tops = np.full(len(self._counts), -np.inf)
        np.maximum.at(tops, self._groups, values)
        return tops

    def _prices(self, ceilings: Floats) -> tuple[Floats, Floats, Floats]:
        """What each ceiling costs, with two derivatives."""
        scaled = len(self._owners)
        value, slope, bend = self._costs.expansion(ceilings[:scaled], self._owners)
        return (
            np.concatenate([value, self._penalties * ceilings[scaled:]]),
            np.concatenate([slope, self._penalties]),
            np.concatenate([bend, 0 * self._penalties]),
        )

    @property
    def _drag(self) -> float:
        """A small price on slack, or the barrier would push a variable that nothing bounds to infinity."""
        return 0.01 * min(self.mu, 1.0)

    def _state(self, z: Floats) -> _State:
        """A point with its best ceilings, found by Newton's method on the logarithm of their headroom."""
        values, groups, mu = self._values(z, self.mu), self._groups, self.mu
        tops = self._tops(values)
        gaps, drag = tops[groups] - values, self._drag * self._counts
        _, slope, bend = self._prices(tops + mu)
        room = mu / (slope + drag)
        for _ in range(30):
            if not self._costs.linear:
                _, slope, bend = self._prices(tops + room)
            inverse = 1 / (gaps + room[groups])
            push = np.bincount(groups, inverse)
            rate = room * (np.bincount(groups, inverse * inverse) / push + bend / (slope + drag))
            change = np.log(mu * push / (slope + drag)) / np.maximum(rate, 0.2)
            room = room * np.exp(np.minimum(np.maximum(change, -3), 3))
            if not np.abs(change).max() > 1e-3:
                break
        slacks = gaps + room[groups]
        merit = self._prices(tops + room)[0].sum() + (self._drag * slacks - mu * np.log(slacks)).sum()
        return _State(z, values, tops + room, slacks, float(merit))

    def _centre(self) -> _State:
        """Newton's method, for one barrier weight."""
        state, mu, size = self._state(self.z), self.mu, len(self.z)
        for _ in range(min(_STEPS, self._steps) if np.isfinite(state.merit) else 0):
            ideal, prices = mu / state.slacks, self._prices(state.ceilings)[1]
            duals = ideal if self._duals is None else np.clip(self._duals, ideal / 1e3, ideal * 1e3)
            duals *= ((prices + self._drag * self._counts) / np.bincount(self._groups, duals))[self._groups]
            jacobian, hessian = self._linearised(state, duals)
            weights, gradient = duals / state.slacks, jacobian.T @ (mu / state.slacks - self._drag)
            gradient[size:] += prices
            if (solve := self._factored(hessian + jacobian.T @ stretched(jacobian, weights))) is None:
                break
            step = -solve(gradient)
            noises = ROUNDING * (abs(jacobian) @ np.concatenate([np.abs(state.z) / self._units, 0 * prices]))
            gain, noise = -float(gradient @ step), ROUNDING * abs(state.merit) + float(duals @ noises)
            self._noise, self._gain, self._steps = float(noises.max()), gain, self._steps - 1
            self._duals = np.maximum(mu / state.slacks + weights * (jacobian @ step), duals / 10)
            if (found := self._searched(state, _Newton(jacobian, weights, solve, step), gain, noise)) is None:
                break
            state, stalled = found, found.merit >= state.merit
            self._damping /= 5
            if stalled or gain < max(noise, (1e-4 if mu <= _FINEST else 0.1) * mu):
                break
        self.z = state.z
        return state

    def _linearised(self, state: _State, duals: Floats) -> tuple[Matrix, Matrix]:
        """The rows' Jacobian and the Lagrangian's Hessian, in the variables' units and then the ceilings."""
        slopes, curvature = self._rows.slopes(state.z, self.mu)
        units, bend = self._units, self._prices(state.ceilings)[2]
        bends = curvature(np.bincount(self._source, self._signs * (duals - self._drag)).astype(float))
        slopes, bends = stretched(slopes[self._source], self._signs, units), stretched(bends, units, units)
        if self._dense:
            slopes, bends = (m.toarray() if sparse.issparse(m) else m for m in (slopes, bends))
            hessian = np.diag(np.concatenate([0 * units, bend]))
            hessian[: len(units), : len(units)] = bends
            return np.hstack([slopes, self._members]), hessian
        hessian, size = sparse.csr_array(bends), len(units) + len(bend)
        hessian.resize(size, size)
        if bend.any():
            hessian += sparse.diags_array(np.concatenate([0 * units, bend]))
        return sparse.hstack([sparse.csr_array(slopes), self._members], "csr"), hessian

    def _factored(self, matrix: Matrix) -> Solver | None:
        """A solver for the matrix, plus about the least multiple of the identity that makes it definite."""
        least = 1e-15 * np.abs(matrix.diagonal()) + 1e-30
        if np.isnan(self._damping):  # from a rough start, a full step could leap to another valley
            self._damping = 0.1 * float(matrix.diagonal()[: len(self.z)].mean())
        shift = self._damping
        for _ in range(40):
            if solve := definite_solver(matrix, least + shift):
                self._shift = shift if shift > self._damping else self._shift
                return solve
            shift = max(shift * 6, self._shift / 8 or 1e-4 * self.mu)
        return None

    def _searched(self, state: _State, newton: _Newton, gain: float, noise: float) -> _State | None:
        """A better point along the step. One that fails is first bent back, to follow curved rows."""
        (jacobian, weights, solve, whole), size = newton, len(state.z)
        step, rise = whole[:size], jacobian @ whole
        expected, length = rise - self._members @ whole[size:], 1 / max(1, np.max(rise / state.slacks) / 8)
        for _ in range(30):
            trial = self._state(state.z + length * step * self._units)
            for _ in range(3):
                if trial.merit <= state.merit - 1e-4 * length * gain + noise:
                    return trial
                if not np.isfinite(trial.merit):
                    break
                back = solve(jacobian.T @ (weights * (trial.values - state.values - length * expected)))
                bent = self._state(trial.z - back[:size] * self._units)
                if not bent.merit < trial.merit:
                    break
                trial = bent
            length *= 0.4
        return None
