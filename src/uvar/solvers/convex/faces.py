"""A set's projection on a few variables, as a small polytope. It is only a hint.

A face is a weighted sum of the frame's rows, so multipliers of faces give multipliers of those rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uvar.compiled import Floats, Ints

FLAT = 1e-10

Maxima = tuple[Floats, sparse.csr_array, Floats]  # values, multipliers of the frame's rows, and points


class TooHard(Exception):
    pass


class Faces(NamedTuple):
    """lo <= matrix @ u <= hi, where the matrix is `weights` times the frame's."""

    matrix: sparse.csr_array
    lo: Floats
    hi: Floats
    weights: sparse.csr_array


def joined(parts: Sequence[Faces]) -> Faces:
    matrix, lo, hi, weights = zip(*parts, strict=True)
    return Faces(
        sparse.vstack(matrix, "csr"), np.concatenate(lo), np.concatenate(hi), sparse.vstack(weights, "csr")
    )


def shadow(
    axes: sparse.csr_array, solve: Callable[[sparse.csr_array], Maxima], places: Ints, most: int
) -> tuple[Faces, Floats]:
    """The faces along some axes, and the points that span them, which have those axes at `places`.

    Each face of the known points' hull is true, or yields a new point. At `most` so many are tried.
    """
    seen, tried, faces, points = np.zeros((1, len(places))), dict[bytes, int](), [], []
    while new := sorted((normals := _normals(seen)).keys() - tried.keys()):
        tried |= {key: place for place, key in enumerate(new, len(tried))}
        if len(tried) > most:
            raise TooHard
        directions = np.array([normals[key] for key in new])
        values, y, reached = solve(costs := sparse.csr_array(directions) @ axes)
        if not np.isfinite(values).all():
            raise TooHard
        faces.append(Faces(costs, np.full(len(new), -np.inf), np.maximum(values, 0), y))
        reached = reached[values > (seen @ directions.T).max(axis=0) + FLAT * (1 + values)]
        points.append(reached[np.unique(reached[:, places].round(10), axis=0, return_index=True)[1]])
        seen = np.vstack([seen, points[-1][:, places]])
    kept = [tried[key] for key in sorted(normals)]
    return Faces(*(part[kept] for part in joined(faces))), np.vstack(points)


def _normals(points: Floats) -> dict[bytes, Floats]:
    """Of the faces of some points' hull, which may be flat. Those that hardly differ have one key."""
    from scipy.spatial import ConvexHull, QhullError

    spread = points - points.mean(axis=0)
    _, sizes, axes = np.linalg.svd(np.vstack([spread, np.zeros((spread.shape[1],) * 2)]), full_matrices=False)
    rank = np.count_nonzero(sizes > FLAT * (1 + sizes[0]))
    normals = np.vstack([axes, -axes])
    if rank > 1:
        whiten = axes[:rank] / sizes[:rank, None]
        try:  # faces that only rounding tells apart are merged
            faces = ConvexHull(spread @ whiten.T, qhull_options="C-1e-11 Q12").equations[:, :-1] @ whiten
        except QhullError:
            raise TooHard from None
        normals = np.vstack([faces / np.linalg.norm(faces, axis=1, keepdims=True), axes[rank:], -axes[rank:]])
    return dict(zip(map(np.ndarray.tobytes, normals.round(10) + 0), normals, strict=True))
