"""Maximising local costs of a large banded program, each within a window of nearby variables.

The variables outside a window stay at the frame's centre. A maximum there is the true one if its multipliers
do not pull on them. If they do, the window is widened.
"""

import numpy as np
from scipy import sparse

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.active_set import Answers, maximise
from uvar.solvers.convex.faces import TooHard
from uvar.solvers.convex.frame import Frame

# These count variables.
WIDEST_ROW = 96
WIDEST_WINDOW = 1280
FIRST_MARGIN = 64
FIRST_BLOCK, BLOCK = 16, 192  # the first is small, to learn cheaply how wide the margin must be

PULL = 2e-9


def is_settled(values: Floats, residuals: sparse.csr_array) -> Flags:
    """Which local maxima are the whole program's, by what their multipliers leave of the costs."""
    return np.asarray((abs(residuals).sum(axis=1) < PULL) | (values == np.inf))


class Band:
    """A frame's rows and variables, in an order that keeps each row's variables close."""

    block, keeps_margin = BLOCK, True

    def __init__(self, frame: Frame, matrix: sparse.csr_array | None = None) -> None:
        from scipy.sparse import csgraph

        matrix = frame.matrix if matrix is None else matrix
        if np.diff(matrix.indptr).max(initial=0) > WIDEST_ROW:
            raise TooHard
        pattern = ar.with_data(matrix, np.ones(matrix.nnz))
        graph = (pattern.T @ pattern).tocsr()
        self.order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
        pieces = csgraph.connected_components(graph, directed=False)[1][self.order]
        self.piece_starts = np.flatnonzero(np.diff(pieces, prepend=-1, append=-1))
        matrix = matrix[:, self.order]
        self.rows = np.argsort(spans(matrix)[0], kind="stable")
        self.matrix = matrix[self.rows]
        self.lo: Floats = np.minimum(frame.lo[self.rows], 0)
        self.hi: Floats = np.maximum(frame.hi[self.rows], 0)
        self.first, last = spans(self.matrix)
        self.last = np.maximum.accumulate(last)
        if (self.last - self.first).max(initial=0) > min(WIDEST_ROW, len(self.order) / 4):
            raise TooHard

    def maxima(self, costs: sparse.csr_array, chosen: Ints) -> list[tuple[Ints, Answers]]:
        """Those of the chosen costs that a window settles, in groups with their answers."""
        costs, found = costs[:, self.order], []
        first, last = spans(costs)
        queue, margin, block = chosen[np.argsort(first[chosen], kind="stable")], FIRST_MARGIN, FIRST_BLOCK
        queue = queue[(first < last)[queue] & (last - first <= BLOCK)[queue]]
        while len(queue):
            group, queue = np.split(queue, [np.searchsorted(first[queue], first[queue[0]] + block)])
            # Opposite costs have far-apart maxima, so they are kept apart.
            group = group[np.argsort(costs.data[costs.indptr[group]] > 0, kind="stable")]
            reach, block, tried = margin, self.block, None
            while len(group):
                a, b = self._window(first[group].min(), last[group].max(), reach)
                if b - a > WIDEST_WINDOW or (a, b) == tried:
                    break
                answers, good = self._solve(a, b, costs[group])
                found.append((group[good], Answers(answers.values[good], answers.multipliers[good])))
                group, reach, tried = group[~good & ~np.isnan(answers.values)], reach * 3 // 2, (a, b)
                if self.keeps_margin and len(group) > len(good) / 4 > 2:
                    margin = reach
        return found

    def within(self, rows: slice, a: int, b: int, costs: sparse.csr_array) -> Answers:
        return maximise(self.matrix[rows, a:b], self.lo[rows], self.hi[rows], costs[:, a:b])

    def _window(self, first: int, last: int, margin: int) -> tuple[int, int]:
        """A margin around some variables. It stops where the program falls into unconnected pieces."""
        before, after = np.searchsorted(self.piece_starts, [first + 1, last])
        start, stop = self.piece_starts[before - 1], self.piece_starts[after]
        return max(first - margin, start), min(last + margin, stop)

    def _solve(self, a: int, b: int, costs: sparse.csr_array) -> tuple[Answers, Flags]:
        """The maxima over the variables a:b, and which of them hold for all the variables."""
        near = slice(np.searchsorted(self.last, a, "right"), np.searchsorted(self.first, b))
        rows, (left, right) = self.matrix[near], (max(a - WIDEST_ROW, 0), b + WIDEST_ROW)
        values, y = self.within(near, a, b, costs)
        spread = sparse.csr_array(
            (y.data, self.rows[near][y.indices], y.indptr), (len(values), len(self.rows))
        )
        return Answers(values, spread), is_settled(values, costs[:, left:right] - y @ rows[:, left:right])


def spans(matrix: sparse.csr_array) -> tuple[Ints, Ints]:
    """Each row's first column, and one past its last."""
    height, width = matrix.shape
    first, last, rows = np.full(height, width), np.zeros(height, np.int64), ar.owners(matrix.indptr)
    np.minimum.at(first, rows, matrix.indices.astype(np.int64))
    np.maximum.at(last, rows, matrix.indices.astype(np.int64) + 1)
    return first, last
