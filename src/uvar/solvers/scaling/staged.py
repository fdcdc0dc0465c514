"""The least sum of scales of bounded unknowns that a long chain of equations ties together.

This is Mehrotra's interior-point method. An equation is the difference of two positive parts, which have a
price, so the problem has an interior even if only one point fits. Newton's equations keep their
multipliers, and are eliminated in order of time, as in a Kalman filter.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.scaling.skyline import Saddle
from uvar.solvers.scaling.units import ROUNDING, TOLERANCE

PRICES = (1e4, 1e7, 1e10)  # of failing an equation. A low one converges better, but may not be enough
_STEPS, _PATIENCE = 150, 60
_FINEST = 1e-9  # the last barrier weight
_GAP = 2e-3  # of the cost: with less than this to gain, a search that is slow comes to a stop


class Equations(Protocol):
    """One numbering covers the unknowns, the scales that own some of them, and the equations."""

    times: Floats
    owners: Ints  # or -1
    rows: Ints  # the equations, in the order of their values
    sizes: Floats  # of each equation's constant
    slope_places: Ints  # [equation or unknown, slope]
    bend_places: Ints  # [equation or either unknown, bend]

    def values(self, point: Floats) -> Floats: ...

    def derivatives(self, point: Floats) -> Floats:
        """The slopes and then the bends."""


class Search:
    """A search from a `point` inside its bounds. One with an owner starts in the middle, a unit from each."""

    def __init__(
        self, equations: Equations, point: Floats, bounds: Floats, units: Floats, within: bool
    ) -> None:
        self._equations, self._origin, self._within, self.point = equations, point, within, point
        rows, size, (lo, hi) = equations.rows, len(point), bounds
        self._owners = owners = np.where(hi - lo < np.inf, equations.owners, -1)
        self._reach = units[rows]
        self._units = units = np.where(np.isin(np.arange(size), rows), 0, units)

        # The inequalities G z <= h: upper and lower limits, which an owner's scale sets, and caps on those.
        sides = [np.flatnonzero(np.isfinite(end) & (units > 0)) for end in (hi, lo)]
        rooms = [
            np.abs(end - point)[own] / units[own] * (owners[own] < 0)
            for end, own in zip((hi, lo), sides, strict=True)
        ]
        self._scales = np.unique(owners[sides[0]][owners[sides[0]] >= 0])
        eye, caps = sparse.eye_array(size, format="csr"), self._scales[: size * within]
        scaling = sparse.diags_array(1.0 * (owners >= 0)).tocsr() @ eye[owners]
        self._G = sparse.vstack([(eye - scaling)[sides[0]], (-eye - scaling)[sides[1]], eye[caps]], "csr")
        self._h = np.concatenate([*rooms, np.ones(len(caps))])
        self._drag = 1.0 * np.isfinite(lo) - np.isfinite(hi)  # or a lone limit would push for ever
        self._prices = np.bincount(self._scales, minlength=size).astype(float)

        (row, column), (bent, a, b) = equations.slope_places, equations.bend_places
        number = np.zeros(size, np.int64)
        number[rows] = np.arange(len(rows))
        self._factors = np.append(
            units[column] / self._reach[number[row]], units[a] * units[b] / self._reach[number[bent]]
        )
        self._J = sparse.csr_array((np.arange(len(row)), (number[row], column)), shape=(len(rows), size))
        self._order, self._bent = self._J.data, number[bent]
        pairs = np.hstack([equations.slope_places, [a, b], [np.arange(size)] * 2])
        self._saddle = Saddle(self._G, pairs, np.argsort(equations.times, kind="stable"))
        self._convexity = 0.0

    def run(self, price: float, is_linear: bool) -> tuple[Floats, float, bool] | None:
        """The last point that met the equations, its cost, and whether the search converged there."""
        spread = max(float(np.abs(self._misfits(0 * self._origin)).mean()), 0.1)
        z, count = self._drag * spread, len(self._h)
        z[self._scales] = 0.8 if self._within else 4 * price * spread
        misfits = self._misfits(z)
        room = spread + np.hypot(spread, misfits)
        slacks = np.concatenate([self._h - self._G @ z, (room + misfits) / 2, (room - misfits) / 2])
        duals = np.append(price * spread / slacks[:count], np.full(2 * len(misfits), price))
        multipliers, damping = np.zeros(len(misfits)), np.zeros(len(z))
        found, is_held, brake, primal = None, False, 0.0, 1.0
        dz, is_noise = np.full(len(z), spread), self._equations.owners >= 0
        gather = 16 * (price > PRICES[0])
        for step in range(_STEPS if np.isfinite(spread) else 0):
            self.point, mu = self._origin + self._units * z, float(slacks @ duals) / len(slacks)
            if not step or not is_linear:
                self._linearise(multipliers)
            noise = self._noise()
            gradient = self._prices + self._J.T @ multipliers + 0.01 * min(mu, 1) * self._drag
            is_fine, left = mu < 2 * _FINEST, np.abs(misfits) - TOLERANCE
            if is_fine and is_linear:  # which is to be proved the best
                is_fine = np.abs(gradient + self._G.T @ duals[:count]).max() < 1e-4
            # The rounding of many equations may gather in one. At a low price, that may be a bargain instead.
            if (
                fits := left.clip(0).sum() <= noise.sum()
                and (left <= noise + gather * min(noise.max(), 1e-4)).all()
            ):
                found = self.point, self._cost(z), is_fine
            parts = np.subtract(*slacks[count:].reshape(2, -1))
            if not mu > 0 or (is_fine and (fits or np.abs(misfits - parts).max() < 0.01 * left.max())):
                break
            is_late = mu * count < _GAP * (1 + self._prices @ z) or step > _PATIENCE
            if not is_linear and is_late and (primal < 0.9 or is_fine):
                brake = max(3 * brake, mu)
            # A noise that is nearly free would swamp the others in rounding, so it is damped as it settles.
            settling = is_noise * 1e-6 / (np.abs(dz) + 1e-6)
            self._factor(duals / slacks, damping + (settling + brake) * (1 - self._prices))

            _, ds, dd, primal, dual = self._newton(gradient, misfits, slacks, duals, 0 * slacks)
            share = float((slacks + primal * ds) @ (duals + dual * dd)) / len(slacks) / mu
            aim = max(mu * max(share**3, 0 if is_linear else 0.9 if is_held else 0.1), _FINEST)
            targets = aim - ds * dd * (1 if is_linear else primal * dual)
            dz, ds, dd, primal, dual = self._newton(gradient, misfits, slacks, duals, targets)

            # A step is cut short where the equations bend too much, and their unknowns are then damped.
            rise, allowed = self._J @ dz, np.abs(misfits) / 2 + min(mu, 1) ** 0.5 + noise
            damping, is_held = damping / 4, False
            for _ in range(20):
                expected, actual = misfits + primal * rise, self._misfits(z + primal * dz)
                errors = np.abs(actual - expected)
                if is_linear or not (is_bad := ~(errors <= allowed)).any():
                    break
                if not is_held:
                    uses = abs(self._J).sign()
                    bends = np.fmin(errors, 1e3 * allowed) * (np.abs(multipliers) + mu)
                    bends = is_bad * bends / (uses @ (primal * dz) ** 2 + 1e-200)
                    damping = np.maximum(damping * (1 + 15 * (uses.T @ is_bad > 0)), uses.T @ bends)
                primal, dual, is_held = primal / 2, min(dual, primal / 2), True
            if not np.isfinite(actual).all():
                break
            misfits = np.where(errors <= noise, expected, actual)  # rounding must not keep it astir
            z, slacks, duals = z + primal * dz, slacks + primal * ds, duals + dual * dd
            multipliers += dual * dz[self._equations.rows]
        return found

    def _misfits(self, z: Floats) -> Floats:
        return self._equations.values(self._origin + self._units * z) / self._reach

    def _cost(self, z: Floats) -> float:
        scales, owned = np.zeros(len(z)), self._owners >= 0
        np.maximum.at(scales, self._owners[owned], np.abs(z[owned]))
        return float(scales.sum())

    def _linearise(self, multipliers: Floats) -> None:
        self._entries = self._equations.derivatives(self.point) * self._factors
        self._entries[len(self._order) :] *= multipliers[self._bent]
        self._J.data = self._entries[self._order]

    def _noise(self) -> Floats:
        """How far rounding may move each equation."""
        sizes = np.divide(np.abs(self.point), self._units, out=0 * self._units, where=self._units > 0)
        return np.asarray(4 * ROUNDING * (abs(self._J) @ sizes + self._equations.sizes / self._reach))

    def _factor(self, weights: Floats, damping: Floats) -> None:
        """Add about the least share of the bends to the diagonal that makes the step lead to a minimum."""
        rows, count, (_, a, b) = self._equations.rows, len(self._h), self._equations.bend_places
        diagonal = damping + 1e-12
        diagonal[rows] = -(1 / weights[count:]).reshape(2, -1).sum(axis=0) - 1e-13
        bends = np.abs(self._entries[len(self._order) :])
        bounds = np.bincount(a, bends, len(damping)) + np.bincount(b, bends * (a != b), len(damping))
        self._convexity *= (self._convexity > 1e-4) / 3
        while True:
            negatives = self._saddle.factor(
                weights[:count], np.append(self._entries, diagonal + self._convexity * bounds)
            )
            if negatives <= len(rows) or self._convexity > 1 or not len(bends):
                return
            self._convexity = min(max(6 * self._convexity, 1e-3), 1.001)

    def _newton(
        self, gradient: Floats, misfits: Floats, slacks: Floats, duals: Floats, targets: Floats
    ) -> tuple[Floats, Floats, Floats, float, float]:
        """The step that aims each slack times its dual at a target, and the share that each can take."""
        rows, count = self._equations.rows, len(self._h)
        right, ideal = (
            -gradient - self._G.T @ (targets[:count] / slacks[:count]),
            targets[count:] / duals[count:],
        )
        right[rows] = np.subtract(*ideal.reshape(2, -1)) - misfits
        dz = self._saddle.solve(right)
        moves, turns = self._G @ dz, np.append(dz[rows], -dz[rows])
        ds = np.append(-moves, ideal + slacks[count:] * (turns / duals[count:] - 1))
        dd = np.append((targets[:count] + duals[:count] * moves) / slacks[:count] - duals[:count], -turns)
        primal, dual = (0.995 / max(0.995, -float(rates.min())) for rates in (ds / slacks, dd / duals))
        return dz, ds, dd, primal, dual
