"""A small primal simplex that maximises one cost after another, each from where the last one ended.

It works on lo <= matrix @ u <= hi, from u = 0, which must be feasible. Its answers are only hints.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy import sparse

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import most
from uvar.solvers.convex.arithmetic import owners
from uvar.solvers.convex.basis import (
    NOISE,
    PIN,
    Basis,
    Problem,
    Rows,
    dot,
    empty_basis,
    exchange,
    length,
    pin,
    span,
    step,
)

CHOICES = 8  # of the next cost
WARM_STEPS = 64  # a warm start that takes more saves too little to pay for its long edges
OPTIMAL = 4e-11  # the least gain that is worth a step
DRIFT = 1e-8  # the residual at which the edges are built afresh


class Answers(NamedTuple):
    """A value is inf where the cost is unbounded, and NaN where the method gave up."""

    values: Floats
    multipliers: sparse.csr_array


def maximise(
    matrix: sparse.csr_array, lo: Floats, hi: Floats, costs: sparse.csr_array, points: Floats | None = None
) -> Answers:
    """Quickest when the rows are in the order of their columns, and each cost is like the one before.

    The maximisers are written to `points`, if that is given.
    """
    (height, width), count = matrix.shape, costs.shape[0]
    owner = owners(matrix.indptr)
    row_from, row_to = np.full(width + 1, height), np.zeros(width + 1, np.int64)
    np.minimum.at(row_from, matrix.indices, owner)
    np.maximum.at(row_to, matrix.indices + 1, owner + 1)
    row_from, row_to = np.minimum.accumulate(row_from[::-1])[::-1].copy(), np.maximum.accumulate(row_to)
    basis = empty_basis(height, width)
    found = Rows(np.zeros(count + 1, np.int64), np.empty(count * width, np.int64), np.empty(count * width))
    values, order = np.empty(count), np.arange(count)
    problem, points = (
        Problem(_rows(matrix), lo, hi, row_from, row_to),
        np.empty((count, 0)) if points is None else points,
    )
    _maximise_all(problem, basis, _rows(costs), order, values, found, points)
    used = found.starts[-1]
    parts = found.entries[:used].copy(), found.columns[:used].copy(), found.starts
    return Answers(values, sparse.csr_array(parts, shape=(count, height))[np.argsort(order)])


def _rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


@kernel
def _maximise_all(
    problem: Problem, basis: Basis, costs: Rows, order: Ints, values: Floats, found: Rows, points: Floats
) -> None:
    place, steps, cold, hopeless = 0, 0, True, False
    for done in range(len(values)):
        place = _bring_forward(basis, costs, order, done, place, 1 if cold else CHOICES)
        k = order[done]
        while True:
            if cold:
                pin(basis)
            values[k], taken = _climb(problem, basis, costs, k)
            steps += 0 if cold else taken
            accurate = values[k] < math.inf and _refine(problem, basis, costs, k) < DRIFT
            if accurate or cold or values[k] == math.inf:
                break
            cold = True
        for j in range(points.shape[1]):
            points[k, j] = basis.point[j]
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


@inlined
def _gain(basis: Basis, slot: int) -> float:
    """What the cost would gain by a unit step off the slot, if positive."""
    y = basis.multiplier[uint64(slot)]
    return float(abs(y) - 2 * most(y * basis.side[uint64(slot)], 0.0))


@internal
def _price(basis: Basis, costs: Rows, k: int) -> int:
    """Set the multipliers of a cost, and count those that are not optimal."""
    (first, last), effort = span(costs, k), 0
    for s in range(len(basis.row)):
        basis.multiplier[s] = 0.0
        if (basis.first[s] < last) & (basis.last[s] > first):
            basis.multiplier[s] = dot(costs, k, basis.edges[s])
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
                slope = _gain(basis, s) / length(basis, s)
                if slope > steepest:
                    slot, steepest = s, slope
        if slot < 0:
            return dot(costs, k, basis.point), steps
        sign = math.copysign(1.0, basis.multiplier[slot])
        row = step(problem, basis, slot, sign)
        if row < 0:
            return math.inf, steps
        if row != basis.row[slot]:
            exchange(problem.matrix, basis, slot, row)
        basis.row[slot], basis.side[slot] = row, math.copysign(1.0, sign * basis.rate[row])
    return math.nan, limit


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
