"""Maximising local costs of a large program whose graph is like a tree, one cluster of variables at a time.

Two clusters that meet share a few variables. Each tells the other what its side allows for those, as the
faces of a small polytope.
"""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from uvar.compiled import Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.active_set import Answers, maximise
from uvar.solvers.convex.faces import Faces, Maxima, TooHard, joined, shadow
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.windows import WIDEST_ROW, is_settled, spans
from uvar.solvers.gaussian.ordering import fronts

SIZES = 32, 48, 96, 128  # a cluster's least number of variables, by the number that it shares
LARGEST = 512
MOST_TRIES = 500  # directions for one polytope. With more, whole solves are faster
FAR = 2.0**12  # where an unbounded polytope is cut off. A maximum that leans on the cut is not settled


class Clusters:
    """Children come before their parents."""

    def __init__(self, frame: Frame) -> None:
        self.matrix, (height, width) = frame.matrix, frame.matrix.shape
        self.lo, self.hi = np.minimum(frame.lo, 0), np.maximum(frame.hi, 0)
        self.rows, self.axes = sparse.eye_array(height, format="csr"), sparse.eye_array(width, format="csr")
        self.shared: list[tuple[int, ...]] = []
        self.owner, self.rank = np.zeros((2, width), np.int64)
        self.up = collections.defaultdict[int, list[Faces]](list)  # from each cluster's children
        self.down: dict[tuple[int, ...], Faces] = {}
        self._split()
        self.members = _grouped(self.homes(self.matrix), len(self.shared))
        for k, shared in enumerate(self.shared):
            if shared:
                self.up[self._parent(k)].append(self._shadow(k, shared, []))

    def homes(self, matrix: sparse.csr_array) -> Ints:
        """For each row, the first cluster that owns one of its variables."""
        found = np.full(matrix.shape[0], len(self.shared))
        np.minimum.at(found, ar.owners(matrix.indptr), self.owner[matrix.indices])
        return found

    def maxima(self, costs: sparse.csr_array, chosen: Ints) -> list[tuple[Ints, Answers]]:
        """Those of the chosen costs that are settled, in groups with their answers."""
        found = []
        for k, places in enumerate(_grouped(self.homes(costs[chosen]), len(self.shared))):
            if len(group := chosen[places]):
                try:
                    cluster = self._cluster(k, self._from_above(k))
                except TooHard:
                    break
                group = group[np.argsort(costs.data[costs.indptr[group]] > 0, kind="stable")]
                values, y, _ = cluster.solve(costs[group])
                good = is_settled(values, costs[group] - y @ self.matrix)
                good &= np.isfinite(values) | (np.diff(costs.indptr)[group] == 1)  # the rest might cancel it
                found.append((group[good], Answers(values[good], y[good])))
        return found

    def _split(self) -> None:
        """Eliminate the variables, and cut off those that are done whenever they are many enough."""
        matrix, width = self.matrix, len(self.owner)
        if np.diff(matrix.indptr).max(initial=0) > WIDEST_ROW and width > LARGEST:
            raise TooHard
        columns, ends = matrix.indices.tolist(), matrix.indptr.tolist()
        rows = [(row, ()) for row in {(*columns[a:b],) for a, b in itertools.pairwise(ends)}]
        waiting: dict[tuple[int, ...], list[int]] = {}  # by the variables that they are tied to
        ties, order = collections.defaultdict[int, list[tuple[int, ...]]](list), list[int]()
        for pivots, rest in fronts(width, rows, ()):
            own = [j for pivot in pivots for key in ties.pop(pivot, ()) for j in waiting.pop(key, ())]
            if (shared := (*sorted(rest),)) not in waiting:
                for j in shared:
                    ties[j].append(shared)
            (bundle := waiting.setdefault(shared, [])).extend(own + pivots)
            if len(bundle) > min(LARGEST, 144 + matrix.nnz / 32):  # it must be small beside the whole
                raise TooHard
            if (len(shared) < len(SIZES) and len(bundle) >= SIZES[len(shared)]) or len(order) + len(
                bundle
            ) == width:
                self.owner[bundle] = len(self.shared)
                self.shared.append(shared)
                order += waiting.pop(shared)
        self.rank[order] = np.arange(width)

    def _parent(self, k: int) -> int:
        return int(self.owner[[*self.shared[k]]].min(initial=len(self.shared)))

    def _from_above(self, k: int) -> list[Faces]:
        """All that the program allows for what a cluster shares."""
        path = []
        while self.shared[k] and self.shared[k] not in self.down:
            path.append(k)
            k = self._parent(k)
        found = [self.down[self.shared[k]]] if self.shared[k] else []
        for child in reversed(path):
            found = [self._shadow(self._parent(child), self.shared[child], found)]
            self.down[self.shared[child]] = found[0]
        return found

    def _cluster(self, k: int, more: Sequence[Faces]) -> "_Cluster":
        rows = self.members[k]
        own = Faces(self.matrix[rows], self.lo[rows], self.hi[rows], self.rows[rows])
        return _Cluster([own, *self.up[k], *more], self.rank)

    def _shadow(self, k: int, shared: tuple[int, ...], more: Sequence[Faces]) -> Faces:
        axes, far = self.axes[[*shared]], np.full(len(shared), FAR)
        cut = Faces(axes, -far, far, sparse.csr_array((len(far), len(self.lo))))
        cluster = self._cluster(k, [*more, cut])
        places = (cluster.columns[:, None] == shared).argmax(axis=0)
        return shadow(axes, cluster.solve, places, MOST_TRIES)[0]


class _Cluster:
    def __init__(self, parts: Sequence[Faces], rank: Ints) -> None:
        faces = joined(parts)
        columns = np.unique(faces.matrix.indices)
        self.columns = columns[np.argsort(rank[columns])]
        matrix = faces.matrix[:, self.columns]
        order = np.argsort(spans(matrix)[0], kind="stable")
        self.faces = Faces(matrix[order], *(part[order] for part in faces[1:]))

    def solve(self, costs: sparse.csr_array) -> Maxima:
        points = np.empty((costs.shape[0], len(self.columns)))
        values, y = maximise(*self.faces[:3], costs[:, self.columns], points)
        return values, y @ self.faces.weights, points


def _grouped(homes: Ints, count: int) -> list[Ints]:
    order = np.argsort(homes, kind="stable")
    return np.split(order, np.searchsorted(homes[order], np.arange(1, count + 1)))[:count]
