"""Narrow boxes by all their needed forms at once, with a small dense dual simplex method.

The method only supplies multipliers. Any that are not negative give a bound, which allows for rounding.
It runs for each face of each box, on a few variables and any number of rows, so it keeps only an inverse as
wide as the variables. The other simplex methods suit many variables, and leave the proof to their callers.
"""

from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import EPS, INF, TINY, centre, least, most, up
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import FALSE, MAY, NEEDED, OPEN, Leaves, States, line
from uvar.solvers.paving.splitting import score


class Tableau(NamedTuple):
    """A box is middle + radius * u, for u in [-1, 1]. Each row is a . u <= b, where a's sizes add up to 1."""

    rows: Floats  # [row, a and then b], starting with the box's faces
    inverse: Floats  # of the rows in the basis, transposed
    basis: Ints
    vectors: Floats  # middle, radius, vertex, multipliers, and the entering row in terms of the basis

    @staticmethod
    def sized(leaves: int, n: int) -> "Tableau":
        rows = np.zeros((2 * (n + leaves), n + 1))
        rows[: 2 * n, :n], rows[: 2 * n, n] = np.kron(np.eye(n), [[-1], [1]]), 1
        return Tableau(rows, np.empty((n, n)), np.empty(n, dtype=np.int64), np.empty((5, n)))


@kernel
def tighten(
    leaves: Leaves,
    batch: Batch,
    goal: Floats,
    scale: Floats,
    linear: float,
    tableau: Tableau,
    tips: Floats,
    scores: Floats,
) -> int:
    """Push in each face of the leading axes that is beyond `goal`, and score the axes. Returns the work.

    `tips`, [box, face], holds points. That of a face that is pushed moves to where it stopped.
    """
    work, middle, radius, vertex = 0, tableau.vectors[0], tableau.vectors[1], tableau.vectors[2]
    for b in range(len(batch.boxes)):
        if batch.verdicts[b] != OPEN:
            continue
        box, states, forms = batch.boxes[b], batch.states[b], batch.forms[b]
        count = _fill(leaves, box, states, forms, tableau) if len(goal) else 0
        for face in range(2 * len(goal) if count > 2 * len(box) else 0):
            axis, side = face // 2, face % 2
            sign = 2.0 * side - 1
            if not (sign * box[axis, side] > sign * goal[axis, side] and radius[axis] < INF):
                continue
            bound, steps = _maximise(tableau, count, face)
            work += (steps + 2) * (count + 2 * len(box)) * len(box)
            end = up(sign * middle[axis] + (up(radius[axis] * bound) + TINY))
            if bound < -1 or end < sign * box[axis, 1 - side]:
                batch.verdicts[b] = FALSE
                break
            box[axis, side] = sign * least(end, sign * box[axis, side])
            for k in range(len(box)):
                if radius[k] < INF:
                    tips[b, face, k] = middle[k] + radius[k] * most(least(vertex[k], 1.0), -1.0)
        score(leaves, box, states, forms, scale, linear, False, scores[b])
    return work


@internal
def _fill(leaves: Leaves, box: Floats, states: States, forms: Floats, tableau: Tableau) -> int:
    """Write the rows that cut the box, and count them."""
    n, rows, middle, radius = len(box), tableau.rows, tableau.vectors[0], tableau.vectors[1]
    for k in range(n):
        middle[k] = centre((box[k, 0], box[k, 1]))
        radius[k] = up(most(box[k, 1] - middle[k], middle[k] - box[k, 0]))
    count = 2 * n
    for leaf in range(len(states)):
        if states[leaf] != NEEDED:
            continue
        at, slopes, axes = line(leaves, leaf, forms)
        value, size, norm = 0.0, 0.0, TINY
        for k in range(len(slopes)):
            if slopes[k] != 0:
                term = slopes[k] * middle[axes[k]]
                value, size, norm = value + term, size + abs(term), norm + abs(slopes[k]) * radius[axes[k]]
        for side in range(2):
            sign, limit = 2.0 * side - 1, forms[at + MAY + side]
            error = (len(slopes) + 4) * EPS * (size + norm + abs(limit)) + TINY
            room = (sign * (limit - value) + error) / norm
            if room < 1:
                for k in range(n):
                    rows[count, k] = 0.0
                for k in range(len(slopes)):
                    if slopes[k] != 0:
                        rows[count, axes[k]] = sign * slopes[k] * radius[axes[k]] / norm
                rows[count, n] = most(room, -2.0)
                count += 1
    return count


@internal
def _maximise(tableau: Tableau, count: int, face: int) -> tuple[float, int]:
    """A bound on a face's own row, which is -inf if no point meets the rows, and the pivots that it took."""
    rows, inverse, basis, vectors = tableau
    n, vertex, weights, entering = len(basis), vectors[2], vectors[3], vectors[4]
    for k in range(n):
        basis[k] = face if k == face // 2 else 2 * k + 1
        weights[k] = 1.0 if k == face // 2 else 1e-10 * (1 + k / n)  # not zero, which could make it cycle
        for i in range(n):
            inverse[k, i] = rows[basis[k], i]
        vertex[k] = inverse[k, k]
    steps = 0
    while steps < 20 + 6 * n:
        steps += 1
        worst, excess = -1, 1e-11
        for row in range(count):
            here = _dot(vertex, rows[row]) - rows[row, n]
            if here > excess:
                worst, excess = row, here
        if worst < 0:
            break
        leaving, ratio = -1, INF
        for k in range(n):
            entering[k] = _dot(inverse[k], rows[worst])
            if entering[k] > 1e-9 and weights[k] < ratio * entering[k]:
                leaving, ratio = k, weights[k] / entering[k]
        if leaving < 0:
            for k in range(n):
                entering[k] = -entering[k]
            if _bound(rows, basis, entering, worst, -1.0) < -rows[worst, n]:
                return -INF, steps
            break
        for i in range(n):
            inverse[leaving, i] /= entering[leaving]
            vertex[i] -= excess * inverse[leaving, i]
        for k in range(n):
            if k != leaving:
                weights[k] = most(0.0, weights[k] - ratio * entering[k])
                for i in range(n):
                    inverse[k, i] -= entering[k] * inverse[leaving, i]
        basis[leaving], weights[leaving] = worst, ratio
    return _bound(rows, basis, weights, face, 1.0), steps


@inlined
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@internal
def _bound(rows: Floats, basis: Ints, weights: Floats, aim: int, sign: float) -> float:
    """An upper bound on sign * (row `aim`) . u: a sum of the rows, and the box for what that leaves over."""
    n = len(basis)
    total, size = 0.0, 1.0
    for i in range(n):
        left = sign * rows[aim, i]
        for k in range(n):
            left -= most(0.0, weights[k]) * rows[basis[k], i]
        total += abs(left) + most(0.0, weights[i]) * rows[basis[i], n]
        size += abs(weights[i])
    return total + 8 * (n + 2) * EPS * size
