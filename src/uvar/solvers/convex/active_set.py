"""A small primal simplex that maximises one cost after another, each from where the last one ended.

It works on lo <= matrix @ u <= hi, from u = 0, which must be feasible. Its answers are only hints.

The point is held by as many *slots* as there are variables. A slot is a row at one of its limits, or at
first a pin that fixes one variable. Its *edge* moves that slot alone, by 1, so the edges are the inverse of
the basis, and cost @ edge is the slot's multiplier. In a banded problem most edges are short, and only
the span of each is ever touched.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from scipy import sparse

from uvar.compiled import Floats, Ints, inlined, internal, kernel, multiply_add
from uvar.interval.rounding import most
from uvar.solvers import lanes
from uvar.solvers.lanes import WIDTH

# Hot loops index with `uint64`, which spares them Numba's test for a negative index.

PIN = -1
CHOICES = 8  # of the next cost
WARM_STEPS = 64  # a warm start that takes more saves too little to pay for its long edges
FEASIBLE = 1e-10  # how far a row may be overstepped, to pivot on a larger entry
OPTIMAL = 4e-11  # the least gain that is worth a step
PIVOT = 1e-9
NOISE = 1e-13
DRIFT = 1e-8  # the residual at which the edges are built afresh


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


class Answers(NamedTuple):
    """A value is inf where the cost is unbounded, and NaN where the method gave up."""

    values: Floats
    multipliers: sparse.csr_array


def maximise(matrix: sparse.csr_array, lo: Floats, hi: Floats, costs: sparse.csr_array) -> Answers:
    """Quickest when the rows are in the order of their columns, and each cost is like the one before."""
    (height, width), count = matrix.shape, costs.shape[0]
    owner = np.repeat(np.arange(height), np.diff(matrix.indptr))
    row_from, row_to = np.full(width + 1, height), np.zeros(width + 1, np.int64)
    np.minimum.at(row_from, matrix.indices, owner)
    np.maximum.at(row_to, matrix.indices + 1, owner + 1)
    row_from, row_to = np.minimum.accumulate(row_from[::-1])[::-1].copy(), np.maximum.accumulate(row_to)
    # Edges are padded to whole vectors, and to an odd number of cache lines so that columns do not collide.
    edges = _aligned(width, -(-width // WIDTH) * WIDTH + 8)
    first, last, row = np.zeros((3, width), np.int64)
    (side, multiplier, point, residual), (level, rate) = np.zeros((4, width)), np.zeros((2, height))
    basis = Basis(edges, first, last, row, side, multiplier, point, residual, level, rate, np.zeros(WIDTH))
    found = Rows(np.zeros(count + 1, np.int64), np.empty(count * width, np.int64), np.empty(count * width))
    values, order = np.empty(count), np.arange(count)
    _maximise_all(Problem(_rows(matrix), lo, hi, row_from, row_to), basis, _rows(costs), order, values, found)
    used = found.starts[-1]
    parts = found.entries[:used].copy(), found.columns[:used].copy(), found.starts
    return Answers(values, sparse.csr_array(parts, shape=(count, height))[np.argsort(order)])


def _aligned(height: int, width: int) -> Floats:
    """Zeros that start on a cache line."""
    store = np.zeros(height * width + 8)
    return store[-store.ctypes.data // 8 % 8 :][: height * width].reshape(height, width)


def _rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


@kernel
def _maximise_all(
    problem: Problem, basis: Basis, costs: Rows, order: Ints, values: Floats, found: Rows
) -> None:
    place, steps, cold, hopeless = 0, 0, True, False
    for done in range(len(values)):
        place = _bring_forward(basis, costs, order, done, place, 1 if cold else CHOICES)
        k = order[done]
        while True:
            if cold:
                _pin(basis)
            values[k], taken = _climb(problem, basis, costs, k)
            steps += 0 if cold else taken
            if (
                values[k] == math.inf
                or (_refine(problem, basis, costs, k) < DRIFT and values[k] < math.inf)
                or cold
            ):
                break
            cold = True
        at = found.starts[done]
        for slot in range(len(basis.row) if values[k] < math.inf else 0):
            if basis.multiplier[slot] != 0 and basis.row[slot] != PIN:
                found.columns[at], found.entries[at] = basis.row[slot], basis.multiplier[slot]
                at += 1
        found.starts[done + 1] = at
        cold = hopeless = hopeless or steps > WARM_STEPS * (done + 8)


@internal
def _bring_forward(basis: Basis, costs: Rows, order: Ints, done: int, place: int, choices: int) -> int:
    """Put at `done` the easiest of a few waiting costs from `place` on, and say where to look next."""
    best, easiest, waiting = done, 2**62, len(order) - done
    for ahead in range(min(choices, waiting)):
        at = done + (place - done + ahead) % waiting
        effort = _price(basis, costs, order[at])
        if effort < easiest:
            best, easiest = at, effort
    for at in range(best, done, -1):
        order[at], order[at - 1] = order[at - 1], order[at]
    return best + 1


@internal
def _pin(basis: Basis) -> None:
    """Start again from zero, with short edges and no rounding errors."""
    for i in range(len(basis.level)):
        basis.level[i] = 0.0
    for slot in range(len(basis.row)):
        for j in range(basis.first[slot], basis.last[slot]):
            basis.edges[slot, j] = 0.0
        basis.edges[slot, slot], basis.point[slot] = 1.0, 0.0
        basis.first[slot], basis.last[slot], basis.row[slot], basis.side[slot] = slot, slot + 1, PIN, 0.0


@inlined
def _dot(rows: Rows, i: int, vector: Floats) -> float:
    total = 0.0
    for at in range(uint64(rows.starts[uint64(i)]), uint64(rows.starts[uint64(i + 1)])):
        total = multiply_add(rows.entries[at], vector[uint64(rows.columns[at])], total)
    return total


@inlined
def _span(rows: Rows, i: int) -> tuple[int, int]:
    first, last = 2**62, 0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        first, last = min(first, rows.columns[at]), max(last, rows.columns[at] + 1)
    return first, last


@inlined
def _gain(basis: Basis, slot: int) -> float:
    """What the cost would gain by a unit step off the slot, if positive."""
    y = basis.multiplier[uint64(slot)]
    return float(abs(y) - 2 * most(y * basis.side[uint64(slot)], 0.0))


@inlined
def _length(basis: Basis, slot: int) -> float:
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
def _price(basis: Basis, costs: Rows, k: int) -> int:
    """Set the multipliers of a cost, and count those that are not optimal."""
    (first, last), effort = _span(costs, k), 0
    for s in range(len(basis.row)):
        basis.multiplier[s] = 0.0
        if (basis.first[s] < last) & (basis.last[s] > first):
            basis.multiplier[s] = _dot(costs, k, basis.edges[s])
            effort += _gain(basis, s) > OPTIMAL
    return effort


@internal
def _climb(problem: Problem, basis: Basis, costs: Rows, k: int) -> tuple[float, int]:
    """The maximum of one cost, and the number of steps to it along steepest edges."""
    _price(basis, costs, k)
    limit = 100 + 10 * len(basis.row)
    for steps in range(limit):
        slot, steepest = -1, 0.0
        for s in range(len(basis.row)):
            if _gain(basis, s) > OPTIMAL:
                slope = _gain(basis, s) / _length(basis, s)
                if slope > steepest:
                    slot, steepest = s, slope
        if slot < 0:
            return _dot(costs, k, basis.point), steps
        sign = math.copysign(1.0, basis.multiplier[slot])
        row = _step(problem, basis, slot, sign)
        if row < 0:
            return math.inf, steps
        if row != basis.row[slot]:
            _exchange(problem.matrix, basis, slot, row)
        basis.row[slot], basis.side[slot] = row, math.copysign(1.0, sign * basis.rate[row])
    return math.nan, limit


@internal
def _step(problem: Problem, basis: Basis, slot: int, sign: float) -> int:
    """Move along an edge, and return the row that stops it, or -1. This is Harris's test, in two passes."""
    edge, first, last = basis.edges[slot], basis.first[slot], basis.last[slot]
    start, stop = uint64(problem.row_from[first]), uint64(problem.row_to[last])
    least, steepness = PIVOT * _length(basis, slot), 0.0
    for i in range(start, stop):
        basis.rate[i] = rate = _dot(problem.matrix, int64(i), edge)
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
def _exchange(matrix: Rows, basis: Basis, slot: int, row: int) -> None:
    """Give a slot to a row, which no other edge may then move."""
    own, first, last, factor = basis.edges[slot], basis.first[slot], basis.last[slot], 1 / basis.rate[row]
    for j in range(uint64(first), uint64(last)):
        own[j] *= factor
    length = _length(basis, slot)
    basis.multiplier[slot] *= factor
    row_first, row_last = _span(matrix, row)
    for s in range(uint64(len(basis.row))):
        if not ((basis.first[s] < row_last) & (basis.last[s] > row_first)) or int64(s) == slot:
            continue
        edge = basis.edges[s]
        rate = _dot(matrix, row, edge)
        if abs(rate) <= NOISE:
            continue
        for at in range(first & -WIDTH, last, WIDTH):
            lanes.store(
                edge, at, lanes.subtract(lanes.load(edge, at), lanes.multiply(rate, lanes.load(own, at)))
            )
        before, y = basis.multiplier[s], basis.multiplier[s] - rate * basis.multiplier[slot]
        basis.multiplier[s] = y if abs(y) > NOISE * abs(before) else 0.0
        a, b = min(first, basis.first[s]), max(last, basis.last[s])
        noise = NOISE * abs(rate) * length
        while a < b - 1 and abs(edge[uint64(a)]) < noise:
            edge[uint64(a)] = 0.0
            a += 1
        while a < b - 1 and abs(edge[uint64(b - 1)]) < noise:
            edge[uint64(b - 1)] = 0.0
            b -= 1
        basis.first[s], basis.last[s] = a, b


@internal
def _refine(problem: Problem, basis: Basis, costs: Rows, k: int) -> float:
    """Correct the multipliers for their residual, cost - multipliers @ matrix, and return its size."""
    matrix, residual = problem.matrix, basis.residual
    for j in range(len(residual)):
        residual[j] = 0.0
    for at in range(costs.starts[k], costs.starts[k + 1]):
        residual[costs.columns[at]] = costs.entries[at]
    for slot in range(len(basis.row)):
        row = basis.row[slot]
        if basis.multiplier[slot] != 0 and row != PIN:
            for at in range(matrix.starts[row], matrix.starts[row + 1]):
                residual[matrix.columns[at]] -= basis.multiplier[slot] * matrix.entries[at]
    largest = 0.0
    for j in range(len(residual)):
        largest = most(largest, abs(residual[j]))
    for slot in range(len(basis.row) if largest > NOISE else 0):
        for j in range(basis.first[slot], basis.last[slot] if basis.multiplier[slot] != 0 else 0):
            basis.multiplier[slot] += residual[j] * basis.edges[slot, j]
    return largest
