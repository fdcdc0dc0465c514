"""The basis of a simplex method for lo <= matrix @ u <= hi, and the moves that change it.

The point is held by as many *slots* as there are variables. A slot is a row at one of its limits, or at
first a pin that fixes one variable. Its *edge* moves that slot alone, by 1, so the edges are the inverse of
the basis, and cost @ edge is the slot's multiplier. In a banded problem most edges are short, and only
the span of each is ever touched. Hot loops index with `uint64`, to skip Numba's test for a negative index.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from uvar.compiled import Floats, Ints, inlined, internal, multiply_add
from uvar.interval.rounding import most
from uvar.solvers import lanes
from uvar.solvers.lanes import WIDTH

PIN = -1
FEASIBLE = 1e-10  # how far a row may be overstepped, to pivot on a larger entry
PIVOT = 1e-9
NOISE = 1e-13


class Rows(NamedTuple):
    starts: Ints
    columns: Ints
    entries: Floats


class Basis(NamedTuple):
    edges: Floats
    first: Ints  # each edge is zero outside first:last
    last: Ints
    row: Ints  # of each slot
    side: Floats  # 1 at the upper limit, -1 at the lower, 0 for a pin
    multiplier: Floats
    point: Floats
    residual: Floats
    level: Floats  # matrix @ point
    rate: Floats  # matrix @ edge
    spare: Floats


class Problem(NamedTuple):
    matrix: Rows
    lo: Floats
    hi: Floats
    row_from: Ints  # the rows that meet columns a:b are within row_from[a]:row_to[b]
    row_to: Ints


def empty_basis(height: int, width: int) -> Basis:
    """Room for a basis, which `pin` makes ready."""
    # Edges are padded to whole vectors, and to an odd number of cache lines so that columns do not collide.
    edges = _aligned(width, -(-width // WIDTH) * WIDTH + 8)
    first, last, row = np.zeros((3, width), np.int64)
    (side, multiplier, point, residual), (level, rate) = np.zeros((4, width)), np.zeros((2, height))
    return Basis(edges, first, last, row, side, multiplier, point, residual, level, rate, np.zeros(WIDTH))


def _aligned(height: int, width: int) -> Floats:
    """Zeros that start on a cache line."""
    store = np.zeros(height * width + 8)
    return store[-store.ctypes.data // 8 % 8 :][: height * width].reshape(height, width)


@internal
def pin(basis: Basis) -> None:
    """Start again from zero, with short edges and no rounding errors."""
    for i in range(len(basis.level)):
        basis.level[i] = 0.0
    for slot in range(len(basis.row)):
        for j in range(basis.first[slot], basis.last[slot]):
            basis.edges[slot, j] = 0.0
        basis.edges[slot, slot], basis.point[slot] = 1.0, 0.0
        basis.first[slot], basis.last[slot], basis.row[slot], basis.side[slot] = slot, slot + 1, PIN, 0.0


@inlined
def dot(rows: Rows, i: int, vector: Floats) -> float:
    total = 0.0
    for at in range(uint64(rows.starts[uint64(i)]), uint64(rows.starts[uint64(i + 1)])):
        total = multiply_add(rows.entries[at], vector[uint64(rows.columns[at])], total)
    return total


@inlined
def span(rows: Rows, i: int) -> tuple[int, int]:
    first, last = 2**62, 0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        first, last = min(first, rows.columns[at]), max(last, rows.columns[at] + 1)
    return first, last


@inlined
def length(basis: Basis, slot: int) -> float:
    squares = lanes.multiply(0.0, 0.0)
    for at in range(basis.first[slot] & -WIDTH, basis.last[slot], WIDTH):
        part = lanes.load(basis.edges[slot], at)
        squares = lanes.add(squares, lanes.multiply(part, part))
    lanes.store(basis.spare, 0, squares)
    total, s = 0.0, basis.spare
    for at in range(0, WIDTH, 4):
        total += (s[at] + s[at + 1]) + (s[at + 2] + s[at + 3])
    return math.sqrt(total)


@internal
def step(problem: Problem, basis: Basis, slot: int, sign: float) -> int:
    """Move along an edge, and return the row that stops it, or -1. This is Harris's test, in two passes."""
    edge, first, last = basis.edges[slot], basis.first[slot], basis.last[slot]
    start, stop = uint64(problem.row_from[first]), uint64(problem.row_to[last])
    least, steepness = PIVOT * length(basis, slot), 0.0
    for i in range(start, stop):
        basis.rate[i] = rate = dot(problem.matrix, int64(i), edge)
        room = problem.hi[i] - basis.level[i] if sign * rate > 0 else basis.level[i] - problem.lo[i]
        steepness = most((abs(rate) if abs(rate) > least else 0.0) / (most(room, 0.0) + FEASIBLE), steepness)
    row, distance = -1, 0.0
    for i in range(start, stop):
        rate = basis.rate[i]
        room = problem.hi[i] - basis.level[i] if sign * rate > 0 else basis.level[i] - problem.lo[i]
        if (abs(rate) > least) & (room * steepness * (1 - NOISE) <= abs(rate)):
            row, least, distance = int64(i), abs(rate), sign * most(room, 0.0) / abs(rate)
    for i in range(start, stop):
        basis.level[i] += distance * basis.rate[i]
    for j in range(uint64(first), uint64(last)):
        basis.point[j] += distance * edge[j]
    return row


@internal
def exchange(matrix: Rows, basis: Basis, slot: int, row: int) -> None:
    """Give a slot to a row, which no other edge may then move."""
    own, first, last, factor = basis.edges[slot], basis.first[slot], basis.last[slot], 1 / basis.rate[row]
    for j in range(uint64(first), uint64(last)):
        own[j] *= factor
    size = length(basis, slot)
    basis.multiplier[slot] *= factor
    row_first, row_last = span(matrix, row)
    for s in range(uint64(len(basis.row))):
        if not ((basis.first[s] < row_last) & (basis.last[s] > row_first)) or int64(s) == slot:
            continue
        edge = basis.edges[s]
        rate = dot(matrix, row, edge)
        if abs(rate) <= NOISE:
            continue
        for at in range(first & -WIDTH, last, WIDTH):
            lanes.store(
                edge, at, lanes.subtract(lanes.load(edge, at), lanes.multiply(rate, lanes.load(own, at)))
            )
        before, y = basis.multiplier[s], basis.multiplier[s] - rate * basis.multiplier[slot]
        basis.multiplier[s] = y if abs(y) > NOISE * abs(before) else 0.0
        a, b = min(first, basis.first[s]), max(last, basis.last[s])
        noise = NOISE * abs(rate) * size
        while a < b - 1 and abs(edge[uint64(a)]) < noise:
            edge[uint64(a)] = 0.0
            a += 1
        while a < b - 1 and abs(edge[uint64(b - 1)]) < noise:
            edge[uint64(b - 1)] = 0.0
            b -= 1
        basis.first[s], basis.last[s] = a, b
