"""Windows on a program that is banded but for a few hubs, such as a bias that every step shares.

The hubs' own polytope is found first, with a whole point for each corner. The variables outside a window then
follow any mix of those points. What the window's multipliers leave on the hubs is taken up by the faces.
"""

import numpy as np
from scipy import sparse

from uvar.compiled import Ints
from uvar.solvers.convex import hints
from uvar.solvers.convex.active_set import Answers, maximise
from uvar.solvers.convex.faces import Maxima, TooHard, shadow
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.windows import Band

BUSY = 48  # rows that make a variable a hub
MOST_TRIES = 200  # whole solves for the hubs' polytope


def hubs_of(frame: Frame) -> Ints:
    return np.flatnonzero(np.bincount(frame.matrix.indices) > BUSY)


class HubBand(Band):
    block, keeps_margin = 32, False  # a hub makes every edge as long as the window, so wide ones are dear

    def __init__(self, frame: Frame) -> None:
        self.hubs, self.is_local = hubs_of(frame), np.ones(len(frame.centre))
        self.is_local[self.hubs] = 0
        super().__init__(frame, frame.matrix @ sparse.diags_array(self.is_local, format="csr"))
        solve, axes = hints.maximiser(frame, True), sparse.eye_array(len(self.order), format="csr")[self.hubs]

        def whole(costs: sparse.csr_array) -> Maxima:
            found = [hint for cost in costs.toarray() if (hint := solve(cost))]
            if len(found) < costs.shape[0]:
                raise TooHard
            points, y = map(np.array, zip(*found, strict=True))
            return (costs * points).sum(axis=1), sparse.csr_array(y), points

        self.faces, points = shadow(axes, whole, self.hubs, MOST_TRIES)
        self.pulls, self.corners = frame.matrix[:, self.hubs], points.T[self.order]
        self.shifts = (frame.matrix @ points.T)[self.rows]

    def maxima(self, costs: sparse.csr_array, chosen: Ints) -> list[tuple[Ints, Answers]]:
        faces, found = self.faces, []
        for group, (values, y) in super().maxima(
            costs, chosen[abs(costs[chosen]) @ (1 - self.is_local) == 0]
        ):
            left = maximise(faces.matrix[:, self.hubs], faces.lo, faces.hi, -y @ self.pulls)
            good, y = np.isfinite(left.values), y + left.multipliers @ faces.weights
            found.append((group[good], Answers(values[good], y[good])))
        return found

    def within(self, rows: slice, a: int, b: int, costs: sparse.csr_array) -> Answers:
        """Each corner's share is one more variable."""
        count = self.corners.shape[1]
        shares = np.vstack([np.eye(count), np.ones(count)])
        matrix = sparse.block_array(
            [[self.matrix[rows, a:b], self.shifts[rows]], [None, shares]], format="csr"
        )
        lo, hi = np.append(self.lo[rows], np.zeros(count + 1)), np.append(self.hi[rows], np.ones(count + 1))
        values, y = maximise(matrix, lo, hi, sparse.hstack([costs[:, a:b], costs @ self.corners], "csr"))
        return Answers(values, y[:, : -count - 1])
