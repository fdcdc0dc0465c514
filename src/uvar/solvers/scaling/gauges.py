"""A convex program in the form that its point estimate needs."""

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex.program import Affine, Program
from uvar.solvers.scaling.matrices import stretched
from uvar.solvers.scaling.units import EQUATION, HARD, ROUNDING, measure

_LOOSE = 1e-3  # a row that reaches less than this part of its width would be capped too coarsely


class Gauges:
    """A program as one-sided rows, `matrix @ z - limits`, and then its balls' squared norms.

    Each is at most its owner's scale, or is hard or an equation. Values named `margins` follow that order.
    """

    def __init__(
        self, program: Program, row_owners: Ints, ball_owners: Ints, count: int, within: bool
    ) -> None:
        self.program, self.within, self.count, self.ball_owners = program, within, count, ball_owners
        rows, balls, lo, hi = program.rows, program.balls, program.lo.value, program.hi.value
        equal = lo == hi
        upper, lower = np.flatnonzero(hi < np.inf), np.flatnonzero((lo > -np.inf) & ~equal)
        source = np.concatenate([upper, lower])
        signs = np.concatenate([np.ones(len(upper)), -np.ones(len(lower))])
        limits, centres = np.concatenate([hi[upper], lo[lower]]), program.centres[source]
        widths = signs * (limits - centres)
        scaled = (widths > 0) & (widths < np.inf) & ~equal[source]
        owners = np.where(scaled, row_owners[source], np.where(equal[source], EQUATION, HARD))

        spans = np.where(equal, np.inf, hi / 2 - lo / 2)
        np.minimum.at(spans, source[scaled], widths[scaled])
        sizes = np.abs(np.where(hi < np.inf, hi, lo) - rows.offset.value)
        sizes = np.where((sizes > 0) & (sizes < np.inf), sizes, 1)
        ones = np.ones(balls.matrix.shape[0])
        self.units, reach = measure(
            sparse.vstack([rows.matrix, balls.matrix], "csr") if len(ones) else rows.matrix,
            np.concatenate([np.where(spans > 0, spans, np.inf), ones]),
            np.concatenate([equal, ones < 0]),
            np.concatenate([sizes, ones]),
        )

        # An owner with a loose row has all its rows again as hard ones, in place of a cap on its scale.
        self.capped = np.full(count, within)
        self.capped[owners[scaled & (reach[source] < _LOOSE * widths)]] = False
        twins = np.flatnonzero(scaled & within & ~self.capped[np.maximum(owners, 0)])
        self.capped[ball_owners] = within
        order = np.concatenate([np.arange(len(source)), twins])
        self.owners = np.concatenate([owners, np.full(len(twins), HARD)])
        self._source, scaled = source[order], self.owners >= 0
        self._factors = signs[order] / np.where(scaled, widths[order], reach[self._source])
        self.matrix = stretched(rows.matrix[self._source], self._factors)
        anchors = np.where(scaled, centres[order], limits[order])
        self.limits = (anchors - rows.offset.value[self._source]) * self._factors
        errors = np.concatenate([program.hi.error[upper], program.lo.error[lower]])
        self._limit_errors = (errors + ROUNDING * np.abs(limits))[order]

        self.ball_of_row = np.repeat(np.arange(len(ball_owners)), np.diff(program.ball_starts))
        self.all_owners = np.concatenate([self.owners, ball_owners])
        self.reach = np.concatenate([reach[self._source] * np.abs(self._factors), np.ones(len(ball_owners))])
        # An owner with both sides of some row, or with a ball, needs nothing more to keep its scale positive.
        self.signed = np.ones(count, dtype=bool)
        self.signed[row_owners[np.bincount(self._source[scaled], minlength=len(lo)) == 2]] = False
        self.signed[ball_owners] = False

    def inequalities(self, margins: Floats, origin: Floats) -> tuple[sparse.csr_array, Floats]:
        """G and h of G x <= h, where x is a step from the origin and then the scales. The rows come first."""
        size, scaled = len(self.units), self.owners >= 0
        caps, floors = np.flatnonzero(self.capped), np.flatnonzero(self.signed)
        bounds = np.concatenate([np.ones(len(caps)), -np.ones(len(floors))])
        lengths = np.concatenate([np.diff(self.matrix.indptr) + scaled, np.ones(len(bounds), dtype=np.int64)])
        starts = np.concatenate([[0], np.cumsum(lengths)])
        is_scale = np.zeros(starts[-1], dtype=bool)
        is_scale[starts[1:][np.concatenate([scaled, bounds != 0])] - 1] = True
        own, rest = np.flatnonzero(is_scale), np.flatnonzero(~is_scale)
        data, columns = np.empty(starts[-1]), np.empty(starts[-1], dtype=np.int64)
        data[rest], columns[rest] = self.matrix.data, self.matrix.indices
        data[own] = np.concatenate([-np.ones(len(own) - len(bounds)), bounds])
        columns[own] = size + np.concatenate([self.owners[scaled], caps, floors])
        limits = np.concatenate([self.limits - self.matrix @ origin - margins, np.maximum(bounds, 0)])
        return sparse.csr_array((data, columns, starts), shape=(len(limits), size + self.count)), limits

    def radii(self, z: Floats) -> Floats:
        """The rows of the balls."""
        return np.asarray(self.program.balls.matrix @ z + self.program.balls.offset.value)

    def by_ball(self, values: Floats) -> Floats:
        return np.bincount(self.ball_of_row, values, len(self.ball_owners)).astype(float)

    def values(self, z: Floats) -> Floats:
        return np.concatenate([self.matrix @ z - self.limits, self.by_ball(self.radii(z) ** 2)])

    def scales(self, z: Floats) -> Floats:
        scales, scaled = np.zeros(self.count), self.all_owners >= 0
        np.maximum.at(scales, self.all_owners[scaled], self.values(z)[scaled])
        return np.minimum(scales, 1) if self.within else scales

    def excess(self, z: Floats) -> Floats:
        """How far each row is beyond what it must meet."""
        values, owners = self.values(z), self.all_owners
        capped = values - (1 if self.within else np.inf)
        return np.where(owners >= 0, capped, np.where(owners == EQUATION, np.abs(values), values))

    def noise(self, z: Floats) -> Floats:
        """How far rounding, and the blur of the program's numbers, may move each row."""
        rows = (_blur(self.program.rows, z)[self._source] + self._limit_errors) * np.abs(self._factors)
        balls = 2 * self.by_ball(_blur(self.program.balls, z)) if len(self.ball_owners) else np.zeros(0)
        # Adding a large offset rounds an output, which then stands for another point.
        outputs, shared = self.program.outputs, 0.0
        if outputs.offset.value.any():
            moves = abs(outputs.matrix) @ self.units
            shared = ROUNDING * np.max(np.abs(outputs.offset.value) / moves, where=moves > 0, initial=0)
        return np.asarray(np.concatenate([rows, balls]) + min(2 * shared, 1e-6) * self.reach)


def _blur(affine: Affine, z: Floats) -> Floats:
    matrix, offset = affine.matrix, affine.offset
    errors = (affine.error + 2 * ROUNDING * np.abs(matrix.data), matrix.indices, matrix.indptr)
    fixed = offset.error + ROUNDING * np.abs(offset.value)
    return np.asarray(sparse.csr_array(errors, shape=matrix.shape) @ np.abs(z) + fixed)
