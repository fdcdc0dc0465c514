"""A map's edges, as the data of the operations that read a map.

| Operation | Value |
|---|---|
| `overstep(x, y)` | The distance to the nearest edge, which is negative inside |
| `outward(x, y)` | The direction in which that rises |
| `inside_x(x, y)`, `inside_y(x, y)` | A side of the hull of the box's part that is inside |
| `ray(x, y, angle)` | The distance along a ray to the first edge, from either side |
| `facing(x, y, angle)` | The direction of that edge's normal, modulo pi |
| `one_wall(x, y, angle)` | A test that holds over a box only if all its rays end on one edge |
| `slant(x, y, angle, z)` | One number: a typical `facing` among the rays whose length is in z |
| `depth(x, y, angle, z)` | How far the ends of those rays lie in that direction |
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from uvar.compiled import Floats, address, call_at, kernel
from uvar.interval import edges, insides, rays
from uvar.interval.rounding import EMPTY, EPS, TINY

_ON_INSIDES = ("overstep", "outward", "inside_x", "inside_y", "is_inside")


class Walls:
    """Each ring is [vertex, axis], with the inside on its left. A true vertex is within `blur` of each."""

    def __init__(self, rings: Sequence[Floats], blur: float) -> None:
        self.rings, self.table = (*rings,), _table(rings, blur)

    @property
    def operands(self) -> tuple["Walls"]:
        return (self,)

    def at_points(self, op: str, *args: Any) -> Floats:
        x, y, angle = (np.array(a, float).ravel() for a in np.broadcast_arrays(*args, 0.0)[:3])
        _each(*self.point_rule(op), self.table, x, y, angle)
        return x.reshape(np.broadcast_shapes(*map(np.shape, args)))

    @staticmethod
    def point_rule(op: str) -> tuple[float, int]:
        return _rule(op, "at_point", 0.0, 0.0, 0.0)

    @staticmethod
    def interval_rule(op: str) -> tuple[float, int]:
        return _rule(op, "over_boxes", (EMPTY,) * 4)


@functools.cache
def _rule(op: str, name: str, *arguments: Any) -> tuple[float, int]:
    """A kernel's address, and its task."""
    module = insides if op in _ON_INSIDES else rays
    return float(address(getattr(module, name), 0, np.zeros(1), *arguments)), getattr(module, op.upper())


@kernel
def _each(rule: float, task: int, table: Floats, x: Floats, y: Floats, angle: Floats) -> None:
    for k in range(len(x)):
        x[k] = call_at(rule, (task, table, x[k], y[k], angle[k]), x[k])


@np.errstate(all="ignore")
def _table(rings: Sequence[Floats], blur: float) -> Floats:
    """As `interval/edges.py` lays it out. Each node is halved across its longer side."""
    starts, stops = np.concatenate(rings), np.cumsum([*map(len, rings)])
    following = np.arange(1, len(starts) + 1)
    following[stops - 1] = np.append(0, stops[:-1])
    steps = starts[following] - starts
    lengths, leaves = np.hypot(*steps.T), 1 << (len(starts) - 1).bit_length()
    normals = steps[:, ::-1] * [1, -1] / lengths[:, None]
    doubts = np.minimum(8 * (blur + TINY) / lengths + 32 * EPS, 4)
    rows = np.full((leaves, edges.EDGE_SIZE), np.nan)
    angles = np.arctan2(normals[:, 1], normals[:, 0])
    rows[: len(starts)] = np.column_stack([starts, starts[following], normals, angles, doubts, following])

    nodes, order = np.zeros((2 * leaves, edges.NODE_SIZE)), np.arange(leaves)[None]
    lo, hi = np.minimum(rows[:, :2], rows[:, 2:4]), np.maximum(rows[:, :2], rows[:, 2:4])
    for count in (1 << level for level in range(leaves.bit_length())):
        order, own = order.reshape(count, -1), nodes[count : 2 * count]
        own[:, [0, 2]], own[:, [1, 3]] = np.fmin.reduce(lo[order], 1), np.fmax.reduce(hi[order], 1)
        middles = (lo + hi)[order] / 2
        own[:, 4] = axes = (np.fmax.reduce(middles, 1) - np.fmin.reduce(middles, 1)).argmax(axis=1)
        keys = middles[np.arange(count), :, axes]
        order[:] = np.take_along_axis(order, np.argsort(keys, kind="stable"), axis=1)
        own[:, 5] = np.sort(keys)[:, keys.shape[1] // 2]
    rows[: len(starts), edges.NEXT] = leaves + np.argsort(order.ravel())[following]
    return np.concatenate([[leaves, blur], nodes.ravel(), rows[order].ravel()])
