"""The least sum of scales of a large program with no balls, by Mehrotra's interior-point method."""

import numpy as np

from uvar.compiled import Floats, inlined, internal, kernel
from uvar.solvers.scaling.gauges import Gauges
from uvar.solvers.scaling.skyline import Skyline, arranged, factorise, gather, multiply, substitute
from uvar.solvers.scaling.units import EQUATION, HARD

_MIN_ROWS = 1000  # below this, Clarabel takes milliseconds, and the kernel is not worth compiling
_STEPS = 100
_SLOPE = 1e-4  # of the cost, for each unit of a variable
_GAP = 1e-11  # for each row, at the end


def solve(gauges: Gauges, margins: Floats) -> Floats | None:
    """The best variables, with each row raised by its margin. None leaves the program to another solver."""
    owners, size = gauges.owners, len(gauges.units)
    if len(gauges.ball_owners) or len(owners) < _MIN_ROWS or (owners == EQUATION).any():
        return None
    matrix, limits = gauges.inequalities(margins, np.zeros(size))
    if (found := arranged(matrix, size)) is None:
        return None
    skyline, place = found
    by_row, by_column = np.empty((8, len(limits))), np.zeros((3, len(place)))
    by_row[0], by_row[1] = limits, 1.0
    by_row[1, np.flatnonzero(owners == HARD)] = 1e-12
    by_column[0, place[size:]] = 1
    if not _minimise(skyline, by_row, by_column):
        return None
    # Rounding in the normal equations can leave a slope that the kernel takes to be gone.
    slopes, z = by_column[:2, place[:size]]
    return z if np.abs(slopes * gauges.units).max() < _SLOPE else None


@inlined
def _longest(rates: Floats) -> float:
    """The step at which the first of some positive values reaches 0, given the rates at which they fall."""
    # Floats that are not negative are ordered as their bits are, and only the integer loop is vectorised.
    bits, largest = rates.view(np.int64), 0
    for i in range(len(bits)):
        largest = max(largest, bits[i])
    bits[0] = largest
    return float(1 / max(rates[0], 1e-30))


@inlined
def _total(values: Floats) -> float:
    a = b = c = d = 0.0
    for i in range(len(values) // 4):
        a, b, c, d = a + values[4 * i], b + values[4 * i + 1], c + values[4 * i + 2], d + values[4 * i + 3]
    for i in range(len(values) // 4 * 4, len(values)):
        a += values[i]
    return a + b + c + d


@internal
def _respond(skyline: Skyline, forces: Floats, c: Floats, price: float, step: Floats, out: Floats) -> None:
    """The step that solves G' D G step = G' forces - price c, and G step."""
    for j in range(len(step)):
        step[j] = -price * c[j]
    gather(skyline, forces, step)
    substitute(skyline, step)
    multiply(skyline, step, out)


@kernel
def _minimise(skyline: Skyline, by_row: Floats, by_column: Floats) -> bool:
    """Minimise c x, where G x + slacks = h. False if it does not converge.

    `by_row` starts with h and the weights of a first fit, and `by_column` with c. The rest is room to work.
    It leaves c + G' duals in place of c, and x after it.
    """
    residuals, weights, slacks, duals = by_row[0], by_row[1], by_row[2], by_row[3]
    d_slacks, d_duals, targets, scratch = by_row[4], by_row[5], by_row[6], by_row[7]
    c, x, step, count = by_column[0], by_column[1], by_column[2], len(residuals)

    # Start from a least-squares fit. Residuals are only ever updated, so a large offset is rounded once.
    factorise(skyline, weights)
    for _ in range(2):
        for i in range(count):
            scratch[i] = weights[i] * residuals[i]
        _respond(skyline, scratch, c, 0.0, step, scratch)
        for j in range(len(x)):
            x[j] += step[j]
        for i in range(count):
            residuals[i] -= scratch[i]
    for i in range(count):
        scratch[i] = max(-residuals[i], 0.0)
    room = max(4 * _total(scratch) / count, 0.5)
    for i in range(count):
        slacks[i] = max(residuals[i], 0.0) + room
        residuals[i] -= slacks[i]
        duals[i] = 0.25 * room / slacks[i]

    primal_left = dual_left = 1.0
    for _ in range(_STEPS):
        for i in range(count):
            weights[i], scratch[i], targets[i] = duals[i] / slacks[i], duals[i] * slacks[i], 0.0
        mu = _total(scratch) / count
        if mu < _GAP and primal_left * room < _GAP and dual_left < 1e-9:
            gather(skyline, duals, c)
            return True
        if not 1e-20 < mu < 1e9 * room:
            break
        factorise(skyline, weights)
        for corrected in range(2):
            for i in range(count):
                scratch[i] = weights[i] * residuals[i] - targets[i]
            _respond(skyline, scratch, c, 1.0, step, d_slacks)
            for i in range(count):
                d_slacks[i] = residuals[i] - d_slacks[i]
                scratch[i] = -d_slacks[i] / slacks[i]
            primal = min(0.995 * _longest(scratch), 1.0)
            for i in range(count):
                d_duals[i] = targets[i] - duals[i] - weights[i] * d_slacks[i]
                scratch[i] = -d_duals[i] / duals[i]
            dual = min(0.995 * _longest(scratch), 1.0)
            if not corrected:
                for i in range(count):
                    scratch[i] = (slacks[i] + primal * d_slacks[i]) * (duals[i] + dual * d_duals[i])
                aim = mu * (_total(scratch) / count / mu) ** 3
                for i in range(count):
                    targets[i] = (aim - d_slacks[i] * d_duals[i]) / slacks[i]
        for j in range(len(x)):
            x[j] += primal * step[j]
        for i in range(count):
            slacks[i] += primal * d_slacks[i]
            residuals[i] *= 1 - primal
        for i in range(count):
            duals[i] += dual * d_duals[i]
        primal_left, dual_left = primal_left * (1 - primal), dual_left * (1 - dual)

    return False
