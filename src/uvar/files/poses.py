"""Poses: which quantities make one, and angles from and to quaternions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError, suggest
from uvar.interval.rounding import EPS

ANGLES = ("roll", "pitch", "yaw")  # about the fixed x, y and z axes in turn, as in ROS
AXES = ("x", "y", "z", *ANGLES)
_HEADINGS = ("yaw", "theta", "heading", "psi")


def pose_names(
    names: Sequence[str], angles: Sequence[bool], given: Mapping[str, str] | None
) -> dict[str, str]:
    """The quantity for each of the axes that has one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f'pose: expected a dict such as {{"x": "east"}}, but got {given!r:.60}')
    for axis, name in (given := dict(given or {})).items():
        if axis not in AXES:
            raise InputError(f"pose: there is no axis {axis!r}; the choices are {', '.join(AXES)}")
        if name not in names:
            raise InputError(f"pose: there is no state or output {name!r}; {suggest(str(name), names)}")
    free = [name for name in names if name not in given.values()]
    known = {name.casefold(): name for name in free} | {name: name for name in free}
    found = {axis: known[axis] for axis in AXES if axis in known}
    others = [n for n, is_angle in zip(names, angles, strict=True) if is_angle and n in free]
    others = [name for name in others if name not in found.values()]
    headings = [known[name] for name in _HEADINGS if name in known] or others * (len(others) == 1)
    return found | ({"yaw": headings[0]} if headings else {}) | given


def euler(angle: str, quaternion: Sequence[Any]) -> Floats:
    """Bounds on an angle as [row, lo or hi], from x, y, z and w at any scale. NaN where it is undefined.

    The bounds cover an error of one unit in the last place of each part, and all rounding.
    """
    with np.errstate(all="ignore"):
        parts = np.array(quaternion, dtype=float)
        scale = np.abs(parts).max(axis=0)
        x, y, z, w = parts / scale
        slips = [np.spacing(np.abs(part)) / scale for part in quaternion]
        # The quaternion's length is now in [1, 2], and it moves by at most twice the largest slip.
        # Each pair below is a quadratic form of it, which then moves by less than this.
        doubt = 10 * np.max(slips, axis=0) + 32 * EPS
        sine, cosine = 2 * (w * z + x * y), (w * w + x * x) - (y * y + z * z)
        if angle == "roll":
            sine, cosine = 2 * (w * x + y * z), (w * w + z * z) - (x * x + y * y)
        elif angle == "pitch":
            sine, cosine = 2 * (w * y - z * x), np.hypot(sine, cosine)
        share = doubt / np.hypot(sine, cosine)
        error = np.where(share < 0.25, 1.1 * share + 16 * EPS, np.nan)
        middle = np.arctan2(sine, cosine)
        return np.stack([middle - error, middle + error], axis=1)


def quaternion(roll: Floats, pitch: Floats, yaw: Floats) -> list[Floats]:
    """x, y, z and w."""
    (cr, sr), (cp, sp), (cy, sy) = ((np.cos(angle / 2), np.sin(angle / 2)) for angle in (roll, pitch, yaw))
    return [
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    ]
