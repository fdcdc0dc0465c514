"""Phasing the readings in loses a mode that is narrow, light, or one of many. These look for those."""

from collections.abc import Callable

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.inference.sampling_mixture import Mixture, Piece, inverse, triangular
from uvar.solvers.modes.axes import tops_along_axes

# From [normal, point], the logs of the posterior's density but for a constant, and the misses.
Heights = Callable[[Floats], tuple[Floats, Floats]]

_MAX_ROUNDS, _MAX_SPOTS = 20, 50
_SCANNED, _SHAPED = 20_000, 24  # points on all the axes; the most normals for which differences are cheap
_SLIGHT, _WEIGHTY = (
    16,
    4,
)  # logs of the share of the mass under which a mode is ignored, and over which it matters


def scanned(heights_at: Heights, main: Piece, mixture: Mixture, total: float) -> list[Piece]:
    """A piece for each mode that the `mixture` lacks, and that differs from its `main` one in one normal."""
    from scipy.special import ndtri

    size, count = len(main.mean), min(_SCANNED // len(main.mean), 2000)
    grid = np.tile(1.3 * ndtri((np.arange(count) + 0.5) / count), (size, 1))
    points, heights = tops_along_axes(lambda own: heights_at(own)[0], main.mean, grid)
    missed = _missed(points, heights, np.log(abs(main.root.diagonal())).sum(), mixture, total)
    if size > _SHAPED:
        return [Piece(1, points[:, k], main.root) for k in missed[:_MAX_SPOTS]]
    return [_summit(heights_at, points[:, k], main.root, heights[k])[0] for k in missed[:_MAX_SPOTS]]


def scouted(
    heights_at: Heights, starts: Floats, mixture: Mixture, total: float, rng: np.random.Generator
) -> tuple[list[Piece], bool]:
    """A piece for each place where chains end and the `mixture` is too thin, and whether any is weighty.

    `total` is the log of the evidence so far.
    """
    points, steps, heights = _climbed(heights_at, starts, total, rng)
    size, spots, is_weighty = len(points), list[Piece](), False
    missed = _missed(points, heights, size * np.log(steps), mixture, total)
    while len(missed) and len(spots) < _MAX_SPOTS:
        k, missed = missed[0], missed[1:]
        spot, height = _summit(heights_at, points[:, k], steps[k] * np.eye(size), heights[k])
        spots.append(spot)
        is_new = len(_missed(spot.mean[:, None], np.array([height]), np.array([-spot.score]), mixture, total))
        is_weighty |= bool(is_new and height - spot.score > total - _WEIGHTY)
        gaps = inverse(spot.root) @ (points[:, missed] - spot.mean[:, None])
        # Those that are about as low as their distance calls for are on its slopes.
        missed = missed[np.square(gaps).sum(axis=0) > 4 * (size + np.maximum(height - heights[missed], 0))]
    return spots, is_weighty


def _missed(points: Floats, heights: Floats, volumes: Floats, mixture: Mixture, total: float) -> Ints:
    """Those where the mixture is too thin, heaviest first. The `volumes` are logs, as the heights are."""
    weights, masses = heights + np.square(points).sum(axis=0) / 2 + mixture.ratios(points), heights + volumes
    missed = np.flatnonzero((weights > total + 2) & (masses > total - _SLIGHT))
    return missed[np.argsort(-masses[missed])]


def _climbed(
    heights_at: Heights, points: Floats, total: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Where the chains end, with the lengths of their last steps, and their heights."""
    size, count = points.shape
    steps, live = np.full(count, 0.3), np.arange(count)
    heights, misses = np.full(count, -np.inf), np.full(count, np.inf)
    for _ in range(_MAX_ROUNDS):
        before = heights.copy(), misses.copy()
        for _ in range(10 * (size + 1) if len(live) else 0):
            tried = points[:, live] + steps[live] * rng.standard_normal((size, len(live)))
            own, gaps = heights_at(tried)
            is_higher = own > heights[live] - rng.exponential(size=len(live))
            moved = live[moves := np.where(misses[live] > 0, gaps <= misses[live], is_higher)]
            points[:, moved], heights[moved], misses[moved] = tried[:, moves], own[moves], gaps[moves]
            steps[live] = np.minimum(steps[live] * np.where(moves, 1.8, 0.7), 1)
        # A chain stops once it has arrived, or only creeps.
        is_climbing = heights - before[0] > 5 + size + 0.2 * np.maximum(total - heights, 0)
        live = np.flatnonzero(is_climbing | (misses < 0.8 * before[1]))
    return points, steps, heights


def _summit(heights_at: Heights, mean: Floats, root: Floats, height: float) -> tuple[Piece, float]:
    """A chain stops short, and its steps fit only the narrowest direction. Newton's method mends both."""
    size, eye = len(mean), np.eye(len(mean))
    sums, gaps = (eye[:, :, None] + eye[:, None]) / 2, (eye[:, :, None] - eye[:, None]) / 2
    offsets = np.reshape(np.stack([sums, -sums, gaps, -gaps], axis=1), (size, -1))
    for _ in range(3):
        found = heights_at(mean[:, None] + root @ offsets)[0].reshape(4, size, size)
        # At a wall, or where other draws blur the heights, differences say nothing.
        if not np.isfinite(found).all() or np.ptp(found[2:].diagonal(0, 1, 2)) > 1e-3:
            break
        bends, axes = np.linalg.eigh(found[2] + found[3] - found[0] - found[1])
        axes /= np.sqrt(np.clip(abs(bends), 1e-2, 1e2))
        root, slopes = root @ axes, (found[0] - found[1]).diagonal() / 2 @ axes
        tried = mean[:, None] + np.outer(root @ slopes, [0, 0.3, 1, 3])
        heights = heights_at(tried)[0]
        mean, height = tried[:, heights.argmax()], heights.max()
    return Piece(1, mean, triangular(root)), height
