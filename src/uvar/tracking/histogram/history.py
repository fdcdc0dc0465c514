"""The grid's smoother: each cell remembers where its probability was a step before."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, kernel
from uvar.errors import InputError
from uvar.solvers.angles import wrapped
from uvar.tracking.histogram.grid import Grid, index, merge, offset, tabled
from uvar.tracking.histogram.pieces import Pieces, squared, triangular, whitened

MAX_BYTES = 2 * 10**9
_BLUR = 0.05  # in cells, so that a flat piece has a density
_FAINT = math.log(1e-14)  # later readings are all counted, so a piece this light can never matter


class _Step(NamedTuple):
    grid: Grid
    cells: Ints
    pairs: Pieces  # of the new states and then the old, with triangular roots


class History:
    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._bytes = 0

    @staticmethod
    def paired(new: Pieces, old: Pieces) -> Pieces:
        """The pieces that the motion made, with the old states as further axes."""
        copies = len(new.logs) // len(old.logs)
        roots = np.zeros(new.roots.shape)
        roots[:, : old.roots.shape[1]] = np.tile(old.roots, copies)
        return Pieces(
            new.logs, np.vstack([new.means, np.tile(old.means, copies)]), np.vstack([new.roots, roots])
        )

    def add(self, grid: Grid, cells: Ints, pairs: Pieces) -> Pieces:
        """Remember a step, and return its new states."""
        self._steps.append(_Step(grid, cells, pairs))
        self._bytes += sum(array.nbytes for array in (cells, *pairs))
        if self._bytes > MAX_BYTES:
            raise InputError(
                f"the grid's smoother has used {MAX_BYTES / 1e9:g} GB after {len(self._steps):,} steps; "
                "use fewer cells, a shorter log, or the ukf engine"
            )
        return _newer(pairs)

    def smoothed(self, pieces: Pieces) -> Iterator[Pieces]:
        """The belief at each step given all the readings, from the last back to the first."""
        yield pieces
        while self._steps:
            grid, cells, pairs = self._steps.pop()
            size = len(grid.counts)
            grid = grid._replace(angles=grid.angles[:size])
            pieces, own = _claimed(grid, cells, _newer(pairs), grid.share([pieces])[0])
            # Each piece now takes one step of Rauch, Tung and Striebel's smoother.
            _, means, roots = pairs.take(own)
            gaps = pieces.means - means[:size]
            gaps[grid.angles] = wrapped(gaps[grid.angles])
            now = whitened(roots[:size, :size], np.concatenate([gaps[:, None], pieces.roots], axis=1))
            then = np.einsum("icn,ckn->ikn", roots[size:, :size], now)
            spread = np.concatenate([then[:, 1:], roots[size:, size:]], axis=1)
            yield (pieces := Pieces(pieces.logs, means[size:] + then[:, 0], triangular(squared(spread))))


def _newer(pairs: Pieces) -> Pieces:
    size = len(pairs.means) // 2
    return Pieces(pairs.logs, pairs.means[:size], pairs.roots[:size, :size])


def _claimed(grid: Grid, cells: Ints, earlier: Pieces, later: Pieces) -> tuple[Pieces, Ints]:
    """Share a belief out among the cells' `earlier` pieces, by their densities at each of its points."""
    size, places = len(grid.counts), np.full(grid.counts.prod(), -1)
    places[cells], eye = range(len(cells)), np.eye(size)[..., None] + np.zeros(len(cells))
    roots = triangular(squared(earlier.roots) + eye * (_BLUR * grid.widths[:, None]) ** 2)
    heights = earlier.logs - np.log(np.einsum("iin->in", roots)).sum(axis=0)
    bells = np.vstack([heights, earlier.means, whitened(roots, eye).reshape(size**2, -1)]).T.copy()
    points, table = later.take(later.logs > _FAINT).samples(), np.zeros(bells.shape)
    spare = np.zeros((2, max(len(places), bells.shape[1]))), np.zeros_like(places)
    _claim(
        grid,
        places,
        bells,
        np.ascontiguousarray(points.points),
        points.weights,
        *spare,
        np.zeros(bells.shape[1]),
        table,
    )
    return tabled(table, size)


@kernel
def _claim(
    grid: Grid,
    places: Ints,
    bells: Floats,
    points: Floats,
    weights: Floats,
    work: Floats,
    near: Ints,
    point: Floats,
    table: Floats,
) -> None:
    """A row of `bells` is a log of a height, a mean and an inverse root. `point` is a piece with no width."""
    size, shares, gaps = points.shape[1], work[0], work[1, : points.shape[1]]
    for k in range(len(points)):
        count, radius = 0, max(6 // size, 2)
        while count == 0:
            count, radius = _neighbours(grid, places, points[k], radius, near), 2 * radius
        top, total = -math.inf, 0.0
        for n in range(count):
            bell = bells[near[n]]
            log = bell[0]
            for i in range(size):
                gaps[i], z = offset(grid, i, points[k, i], bell[1 + i]), 0.0
                for j in range(i + 1):
                    z += bell[1 + size + i * size + j] * gaps[j]
                log -= z * z / 2
            shares[n], top = log, max(top, log)
        for n in range(count):
            shares[n] = math.exp(shares[n] - top) if shares[n] >= top - 12 else 0.0
            total += shares[n]
        for n in range(count):
            if shares[n] > 0:
                for i in range(size):
                    gaps[i] = points[k, i]
                merge(grid, table[near[n]], weights[k] * shares[n] / total, gaps, point)


@inlined
def _neighbours(grid: Grid, places: Ints, point: Floats, radius: int, near: Ints) -> int:
    """List the pieces within so many cells of a point, and count them."""
    count, near[0] = 1, 0
    for axis in range(len(point)):
        cells = grid.counts[axis]
        span, first = min(2 * radius + 1, cells), index(grid, axis, point[axis]) - radius
        first = first % cells if grid.angles[axis] else min(max(first, 0), cells - span)
        for n in range(count - 1, -1, -1):
            base = near[n] * cells + first
            for k in range(span):
                near[n * span + k] = base + k - (cells if first + k >= cells else 0)
        count *= span
    found = 0
    for n in range(count):
        near[found] = places[near[n]]
        found += near[found] >= 0
    return found
