"""A centre for a polytope, about which a point estimate scales it. Nothing here needs to be certified."""

import numpy as np

from uvar.compiled import Floats
from uvar.sets.near import quiet

_MAX_STEPS = 150


@quiet
def analytic_centre(normals: Floats, lo: Floats, hi: Floats) -> Floats | None:
    """The point with lo <= normals @ x <= hi that has the greatest product of slacks, if there is one."""
    units = _sizes(normals, axis=0)
    weights = _sizes(normals / units, axis=1)
    normals, lo, hi = normals / units / weights[:, None], lo / weights, hi / weights
    equal, used = lo == hi, normals.any(axis=1)
    above, below = used & ~equal, used & ~equal & np.isfinite(lo)
    A, b = np.concatenate([normals[above], -normals[below]]), np.concatenate([hi[above], -lo[below]])
    if not len(b) or not np.isfinite(b).all():
        return None
    origin = np.linalg.lstsq(normals[equal], hi[equal])[0]
    basis = (
        np.linalg.svd(normals[equal])[2][np.linalg.matrix_rank(normals[equal]) :].T if equal.any() else None
    )
    found = _newton(A if basis is None else A @ basis, b - A @ origin)
    return None if found is None else (origin + (found if basis is None else basis @ found)) / units


def _newton(A: Floats, b: Floats) -> Floats | None:
    """Start with every row pushed out far enough to hold the guess, and draw them back as it moves in."""
    x = np.linalg.lstsq(A, b)[0]
    room, moved = b - A @ x, np.zeros_like(x)
    push = 0.0 if room.min() > 0 else 2 * max(-room.min(), 1e-9 * room.max())
    for _ in range(_MAX_STEPS):
        slack = room + push - A @ moved
        if not (slack.min() > 0 and np.isfinite(scaled := A / slack[:, None]).all()):
            return None
        units = _sizes(scaled, axis=0)
        step = -np.linalg.lstsq(scaled / units, np.ones(len(b)))[0] / units
        change = scaled @ step
        if not push and np.abs(change).max() < 1e-9:
            return np.asarray(x + moved + step)
        if change.max() <= 0 and change.min() < -0.5:
            return None  # no slack shrinks, so this way has no end
        moved = moved + step / (1 + max(change.max(), 0))
        push = max(0.0, push - 0.5 * (room + push - A @ moved).min())
    return None


@quiet
def is_balanced(normals: Floats, slacks: Floats) -> bool:
    """Whether each row has a mirror image, seen from the point that leaves these slacks."""
    poles = (normals / slacks[:, None])[slacks > 0]
    marks = np.sort(poles / _sizes(poles, axis=0) @ np.cos(np.arange(normals.shape[1])))
    return bool(np.allclose(marks, -marks[::-1], rtol=0, atol=1e-8))


def _sizes(matrix: Floats, axis: int) -> Floats:
    sizes = np.abs(matrix).max(axis=axis, initial=0)
    return np.where(sizes > 0, sizes, 1.0)
