"""Polygons that hold many boxes or a Gaussian. A window is [axis, lo or hi], like a box."""

import math

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.distributions.gaussian import Gaussian
from uvar.distributions.weighted import Samples

_CELLS = 1200  # across a window: finer than the pixels
_DRAWS = 4000


def ring(pair: Gaussian, share: float) -> Floats:
    """The ellipse that holds so much of a Gaussian in the plane."""
    turn = np.linspace(0, math.tau, 91)
    root = np.linalg.qr(np.hstack([pair.root, np.zeros((2, 2))]).T, mode="r")
    radius = math.sqrt(-2 * math.log1p(-share))
    return np.asarray(pair.mean + radius * np.column_stack([np.cos(turn), np.sin(turn)]) @ root)


def likeliest(samples: Samples, axes: list[int], share: float) -> Floats:
    """Boxes that hold so much of some samples on two axes: the fullest squares of a grid, joined in runs."""
    totals = np.cumsum(samples.weights)
    picks = np.searchsorted(totals, (np.arange(_DRAWS) + 0.5) * (totals[-1] / _DRAWS))
    # A histogram has few points, which finer squares would fall between.
    across = int((1 + np.count_nonzero(np.diff(picks))) ** (1 / min(samples.dimension, 3)))
    across, draws = min(max(across, 4), 16), samples.points.reshape(len(totals), -1).T[axes][:, picks]
    lo, size = draws.min(axis=1, keepdims=True), np.ptp(draws, axis=1, keepdims=True) / across
    i, j = ((draws - lo) / np.where(size > 0, size, 1)).astype(int).clip(0, across - 1)
    counts = np.bincount(i * across + j, minlength=across**2)
    least = (ordered := np.sort(counts))[np.cumsum(ordered) > (1 - share) * _DRAWS][0]
    i, start, stop = _runs(counts.reshape(across, across) >= least)
    return np.asarray(lo + size * np.stack([np.c_[i, i + 1], np.c_[start, stop]], axis=1))


def widened(window: Floats, times: float) -> Floats:
    return window + times * np.diff(window) * [-1, 1]


class Raster:
    """Boxes on a fine grid, so that the picture's size does not depend on how many there are.

    `outer` has each cell that any box touches, and `inner` each whose middle is in an inner box.
    """

    def __init__(self, inner: Floats, boundary: Floats, window: Floats) -> None:
        self.edges = np.linspace(window[:, 0], window[:, 1], _CELLS + 1, axis=1)
        boxes = np.concatenate([inner, boundary])
        boxes = boxes[((boxes[..., 0] <= window[:, 1]) & (boxes[..., 1] >= window[:, 0])).all(axis=1)]
        touched, held = [], []
        for axis, edges in enumerate(self.edges):
            first = np.searchsorted(edges[1:-1], boxes[:, axis, 0], side="right")
            touched += [first, np.maximum(np.searchsorted(edges[:-1], boxes[:, axis, 1]), first + 1)]
            held += [*np.searchsorted(edges[:-1] / 2 + edges[1:] / 2, inner[:, axis].T)]
        self.outer, self.inner = (_covered(_CELLS + 1, *spans) for spans in (touched, held))

    def boxes(self, cells: Flags) -> Floats:
        """Some cells, as one box for each run of them."""
        i, start, stop = _runs(cells)
        return np.stack([self.edges[0][np.c_[i, i + 1]], self.edges[1][np.c_[start, stop]]], axis=1)

    def rim(self) -> Floats:
        """[segment, end, axis]: the edge of the outer cells."""
        found = []
        for axis, cells in enumerate((self.outer, self.outer.T)):
            i, start, stop = _runs(np.diff(cells, axis=0, prepend=False, append=False))
            both = self.edges[axis][np.c_[i, i]], self.edges[1 - axis][np.c_[start, stop]]
            found.append(np.stack(both[::-1] if axis else both, axis=-1))
        return np.concatenate(found)

    def islands(self) -> Floats:
        """A box round each group of outer cells."""
        from scipy import ndimage

        groups = ndimage.find_objects(ndimage.label(self.outer, np.ones((3, 3)))[0])
        index = np.array([[(span.start, span.stop) for span in group] for group in groups], int)
        return np.asarray(self.edges[[[0], [1]], index.reshape(-1, 2, 2)])


def _covered(size: int, left: Ints, right: Ints, bottom: Ints, top: Ints) -> Flags:
    """The cells in any of some ranges, from running sums of their corners."""
    starts, stops = (
        np.bincount(np.concatenate([left * size + a, right * size + b]), minlength=size**2)
        for a, b in ((bottom, top), (top, bottom))
    )
    return np.asarray((starts - stops).reshape(size, size).cumsum(0).cumsum(1)[:-1, :-1] > 0)


def _runs(cells: Flags) -> tuple[Ints, Ints, Ints]:
    """The row, start and stop of each run along a row."""
    rows, columns = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
    return rows[::2], columns[::2], columns[1::2]
