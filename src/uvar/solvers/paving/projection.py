"""Pave the outputs of regions that have hidden variables.

The outputs are cut into cells. Each undecided cell owns the boxes of all the variables that lie above it.
It is outside once it has none, and inside once a witness is proved for all of it.
"""

from collections.abc import Sequence

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.paving.forms import OPEN
from uvar.solvers.paving.paved import Paved, distances_of, hull_of, is_endless, scale_of, widths_of
from uvar.solvers.paving.problem import AMPLE_WORK, DEFAULT_WORK, MEMORY
from uvar.solvers.paving.splitting import halved
from uvar.solvers.paving.survey import Found, Survey

_CROWD = 32  # boxes above one cell, past which their hidden axes are not split


class _Layer:
    """One region's boxes."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.found, self.m = self.survey.start(), survey.problem.outputs
        self._seen = hull_of(self.found.boxes[:0])

    def proved(self, cells: Floats, skipped: Flags) -> Ints:
        """The cells that are inside. Each is tried from the box that covers most of it."""
        found = self.found[~skipped[self.found.owners]]
        if not len(found):
            return found.owners
        cover = np.nan_to_num(widths_of(found.boxes[:, : self.m]) / widths_of(cells)[found.owners], nan=1.0)
        order = np.lexsort((-cover.sum(axis=1) - 0.01 * found.inside, found.owners))
        tried = found[order[np.diff(found.owners[order], prepend=-1) > 0]]
        proved = self.survey.prove(tried, tried.amid(), cells[tried.owners])[0]
        self._seen = hull_of(np.concatenate([self._seen[None], tried.boxes[proved]]))
        return tried.owners[proved]

    def coarse_axes(self, sizes: Floats) -> Ints:
        """For each box, a hidden axis that is too wide for the relative size of its cell, or -1."""
        found, survey = self.found, self.survey
        survey.scale = scale_of(hull_of(np.stack([self._seen, hull_of(found.boxes)])))
        # Forms err by the square of a width. They are no help where the leaf may fail.
        widths = widths_of(found.boxes) / survey.scale
        errors = np.where((found.states == OPEN).any(axis=1)[:, None], widths / 2, 2 * widths**2)
        errors = np.where(found.scores > 0, errors, 0)
        errors[:, : self.m] = 0
        crowded = np.bincount(found.owners)[found.owners] >= _CROWD
        coarse = (errors.max(axis=1) > np.minimum(sizes[found.owners], 1)) & ~crowded
        return np.where(coarse, errors.argmax(axis=1), -1)

    def follow(self, axes: Ints, firsts: Ints, counts: Ints, cells: Floats) -> None:
        """Split boxes along hidden axes, and hand each to the `counts` cells that its own became."""
        found, split, copies = self.found, axes >= 0, counts[self.found.owners]
        rows = np.flatnonzero(split).repeat(2)
        shared = np.flatnonzero(copies == 2).repeat(2)
        owners = firsts[found.owners[shared]] + np.arange(len(shared)) % 2
        boxes = found.boxes[shared]
        lo, hi = boxes[:, : self.m, 0], boxes[:, : self.m, 1]
        np.maximum(lo, cells[owners, :, 0], out=lo)
        np.minimum(hi, cells[owners, :, 1], out=hi)
        left = (lo <= hi).all(axis=1)
        boxes = np.concatenate([halved(found.boxes[split], axes[split]), boxes[left]])
        owners = np.concatenate([firsts[found.owners[rows]], owners[left]])
        resting = found[(copies == 1) & ~split]
        resting.owners = firsts[resting.owners]
        changed = self.survey.look(boxes, found.states[np.concatenate([rows, shared[left]])], owners)
        self.found = Found.of([resting, changed])
        self.survey.charge(400_000 + 600 * len(found))


def projected(surveys: Sequence[Survey], resolution: Floats | None) -> Paved:
    """The union of some regions with the same outputs."""
    layers, m = [*map(_Layer, surveys)], surveys[0].problem.outputs
    inner, done = [np.empty((0, m, 2))], [np.empty((0, m, 2))]
    budget = DEFAULT_WORK if resolution is None else AMPLE_WORK
    fixed, cells, spent = hull_of(inner[0]), np.empty((1, m, 2)), 0
    while True:
        cells = _covering(layers, len(cells), m)
        gone = cells[:, 0, 0] > cells[:, 0, 1]
        inside = np.zeros(len(cells), dtype=bool)
        for layer in layers:
            inside[layer.proved(cells, inside)] = True
        inner.append(cells[inside])
        live = ~(gone | inside)
        if resolution is not None and is_endless(cells[live], resolution):
            budget = DEFAULT_WORK
        last, spent = spent, sum(layer.survey.work for layer in layers)
        memory = sum(array.nbytes for layer in layers for array in vars(layer.found).values())
        enough = resolution is None and live.sum() > 3 * 4 ** (3 + m)
        if (
            not live.any()
            or enough
            or spent + 1.5 * (spent - last) * bool(last) > budget
            or 10 * memory > MEMORY
        ):
            break
        fixed = hull_of(np.concatenate([fixed[None], inner[-1], done[-1]]))
        scale = scale_of(hull_of(np.concatenate([fixed[None], cells[live]])))
        widths, nearest = widths_of(cells), distances_of(cells)
        wide = (widths > (2.0**-24 * scale if resolution is None else resolution)) & (nearest < 1e300)
        wide &= widths > 2.0**-46 * nearest + 2.0**-450
        sizes = np.where(widths < np.inf, widths / scale, 1e150 / (1 + np.log1p(nearest)))
        # A cell waits while its boxes catch up with it.
        waiting, axes = np.zeros(len(cells), dtype=bool), []
        for layer in layers:
            layer.found = layer.found[live[layer.found.owners]]
            axes.append(layer.coarse_axes(np.maximum(sizes.max(axis=1), 2.0**-24)))
            waiting[layer.found.owners[axes[-1] >= 0]] = True
        counts = np.where(waiting, 1, 2 * wide.any(axis=1)) * live
        done.append(cells[live & (counts == 0)])
        firsts, split = np.cumsum(counts) - counts, counts == 2
        halves = halved(cells[split], (sizes * wide)[split].argmax(axis=1))
        cells = cells.repeat(counts, axis=0)
        cells[split.repeat(counts)] = halves
        for layer, chosen in zip(layers, axes, strict=True):
            layer.follow(chosen, firsts, counts, cells)
    boundary = np.concatenate([*done, cells[live]])
    return Paved(
        np.concatenate(inner), boundary, resolution is None or bool((widths_of(boundary) <= resolution).all())
    )


def _covering(layers: Sequence[_Layer], count: int, m: int) -> Floats:
    """Each cell shrunk to the boxes that it owns, or reversed if it has none."""
    ends = np.full((m, 2, count), np.inf)
    ends[:, 1] = -np.inf
    for layer in layers:
        for axis in range(m):
            np.minimum.at(ends[axis, 0], layer.found.owners, layer.found.boxes[:, axis, 0])
            np.maximum.at(ends[axis, 1], layer.found.owners, layer.found.boxes[:, axis, 1])
    return np.ascontiguousarray(ends.transpose(2, 0, 1))
