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
from uvar.sets.outlines import cut_box
from uvar.solvers.polygons import DX, DY, QUARTER, SIDES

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

    def outlines(self, i: int, j: int) -> list[Floats]:
        """Each bounded cell's corners over two states, for drawing. They are not rounded outward."""
        found = [k for k, pair in enumerate(self.planes.tolist()) if sorted(pair) == sorted((i, j))]
        shapes = []
        for box, polygons in zip(self.boxes, self.polygons, strict=True):
            corners = np.stack([box[i, [0, 1, 1, 0]], box[j, [0, 0, 1, 1]]], axis=1)
            if found and np.isfinite(h := polygons[found[0]]).all():
                following, d = np.roll(h, -1)[:, None], np.roll(_DIRECTIONS, -1, axis=0)
                local = QUARTER * (h[:, None] * d - following * _DIRECTIONS)[:, ::-1] * [1, -1]
                points = np.linalg.solve(self.frames[found[0]], local.T).T[:, :: 1 if i < j else -1]
                corners = np.clip(points, corners[0], corners[2])
            shapes += [corners] if np.isfinite(corners).all() else []
        return shapes

    def _exported(self, axes: list[int]) -> Any:
        return covering([cut_box(box[axes], *self._sides(cell, axes)) for cell, box in enumerate(self.boxes)])

    def _sides(self, cell: int, axes: list[int]) -> tuple[Floats, Floats]:
        """Normals and heights of half planes that hold a cell's shadow."""
        for pair, frame, h in zip(self.planes.tolist(), self.frames, self.polygons[cell], strict=False):
            if sorted(pair) == sorted(axes):
                rounding = _SLACK * np.abs(frame).sum(axis=0) @ np.abs(self.boxes[cell, pair]).max(axis=1)
                return (_DIRECTIONS @ frame)[:, :: 1 if pair == axes else -1], h + rounding
        return np.zeros((0, 2)), np.zeros(0)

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
