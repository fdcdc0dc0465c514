"""Prove that a region has a point, or that it has one above every point of a cell of its outputs.

Newton's method moves a guess until it meets the leaves that fail. Inequalities are then checked over a small
box round the guess. Equations, and bands too thin to hold the whole cell, are met somewhere in that box by
Brouwer's theorem: with x = guess + P u, the map u -> u - (value - target) takes a box of u into itself.
"""

from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.interval.rounding import EPS, TINY
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import CONTINUOUS, FALSE, OFFSET, OPEN, SLOPES, TRUE
from uvar.solvers.paving.paved import middles_of
from uvar.solvers.paving.problem import Problem


class _Plan(NamedTuple):
    """The leaves that the last step aimed at, as [guess, pivot]."""

    pivots: Ints
    thin: Flags
    steps: Floats  # P, as [guess, axis, pivot]
    reach: Floats  # the box of u


class Prover:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.work = problem, 0
        at, first, count = problem.leaves.places.T
        along = np.arange(count.max(initial=0))
        # Each leaf's slopes and axes, padded to one length with a spare axis.
        self._at, self._real = at, along < count[:, None]
        self._slopes = (at[:, None] + SLOPES + along) * self._real
        self._axes = np.where(
            self._real, problem.leaves.axes[(first[:, None] + along) * self._real], problem.size
        )
        limits = problem.leaves.limits
        self._lo, self._hi = limits[:, 1], limits[:, 2]
        self._equation = np.array([c.lo == c.hi for c in problem.conditions], dtype=bool)
        # An equation's number is somewhere in its interval. For a band, any point inside will do.
        self._target = 0.5 * self._lo + 0.5 * self._hi
        self._blur = np.where(
            self._equation, limits[:, 3] - limits[:, 0], np.where(self._lo <= self._hi, 0, np.nan)
        )

    def prove(self, cells: Floats, guesses: Floats, scales: Floats, wanted: Flags) -> tuple[Flags, Floats]:
        """Which attempts succeed, and where each one's guess ends up.

        `cells` are the ranges of the leading axes, if any. `scales` say how freely each other axis moves, and
        only `wanted` leaves are aimed at. With no cell, a proved guess is near a point.
        """
        held, n = cells.shape[1], self.problem.size
        points, proved, live = guesses.copy(), np.zeros(len(guesses), dtype=bool), np.arange(len(guesses))
        points[:, :held] = middles_of(cells)
        scales = scales * (np.arange(n) >= held)
        radii, plan, aimed = np.zeros_like(points), None, np.zeros_like(wanted)
        for turn in range(turns := 4 if held else 8):
            here = points[live]
            boxes = np.stack([here - radii, here + radii], axis=2)
            boxes = np.where(radii[..., None] > 0, np.nextafter(boxes, [-np.inf, np.inf]), boxes)
            boxes[:, :held] = cells[live]
            batch = self._examined(boxes)
            self.work += 200_000 + len(live) * (600 + 25 * self._axes.size + 60 * len(self._at))
            forms, states, failing = batch.forms, batch.states, (batch.states != TRUE) & wanted[live]
            radii = np.maximum(boxes[..., 1] - here, here - boxes[..., 0])
            if plan is not None and plan.thin.any():
                rows, columns = np.nonzero(plan.thin & self._fixed(forms, here, radii, held, plan)[:, None])
                states[rows, plan.pivots[rows, columns]] = TRUE
            self.problem.tree.settle(states, batch.verdicts)
            proved[live] = batch.verdicts == TRUE
            going = (batch.verdicts != TRUE) & failing.any(axis=1) & np.isfinite(radii).all(axis=1)
            if turn + 1 == turns or held == n or not going.any():
                break
            live, forms = live[going], forms[going]
            plan, move = self._step(
                forms, here[going], radii[going], scales[live], failing[going], aimed[live], held
            )
            aimed[live[:, None], plan.pivots] |= plan.steps.any(axis=1)
            points[live] = np.where(np.isfinite(moved := points[live] + move), moved, points[live])
            radii = np.nan_to_num(_times(np.abs(plan.steps), plan.reach) * (1 + 1e-12))
        return proved, points

    def is_close(self, points: Floats) -> Flags:
        """Whether proved guesses are right to rounding. After a wild step, a proof may be for a wide box."""
        batch = self._examined(points[..., None] + 16 * EPS * np.abs(points[..., None]) * [-1, 1])
        self.problem.tree.settle(batch.states, batch.verdicts)
        return np.asarray(batch.verdicts != FALSE)

    def _examined(self, boxes: Floats) -> Batch:
        batch, work = self.problem.examine(boxes, np.full((len(boxes), len(self._at)), OPEN, np.int8), False)
        self.work += work
        return batch

    def _step(
        self,
        forms: Floats,
        points: Floats,
        radii: Floats,
        scales: Floats,
        failing: Flags,
        aimed: Flags,
        held: int,
    ) -> tuple[_Plan, Floats]:
        """The shortest move that would meet the leaves that fail most, and keep to those aimed at before."""
        slopes = forms[:, self._slopes] * self._real
        sizes = np.abs(slopes)

        def summed(weights: Floats, by_axis: Floats) -> Floats:
            padded = np.concatenate([by_axis, np.zeros((len(by_axis), 1))], axis=1)
            total: Floats = np.einsum("blk,blk->bl", weights, padded[:, self._axes])
            return total

        offset, doubt = _middle_and_radius(forms[:, self._at + OFFSET], forms[:, self._at + OFFSET + 1])
        values, grip = summed(slopes, points) + offset, summed(sizes, scales)
        doubt += (slopes.shape[2] + 4) * EPS * (summed(sizes, np.abs(points)) + np.abs(offset)) + TINY
        across = doubt + summed(sizes, radii * (np.arange(radii.shape[1]) < held))
        thin = ~(3 * across < self._hi - self._lo)
        margin = 1.01 * (doubt + summed(sizes, radii))
        margin += 0.02 * np.maximum(0, np.maximum(self._lo - values, values - self._hi))
        cramped = thin | ~(2 * margin < self._hi - self._lo)
        shifts = (
            np.where(cramped, self._target, np.clip(values, self._lo + margin, self._hi - margin)) - values
        )
        usable = (failing | aimed) & (grip > 0) & np.isfinite(shifts + across + grip)
        urgency = np.where(usable, np.where(thin, np.inf, np.abs(shifts) / grip), -1)
        count = min(max(1, usable.sum(axis=1).max()), points.shape[1] - held)
        pivots = np.argsort(-urgency, axis=1, kind="stable")[:, :count]
        picked = np.arange(len(points))[:, None], pivots
        usable, thin = usable[picked], (thin & usable)[picked]
        units = np.where(usable, 1 / grip[picked], 0)
        rows = self._dense(forms, pivots) * scales[:, None] * units[..., None]
        gram = np.nan_to_num(rows @ rows.transpose(0, 2, 1)) + 1e-13 * np.eye(count)
        steps = (np.linalg.solve(gram, rows) * units[..., None]).transpose(0, 2, 1) * scales[..., None]
        self.work += len(points) * (500 + count * count * points.shape[1] // 2)
        reach = np.where(thin, 1.25 * (across + self._blur)[picked] + 4 * doubt[picked] * (not held), 0)
        return _Plan(pivots, thin, steps, reach), _times(steps, np.where(usable, shifts[picked], 0))

    def _fixed(self, forms: Floats, points: Floats, radii: Floats, held: int, plan: _Plan) -> Flags:
        """Whether the thin leaves are continuous, and the map of Brouwer's theorem stays in its box."""
        picked, at = np.arange(len(points))[:, None], self._at[plan.pivots]
        slopes, target = self._dense(forms, plan.pivots), self._target[plan.pivots]
        offset, doubt = _middle_and_radius(forms[picked, at + OFFSET], forms[picked, at + OFFSET + 1])
        sizes, error = np.abs(slopes), (np.count_nonzero(slopes, axis=2) + 4) * EPS
        miss = np.abs(target - offset - _times(slopes, points))
        miss += error * (_times(sizes, np.abs(points)) + np.abs(offset) + np.abs(target))
        miss += doubt + self._blur[plan.pivots] + _times(sizes[..., :held], radii[:, :held])
        miss += _times(np.abs(np.eye(at.shape[1]) - slopes @ plan.steps), plan.reach)
        miss += error * _times(sizes, _times(np.abs(plan.steps), plan.reach))
        covered = (_times(np.abs(plan.steps), plan.reach) <= radii).all(axis=1)  # or NaN was dropped
        stays = (miss * (1 + 1e-9) + TINY <= plan.reach) & (forms[picked, at + CONTINUOUS] != FALSE)
        return np.asarray((stays | ~plan.thin).all(axis=1) & covered)

    def _dense(self, forms: Floats, pivots: Ints) -> Floats:
        guess, pivot = np.arange(len(forms))[:, None, None], np.arange(pivots.shape[1])[:, None]
        dense = np.zeros((*pivots.shape, self.problem.size + 1))
        dense[guess, pivot, self._axes[pivots]] = forms[guess, self._slopes[pivots]]
        return dense[..., :-1]


def _middle_and_radius(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    middle = 0.5 * lo + 0.5 * hi
    return middle, np.maximum(hi - middle, middle - lo)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    product: Floats = np.einsum("bij,bj->bi", matrices, vectors)
    return product
