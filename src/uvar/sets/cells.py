"""The set that a tracking engine holds at one step."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Flags, Floats, Ints
from uvar.errors import InputError
from uvar.sets.box import Box
from uvar.sets.geometries import Exportable, covering
from uvar.sets.outlines import circumscribed, corners, cut_box, pressed
from uvar.solvers.polygons import DX, DY, SIDES

_DIRECTIONS = np.stack([DX, DY], axis=1)
_TURN = 2 * math.pi
_SLACK = 2.0**-48  # covers the rounding of a membership test, relative to its terms
_SIDES = 32  # of the outline of a cell that has no polygon
_MAX_COPIES = 64  # a polygon that spans more turns than this is not consulted


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Cells(Exportable):
    """An outer bound on the possible states: a union of boxes, each cut by polygons over pairs of states."""

    boxes: Floats  # [cell, state, lo or hi]
    angles: Flags
    planes: Ints = dataclasses.field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    frames: Floats = dataclasses.field(default_factory=lambda: np.zeros((0, 2, 2)))
    polygons: Floats = dataclasses.field(default_factory=lambda: np.zeros((1, 0, SIDES)))

    kind = "outer"

    def __repr__(self) -> str:
        return f"Cells({len(self.boxes)} cells within {self.bounds()})" if len(self.boxes) else "Cells(empty)"

    @property
    def dimension(self) -> int:
        return len(self.angles)

    def is_empty(self) -> bool:
        return not len(self.boxes)

    def bounds(self) -> Box:
        """An angle's bounds here are the plain hull of the cells, and may lie outside [-pi, pi]."""
        return Box(self.boxes[:, :, 0].min(axis=0), self.boxes[:, :, 1].max(axis=0))

    def contains(self, point: ArrayLike) -> bool:
        """False only if the point is proved impossible. Angles count modulo 2 pi."""
        x = np.asarray(point, dtype=float).ravel()
        if len(x) != len(self.angles):
            raise InputError(f"contains needs a point of {len(self.angles)} states, but got {len(x)}")
        with np.errstate(over="ignore", invalid="ignore"):
            return bool(np.isfinite(x).all()) and any(self._holds(cell, x) for cell in range(len(self.boxes)))

    def components(self) -> list["Cells"]:
        """The islands: groups of cells whose boxes touch."""
        lo, hi = self.boxes[:, :, 0], self.boxes[:, :, 1]
        with np.errstate(over="ignore", invalid="ignore"):
            turns = np.nan_to_num(np.ceil((lo[:, None] - hi[None]) / _TURN - 1e-9), neginf=0) * self.angles
            touching = (lo[:, None] <= hi[None] + turns * _TURN + 1e-9 * self.angles) & (
                lo[None] + turns * _TURN <= hi[:, None] + 1e-9 * self.angles
            )
        linked, labels = touching.all(axis=2), np.arange(len(lo))
        while not np.array_equal(
            labels, lowest := np.where(linked, labels, len(lo)).min(axis=1, initial=len(lo))
        ):
            labels = lowest
        return [self._some(labels == label) for label in np.unique(labels)]

    def within(self, box: Floats) -> "Cells":
        """The part inside a box, given as [state, lo or hi]. Angles are left as they are."""
        limits = np.where(self.angles[:, None], [-np.inf, np.inf], box)
        lo, hi = np.maximum(self.boxes[..., 0], limits[:, 0]), np.minimum(self.boxes[..., 1], limits[:, 1])
        return dataclasses.replace(self, boxes=np.stack([lo, hi], axis=-1))._some(np.all(lo <= hi, axis=1))

    def hulls(self, i: int, j: int) -> Floats:
        """[cell, corner, axis]: a polygon round each cell, over two states. It may reach past the cell's box.

        One that is not finite says nothing.
        """
        with np.errstate(all="ignore"):
            normals, heights = self._sides([i, j]) if len(self.boxes) and i != j else (np.zeros(0),) * 2
        return circumscribed(normals, heights) if len(normals) else np.full((len(self.boxes), 1, 2), np.nan)

    def outlines(self, i: int, j: int) -> list[Floats]:
        """Each bounded cell's corners over two states, for drawing. They are not rounded outward."""
        shapes = [
            pressed(hull, box) if np.isfinite(hull).all() else corners(box[None])[0]
            for box, hull in zip(self.boxes[:, [i, j]], self.hulls(i, j), strict=True)
        ]
        return [shape for shape in shapes if np.isfinite(shape).all()]

    def _exported(self, axes: list[int]) -> Any:
        if self.is_empty():
            return covering([])
        normals, heights = self._sides(axes)
        return covering(
            [cut_box(box[axes], normals, own) for box, own in zip(self.boxes, heights, strict=True)]
        )

    def _sides(self, axes: list[int]) -> tuple[Floats, Floats]:
        """Half planes that hold each cell's shadow: normals that go once round, and heights by cell."""
        for k, (pair, frame) in enumerate(zip(self.planes.tolist(), self.frames, strict=True)):
            if sorted(pair) == sorted(axes):
                rounding = _SLACK * np.abs(self.boxes[:, pair]).max(axis=2) @ np.abs(frame).sum(axis=0)
                return (_DIRECTIONS @ frame)[:, :: 1 if pair == axes else -1], self.polygons[:, k] + rounding[
                    :, None
                ]
        return np.zeros((0, 2)), np.zeros((len(self.boxes), 0))

    def _round(self, axes: list[int]) -> Floats:
        """Directions over all the states, which go evenly round the first box's shadow."""
        turns, widths = np.arange(_SIDES) * (_TURN / _SIDES), np.diff(self.boxes[0, axes])[:, 0]
        normals, units = np.zeros((_SIDES, self.dimension)), np.where(widths > 1e-150, widths, 1)
        normals[:, axes] = np.column_stack([np.cos(turns), np.sin(turns)]) / units
        return normals

    def _some(self, which: Flags) -> "Cells":
        return dataclasses.replace(self, boxes=self.boxes[which], polygons=self.polygons[which])

    def _holds(self, cell: int, x: Floats) -> bool:
        """Each polygon may pick its own copy of the angles, which keeps the work small."""
        lo, hi = self.boxes[cell].T
        if not np.all(self.angles | ((lo <= x) & (x <= hi))):
            return False
        first = np.ceil((lo - x) / _TURN - _SLACK * (np.abs(lo) + np.abs(x) + _TURN))
        last = np.floor((hi - x) / _TURN + _SLACK * (np.abs(hi) + np.abs(x) + _TURN))
        first, copies = np.where(self.angles, first, 0), np.where(self.angles, last - first + 1, 1)
        if np.any(copies < 1):
            return False
        for pair, frame, h in zip(self.planes, self.frames, self.polygons[cell], strict=True):
            if copies[pair].prod() <= _MAX_COPIES:
                shifts = (first[pair] + [*np.ndindex(*copies[pair].astype(int))]) * _TURN
                slack = _SLACK * ((np.abs(x[pair]) + np.abs(shifts)) @ np.abs(frame).sum(axis=0))
                outside = (x[pair] + shifts) @ frame.T @ _DIRECTIONS.T > h + slack[:, None]
                if outside.any(axis=1).all():
                    return False
        return True
