"""Other modes that differ from a known one in a single variable, such as its mirror image or an alias."""

from collections.abc import Callable

import numpy as np

from uvar.compiled import Floats, Ints

Heights = Callable[[Floats], Floats]  # of [axis, point]

_TOPS, _BLOCK = 200, 4096


def heights_on_axes(heights_at: Heights, centre: Floats, axes: Ints, values: Floats) -> Floats:
    """At the points that differ from the centre on one axis each."""
    parts = [slice(start, start + _BLOCK) for start in range(0, len(axes), _BLOCK)]
    return np.concatenate([heights_at(_placed(centre, axes[part], values[part])) for part in parts])


def _placed(centre: Floats, axes: Ints, values: Floats) -> Floats:
    return np.where(np.arange(len(centre))[:, None] == axes, values, centre[:, None])


def tops_along_axes(heights_at: Heights, centre: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """The other local maxima on each axis through a point, highest first: [axis, top], and their heights.

    `grid` is [axis, value], in rising order. A top may be far narrower than its gaps, if its slopes are not.
    """

    def profiles(axes: Ints, values: Floats) -> Floats:
        found = heights_on_axes(heights_at, centre, axes.repeat(values.shape[1]), values.ravel())
        return found.reshape(values.shape)

    found = profiles(np.arange(len(centre)), grid)
    beside = np.pad(found, ((0, 0), (1, 1)), constant_values=-np.inf)
    ends = np.pad(grid, ((0, 0), (1, 1)), "edge")
    is_apart = (centre[:, None] < ends[:, :-2]) | (centre[:, None] > ends[:, 2:])
    axes, places = np.nonzero((found > beside[:, :-2]) & (found >= beside[:, 2:]) & is_apart)
    kept = np.argsort(-found[axes, places])[: max(_TOPS, 2 * len(centre))]
    axes, places = axes[kept], places[kept]
    values, heights, reach = (
        grid[axes, places],
        found[axes, places],
        ends[axes, places + 2] - ends[axes, places],
    )
    for _ in range(8 if len(axes) else 0):
        tried = values[:, None] + np.outer(reach, np.linspace(-1, 1, 9))
        found = profiles(axes, tried)
        values, heights, reach = (
            tried[np.arange(len(axes)), found.argmax(axis=1)],
            found.max(axis=1),
            reach / 4,
        )
    order = np.argsort(-heights)
    return _placed(centre, axes[order], values[order]), heights[order]
