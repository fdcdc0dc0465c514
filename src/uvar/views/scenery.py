"""What a track's picture and its page both show around the sets: the axes, the walls and the landmarks."""

import numpy as np

from uvar.compiled import Floats
from uvar.models.system import System
from uvar.tracking.result import Track

DRAWABLE = 1e150  # Matplotlib overflows on larger numbers


def map_axes(model: Track | System) -> tuple[int, int] | None:
    """A map's two states, or x and y, or the first two quantities that are not angles, or the first two."""
    if model.maps:
        return model.maps[0].axes
    if {"x", "y"} <= {*model.names}:
        return model.names.index("x"), model.names.index("y")
    plain = [k for k, is_angle in enumerate(model.angles) if not is_angle]
    return None if len(model.names) < 2 else (plain[0], plain[1]) if len(plain) > 1 else (0, 1)


def walls(run: Track, i: int, j: int) -> Floats:
    """[axis, vertex] of the maps over two states, with NaN between their rings."""
    rings = [own for plan in run.maps if plan.axes == (i, j) for own in plan.rings]
    return np.vstack([np.zeros((0, 2)), *(np.vstack([own, own[:1], [np.nan] * 2]) for own in rings)]).T


def landmarks(run: Track, i: int, j: int) -> dict[str, tuple[list[str], Floats]]:
    """Each table with a column named as each of two quantities: its keys, and its points as [axis, key]."""
    found = {}
    for table in sorted({name.partition(".")[0] for name in run.landmarks}):
        xs, ys = (run.landmarks.get(f"{table}.{run.names[k]}") for k in (i, j))
        if xs and ys:
            found[table] = [*xs], np.array([[*xs.values()], [*ys.values()]])
    return found


def time_origin(run: Track) -> float:
    """An epoch time would leave no room on an axis."""
    return float(run.time[0]) if abs(run.time[0]) > 1e4 else 0


def limits(lines: Floats) -> tuple[float, float]:
    """Room for the usual values. A lost start or an unbounded stretch runs off the panel."""
    finite = lines[np.abs(lines) < DRAWABLE]
    if not len(finite):
        return -1.0, 1.0
    low, high = np.quantile(finite, [0.01, 0.99])
    low, high = max(finite.min(), low - 0.3 * (high - low)), min(finite.max(), high + 0.3 * (high - low))
    pad = 0.05 * (high - low) + 1e-12 * max(abs(low), abs(high)) or 1.0
    return low - pad, high + pad
