"""Coordinates in which a set is near the origin and about 1 across, as solvers' tolerances assume."""

from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.interval.rounding import EPS
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import exactly, lower, negated, upper
from uvar.solvers.convex.constraints import Constraints
from uvar.solvers.convex.program import Blurred

SCALES = 2.0**-1020, 2.0**1020  # so that their reciprocals are doubles


class Frame:
    """The constraints on u, where z = centre + scale * u, with every limit rounded outward.

    They are lo <= matrix @ u <= hi, and for each ball, |matrix @ u + shift| <= radius over its rows.
    """

    def __init__(self, constraints: Constraints, centre: Floats, scale: Floats) -> None:
        self.constraints, self.centre = constraints, centre
        self.scale = ar.power_of_two(np.clip(scale, *SCALES))
        self.linear, self.ball_of, balls = constraints.linear, constraints.ball_of, constraints.balls
        size = _row_sizes(constraints, self.scale)
        ball_size = ar.maxima(self.ball_of, size[self.linear :], balls)
        size[self.linear :] = ball_size[self.ball_of]
        self.unit, ball_unit = (
            ar.power_of_two(np.where(s > 0, np.clip(s, *SCALES), 1)) for s in (size, ball_size)
        )
        self.packed = ar.scaled(constraints.matrix, 1 / self.unit, self.scale)
        self.matrix = ar.values(self.packed)

        above, below, in_balls = constraints.slacks(exactly(centre))
        self.lo = lower(ar.rescaled(negated(above), 1 / self.unit))
        self.hi = upper(ar.rescaled(below, 1 / self.unit))
        constant = np.flatnonzero(constraints.counts[: self.linear] == 0)  # they have no scale to fit
        self.lo[constant], self.hi[constant] = -np.inf, np.inf
        shift = ar.rescaled(in_balls, 1 / self.unit[self.linear :])
        self.shift = shift.value
        self.radii = upper(Blurred(1 / ball_unit, ar.norms(self.ball_of, shift.error, balls)))
        ends = (ar.plus(exactly(end), exactly(-centre)) for end in (constraints.box_lo, constraints.box_hi))
        least, most = (ar.rescaled(end, 1 / self.scale) for end in ends)
        # A bound on |u|, which may be tightened later.
        self.reach = np.maximum(np.abs(lower(least)), np.abs(upper(most)))
        self.kept: dict[type, Any] = {}  # what is worked out from the rows alone, so that copies can share it

    def ball_slacks(self, point: Floats) -> Floats:
        rows = (self.matrix @ point)[self.linear :] + self.shift
        return self.radii - ar.norms(self.ball_of, np.abs(rows), len(self.radii))

    def violation(self, point: Floats) -> float:
        rows = self.matrix @ point
        beyond = float(np.maximum(self.lo - rows, rows - self.hi).max(initial=0))
        return max(beyond, -self.ball_slacks(point).min()) if len(self.radii) else beyond

    def noise(self) -> Floats:
        """For each row, a slack that blur, or the rounding of the centre, could account for."""
        given = self.constraints
        blur = ar.with_data(given.matrix, given.matrix.data.imag + EPS * np.abs(given.matrix.data.real))
        return np.asarray(4 * (blur @ np.abs(self.centre) + given.lo.error + given.hi.error) / self.unit)

    def fitted(self, doubt: Floats) -> "Frame":
        """Rescaled to the room that the rows leave. Room below `doubt` marks a flat row, and says nothing."""
        two_sided = np.isfinite(self.lo) & np.isfinite(self.hi)
        outside = np.maximum(self.lo, -self.hi)
        outside = np.where(np.abs(outside) > doubt / self.unit, outside, 0.0)
        room = np.where(two_sided, np.maximum((self.hi - self.lo) / 2, outside), np.abs(outside))
        room = np.where(room > self.noise(), room * self.unit, np.inf)
        given = self.constraints
        rows, columns = ar.owners(given.matrix.indptr), given.matrix.indices
        sizes, scale = np.abs(given.matrix.data.real), np.full(given.width, np.inf)
        for _ in range(8):  # a variable that only flat rows hold takes its scale from their other variables
            found = 1 / ar.maxima(columns, np.nan_to_num(sizes / room[rows]), given.width)
            scale = np.where(np.isinf(scale), found, scale)
            if np.isfinite(scale).all():
                break
            room = _row_sizes(given, np.where(np.isinf(scale), 0.0, scale))
            room[room == 0] = np.inf
        known = scale[np.isfinite(scale)]
        usual = np.median(known) if len(known) else np.abs(self.centre).max(initial=0) or 1.0
        return Frame(given, self.centre, np.where(np.isinf(scale), usual, scale))

    def zoomed(self, factors: Floats | float) -> "Frame":
        return Frame(self.constraints, self.centre, self.scale * factors)

    def moved(self, point: Floats) -> "Frame":
        return Frame(self.constraints, self.centre + self.scale * point, self.scale)


def _row_sizes(constraints: Constraints, scale: Floats) -> Floats:
    matrix = constraints.matrix
    return ar.maxima(
        ar.owners(matrix.indptr), np.abs(matrix.data.real) * scale[matrix.indices], constraints.height
    )
