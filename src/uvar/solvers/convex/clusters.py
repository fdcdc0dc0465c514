"""Maximising local costs of a large program whose graph is like a tree, one cluster of variables at a time.

Two clusters that meet share a few variables. Each tells the other what its side allows for those, as the
faces of a small polytope. A face is a weighted sum of the frame's rows, so its multipliers are theirs too.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.active_set import Answers, maximise
from uvar.solvers.convex.frame import Frame
from uvar.solvers.convex.windows import WIDEST_ROW, WIDEST_WINDOW, is_settled, spans
from uvar.solvers.gaussian.ordering import fronts

SIZES = 32, 48, 96, 128, 160  # a cluster's least number of variables, by the number that it shares
TRIES = 600, 16_000  # the range of the budget of directions for one polytope
FAR = 2.0**12  # where an unbounded polytope is cut off. A maximum that leans on the cut is not settled
FLAT = 1e-10


class Faces(NamedTuple):
    """lo <= matrix @ u <= hi, where the matrix is `weights` times the frame's."""

    matrix: sparse.csr_array
    lo: Floats
    hi: Floats
    weights: sparse.csr_array


class _TooHard(Exception):
    pass


class Clusters:
    """Children come before their parents. There are none if the program does not split."""

    def __init__(self, frame: Frame) -> None:
        self.matrix, (height, width) = frame.matrix, frame.matrix.shape
        self.lo, self.hi = np.minimum(frame.lo, 0), np.maximum(frame.hi, 0)
        self.rows, self.axes = sparse.eye_array(height, format="csr"), sparse.eye_array(width, format="csr")
        self.shared: list[tuple[int, ...]] = []
        self.owner, self.rank = np.zeros((2, width), np.int64)
        self.up = collections.defaultdict[int, list[Faces]](list)  # from each cluster's children
        self.down: dict[tuple[int, ...], Faces] = {}
        try:
            self._split()
            self.members = _grouped(self.homes(self.matrix), len(self.shared))
            for k, shared in enumerate(self.shared):
                if shared:
                    self.up[self._parent(k)].append(self._shadow(k, shared, []))
        except _TooHard:
            self.shared = []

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
                except _TooHard:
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
        if np.diff(matrix.indptr).max(initial=0) > WIDEST_ROW:
            raise _TooHard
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
            if len(bundle) > WIDEST_WINDOW:
                raise _TooHard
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
        """A cluster's projection. Each face of its known points' hull is true, or yields a new point."""
        axes, far = self.axes[[*shared]], np.full(len(shared), FAR)
        cluster = self._cluster(
            k, [*more, Faces(axes, -far, far, sparse.csr_array((len(far), len(self.lo))))]
        )
        points, tried, found = np.zeros((1, len(shared))), dict[bytes, int](), []
        while new := sorted((normals := _normals(points)).keys() - tried.keys()):
            tried |= {key: place for place, key in enumerate(new, len(tried))}
            if len(tried) > np.clip(3 * len(self.owner), *TRIES):  # whole solves cost more in a large program
                raise _TooHard
            directions = np.array([normals[key] for key in new])
            values, y, reached = cluster.solve(costs := sparse.csr_array(directions) @ axes, shared)
            if not np.isfinite(values).all():
                raise _TooHard
            found.append(Faces(costs, np.full(len(new), -np.inf), np.maximum(values, 0), y))
            is_beyond = values > (points @ directions.T).max(axis=0) + FLAT * (1 + values)
            points = np.vstack([points, reached[is_beyond]])
        kept = [tried[key] for key in sorted(normals)]
        return Faces(*(part[kept] for part in _joined(found)))


class _Cluster:
    def __init__(self, parts: Sequence[Faces], rank: Ints) -> None:
        faces = _joined(parts)
        columns = np.unique(faces.matrix.indices)
        self.columns = columns[np.argsort(rank[columns])]
        matrix = faces.matrix[:, self.columns]
        order = np.argsort(spans(matrix)[0], kind="stable")
        self.faces = Faces(matrix[order], *(part[order] for part in faces[1:]))

    def solve(
        self, costs: sparse.csr_array, shown: Sequence[int] = ()
    ) -> tuple[Floats, sparse.csr_array, Floats]:
        """The maxima, the multipliers of the frame's rows, and the maximisers' `shown` variables."""
        points = np.empty((costs.shape[0], len(self.columns)))
        values, y = maximise(*self.faces[:3], costs[:, self.columns], points)
        return values, y @ self.faces.weights, points[:, [(self.columns == j).argmax() for j in shown]]


def _joined(parts: Sequence[Faces]) -> Faces:
    matrix, lo, hi, weights = zip(*parts, strict=True)
    return Faces(
        sparse.vstack(matrix, "csr"), np.concatenate(lo), np.concatenate(hi), sparse.vstack(weights, "csr")
    )


def _grouped(homes: Ints, count: int) -> list[Ints]:
    order = np.argsort(homes, kind="stable")
    return np.split(order, np.searchsorted(homes[order], np.arange(1, count + 1)))[:count]


def _normals(points: Floats) -> dict[bytes, Floats]:
    """Of the faces of some points' hull, which may be flat. Those that hardly differ have one key."""
    from scipy.spatial import ConvexHull, QhullError

    points = points[np.unique(points.round(10), axis=0, return_index=True)[1]]
    spread = points - points.mean(axis=0)
    _, sizes, axes = np.linalg.svd(np.vstack([spread, np.zeros((spread.shape[1],) * 2)]), full_matrices=False)
    rank = np.count_nonzero(sizes > FLAT * (1 + sizes[0]))
    normals = np.vstack([axes, -axes])
    if rank > 1:
        whiten = axes[:rank] / sizes[:rank, None]
        try:  # faces that only rounding tells apart are merged
            faces = ConvexHull(spread @ whiten.T, qhull_options="C-1e-11 Q12").equations[:, :-1] @ whiten
        except QhullError:
            raise _TooHard from None
        normals = np.vstack([faces / np.linalg.norm(faces, axis=1, keepdims=True), axes[rank:], -axes[rank:]])
    return dict(zip(map(np.ndarray.tobytes, normals.round(10) + 0), normals, strict=True))
