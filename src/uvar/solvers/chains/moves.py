"""Move slabs, which are rows with two limits, between a stage and the next.

For any two normals, late @ x' - early @ x = late @ drift + (late @ slopes - early) @ x. So the choice of the
new normal is free, and needs no care for rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import INF, TINY, least, most
from uvar.solvers.chains.rows import add_multiple, copy, dot, is_present, span, widened

_THINNEST = 1e-5  # a frame takes the set to be at least this share of its box thick


class Move(NamedTuple):
    drift: Floats  # [variable, lo or hi]: the widened limits of the motion
    inverse: Floats  # [state, some slopes and then their inverse]
    limits: Floats  # [state, lo or hi]: those of a frame, widened
    table: Floats
    vectors: Floats
    slab: Floats

    @staticmethod
    def sized(n: int) -> "Move":
        shapes = (n, 2), (n, 2 * n), (n, 2), (n, 3 * n), (3, n), (2 * n + 2,)
        return Move(*(np.zeros(shape) for shape in shapes))


@internal
def prepare(move: Move, motion: Floats, before: Floats) -> None:
    for i in range(len(before)):
        move.drift[i, 0], move.drift[i, 1], _ = widened(motion[i], before, 2 * len(before) + 3)


@internal
def move_slab(
    move: Move, motion: Floats, before: Floats, box: Floats, states: int, row: Floats, slab: Floats, on: bool
) -> None:
    """Move a row that holds within `box` on, after `invert` of the motion, or else back."""
    n, late, early, largest = len(before), move.vectors[0], move.vectors[1], 0.0
    for k in range(2 * n):
        slab[k] = 0.0
    for k in range(states):
        if row[k] != 0:
            add_multiple(slab, row[k], move.inverse[k, n:] if on else motion[k], states if on else n)
    for k in range(n):
        largest = most(abs(slab[k]), largest)
    scale = 2.0**-40 if largest > 2.0**40 else 2.0**40 if largest < 2.0**-40 else 1.0
    for k in range(n):
        slab[k] *= scale
        late[k], early[k] = (slab[k], -scale * row[k]) if on else (-scale * row[k], slab[k])
    lo, hi, _ = widened(row, box, n + 1)
    slab[-2], slab[-1] = _close(move, motion, before, late, early, scale * lo, scale * hi)


@internal
def _close(
    move: Move, motion: Floats, before: Floats, late: Floats, rest: Floats, lo: float, hi: float
) -> tuple[float, float]:
    """Enclose [lo, hi] + late @ x' + rest @ x. It spoils `rest`."""
    for k in range(len(before)):
        if late[k] != 0:
            add_multiple(rest, late[k], motion[k], len(before))
    lo, hi = span(late, move.drift, lo, hi)
    return span(rest, before, lo, hi)


@internal
def invert(slopes: Floats, table: Floats, states: int) -> None:
    """Roughly, leaving the pivots on the diagonal. What a singular matrix loses gets zeros."""
    n = len(table)
    for i in range(states):
        for k in range(n):
            table[i, k], table[i, n + k] = slopes[i, k], 1.0 if i == k else 0.0
    for k in range(states):
        best = k
        for i in range(states):
            if (i > k or table[i, i] == 0) and abs(table[i, k]) > abs(table[best, k]):
                best = i
        pivot = table[best, k]
        if pivot != 0:
            for s in range(2 * n):
                table[best, s], table[k, s] = table[k, s], table[best, s] / pivot
            for i in range(states):
                if i != k:
                    add_multiple(table[i], -table[i, k], table[k], 2 * n)
            table[k, k] = pivot
    for k in range(states):
        for s in range(n if table[k, k] == 0 else 0):
            table[k, n + s] = 0.0


@internal
def orthonormalise(table: Floats, rows: int, measured: int, columns: int) -> None:
    """Combine rows so that their first `measured` columns are orthonormal."""
    for i in range(rows):
        for k in range(i):
            add_multiple(table[i], -dot(table[i], table[k], measured), table[k], columns)
        inverse = 1 / (math.sqrt(dot(table[i], table[i], measured)) + TINY)
        for s in range(columns):
            table[i, s] *= inverse


@internal
def move_frame(move: Move, motion: Floats, box: Floats, old: Floats, new: Floats) -> None:
    """Move on a frame: a slab for each state, such that the set is round in their coordinates.

    Slabs that only follow the flow all end up along the mode that decays fastest. A frame is turned so that
    the motion between two of them is triangular, as in Lohner's method, and then no wrapping compounds.
    It starts again from the box whenever that is smaller.
    """
    n, states, inverse, table, volume = len(box), len(new), move.inverse, move.table, 1.0
    invert(old, inverse, states)
    for i in range(states):
        slab = move.slab
        copy(slab, old[i])
        lo, hi = span(slab, box, 0.0, 0.0)
        slab[-2], slab[-1] = most(slab[-2], lo), least(slab[-1], hi)
        move.limits[i, 0], move.limits[i, 1], _ = widened(slab, box, 2 * n + 2)
        volume *= (move.limits[i, 1] - move.limits[i, 0]) / abs(inverse[i, i] * (box[i, 1] - box[i, 0]))
    afresh = not (volume < 1 and is_present(old[0]))
    for i in range(states if afresh else 0):
        radius = 0.5 * (box[i, 1] - box[i, 0]) + TINY
        for k in range(states):
            inverse[i, n + k] = radius if i == k else 0.0
    for i in range(states):
        for s in range(3 * n):
            table[i, s] = 0.0
        for k in range(n):
            if k < states:
                add_multiple(table[i], motion[i, k], inverse[k, n:], states)
            else:
                table[i, n + k] = motion[i, k] * 0.5 * (box[k, 1] - box[k, 0])
        own = move.drift[i, 1] - move.drift[i, 0] + _THINNEST * (box[i, 1] - box[i, 0])
        table[i, n + i], table[i, 2 * n + i] = 0.5 * own, 1.0
    orthonormalise(table, states, 2 * n, 3 * n)
    _triangulate(table, states)
    rest, weights = move.vectors[1], move.vectors[2]
    for i in range(states):
        for k in range(n):
            new[i, k], new[i, n + k], rest[k] = table[i, 2 * n + k], 0.0, 0.0
            weights[k] = table[i, k] if k < states and not afresh else 0.0
        for k in range(0 if afresh else states):
            add_multiple(rest, -weights[k], old[k], n)
        lo, hi = span(weights, move.limits, 0.0, 0.0)
        new[i, -2], new[i, -1] = _close(move, motion, box, table[i, 2 * n :], rest, lo, hi)


@inlined
def _triangulate(table: Floats, states: int) -> None:
    """Rotate the rows until the first columns, taken longest first, are triangular."""
    for k in range(states - 1):
        column, longest = k, -INF
        for s in range(states):
            length = 0.0
            for i in range(k, states):
                length += table[i, s] ** 2
            if length > longest:
                column, longest = s, length
        for i in range(k + 1, states):
            a, b = table[k, column], table[i, column]
            length = math.sqrt(a * a + b * b)
            if length > TINY:
                a, b = a / length, b / length
                for s in range(table.shape[1]):
                    x, y = table[k, s], table[i, s]
                    table[k, s], table[i, s] = a * x + b * y, a * y - b * x
