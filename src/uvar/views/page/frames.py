"""The steps at which the slider stops, and the set at each in a few bytes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Flags, Floats
from uvar.distributions.gaussian import Gaussian
from uvar.sets.cells import Cells
from uvar.solvers.angles import turns
from uvar.tracking.beliefs import COVERAGE
from uvar.tracking.loop import ESTIMATE, HI, LO
from uvar.views.outlines import likeliest, ring

SHORT_LOG = 2048  # steps that can each have a frame
MAX_FRAMES = 1024  # evenly spaced over a longer one, a pixel apart; the first steps and findings come on top
MAX_CELLS, MAX_CONFLICT_CELLS = 60_000, 30_000  # in all those frames, and in those of conflicts
FIRST = 32  # steps that all get a frame, as a lost start narrows fastest there
SIDES, LEVELS = 32, 255  # map.js reads the cells with the same two
MAX_BARS = 12
_TURNS = np.arange(SIDES) * (math.tau / SIDES)
_NORMALS = np.stack([np.cos(_TURNS), np.sin(_TURNS)])
NOTHING = np.zeros((0, 0), np.uint8)


class Frame(NamedTuple):
    time: float
    values: Floats  # [quantity, ESTIMATE or LO or HI or the truth]
    cells: NDArray[np.uint8]  # with none, only the bounds are known


class Frames:
    """Evenly spaced over a log of unknown length, within a budget. Those that are pinned always stay."""

    def __init__(self) -> None:
        self.spacing, self._expected, self._cells, self._pinned_cells = 1, 0, 0, 0
        self._even: dict[int, Frame] = {}
        self._pinned: dict[int, Frame] = {}

    def expect(self, steps: int) -> None:
        """So many more will come. Knowing it spares making frames that would only be dropped."""
        self._expected += steps
        self._thin()

    def next_after(self, step: int) -> int:
        return step + 1 if step + 1 < FIRST else (step // self.spacing + 1) * self.spacing

    def wants(self, step: int, is_conflict: bool) -> bool:
        return self.next_after(step - 1) == step or (is_conflict and self._pinned_cells < MAX_CONFLICT_CELLS)

    def add(self, step: int, frame: Frame) -> None:
        self._even[step] = frame
        self._cells += len(frame.cells)
        self._thin()

    def pin(self, step: int, frame: Frame) -> None:
        if step not in self._pinned:
            self._pinned[step] = self._even.get(step, frame)
            self._pinned_cells += len(frame.cells)

    def data(self) -> dict[str, Any]:
        steps, frames = zip(*sorted((self._even | self._pinned).items()), strict=True)
        times, values, cells = zip(*frames, strict=True)
        return {
            "step": np.array(steps, float),
            "time": np.array(times),
            "values": np.array(values).transpose(1, 2, 0),
            "starts": np.cumsum([0, *(own.size for own in cells)], dtype=float),
            "cells": np.concatenate([own.ravel() for own in cells]),
        }

    def _thin(self) -> None:
        while self._expected > max(SHORT_LOG, MAX_FRAMES * self.spacing) or self._cells > MAX_CELLS:
            self.spacing *= 2
            self._even = {k: own for k, own in self._even.items() if k < FIRST or k % self.spacing == 0}
            self._cells = sum(len(own.cells) for k, own in self._even.items() if k >= FIRST)


@np.errstate(all="ignore")
def cells_of(value: Any, axes: list[int], values: Floats, angles: Flags) -> NDArray[np.uint8]:
    """A set, or 99% of a distribution, on two axes: a row of bytes for each convex part, rounded outward.

    A row has a box as four float32, less the estimate so that a map offset takes none of their digits. Then,
    with that box as the square [-1, 1], come the part's supports, as shares of the square's own.
    """
    if isinstance(value, Cells):
        boxes, hulls = value.boxes[:, axes], value.hulls(*axes)
    elif isinstance(value, Gaussian):
        hulls = ring(value.marginal(axes), COVERAGE)[None]
        boxes = np.stack([hulls.min(axis=1), hulls.max(axis=1)], axis=-1)
    else:
        boxes = likeliest(value, axes, COVERAGE)
        hulls = np.full((len(boxes), 1, 2), np.nan)
    own = values[axes]
    shifts = np.nan_to_num(turns(boxes.mean(axis=2) - own[:, [LO, HI]].mean(axis=1)), False, 0, 0, 0)
    origin = own[:, ESTIMATE] + shifts * angles[axes]
    ends = np.nextafter((boxes - origin[..., None]).astype(np.float32), np.array([-np.inf, np.inf], "f4"))
    if np.isnan(ends).any():
        return NOTHING
    lo, hi = ends.astype(float).transpose(2, 0, 1)[:, :, None]
    square = (2 * (hulls - origin[:, None]) - (lo + hi)) / (hi - lo)
    supports = (square @ _NORMALS).max(axis=1) / np.abs(_NORMALS).sum(axis=0)
    levels = np.ceil((supports + 1) * (LEVELS / 2)).clip(0, LEVELS)
    levels[~np.isfinite(supports).all(axis=1)] = LEVELS
    return np.hstack(
        [np.ascontiguousarray(ends, "<f4").reshape(-1, 4).view(np.uint8), levels.astype(np.uint8)]
    )


def bars_of(probabilities: Floats) -> NDArray[np.uint8]:
    """The likeliest finite states: a row for each, with its number and its probability as float32."""
    best = np.sort(np.argsort(-probabilities, kind="stable")[:MAX_BARS])
    return np.ascontiguousarray(np.c_[best, probabilities[best]], "<f4").view(np.uint8)
